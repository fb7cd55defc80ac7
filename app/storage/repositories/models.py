"""Model files. They are stored in the database, so that upgrading the package never invalidates a voiceprint."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Row, func, select

from app.errors import ModelNotFoundError
from app.storage.columns import generate_id, utc_now
from app.storage.database import build_upsert
from app.storage.pagination import Page, PageRequest, fetch_page
from app.storage.tables import models, statistics, voiceprints

NOT_FOUND_MESSAGE = "No model has this id. GET /v1/models lists them."


@dataclass(frozen=True)
class StoredModel:
    id: str
    rule: str
    created_at: datetime
    activated_at: datetime | None


_all_models = models.alias()
ACTIVE_MODEL_ID = select(_all_models.c.id).order_by(_all_models.c.activation.desc()).limit(1).scalar_subquery()
_SELECT_METADATA = select(*(column for column in models.c if column is not models.c.content))


def insert_model(connection: Connection, model_id: str, rule: str, content: bytes) -> bool:
    """Idempotent. Return whether the model is new."""
    row = {
        "id": model_id,
        "uid": generate_id(),
        "rule": rule,
        "created_at": utc_now(),
        "activation": 0,
        "content": content,
    }
    upsert = build_upsert(connection, models).on_conflict_do_nothing().returning(models.c.id)
    return connection.execute(upsert, row).first() is not None


def delete_model(connection: Connection, model_id: str) -> None:
    """Also delete the voiceprints and statistics that were kept for a rollback to it."""
    for table in voiceprints, statistics:
        connection.execute(table.delete().where(table.c.model_id == model_id))
    connection.execute(models.delete().where(models.c.id == model_id))


def activate_model(connection: Connection, model_id: str) -> None:
    next_activation = select(func.max(_all_models.c.activation) + 1).scalar_subquery()
    connection.execute(
        models.update().where(models.c.id == model_id).values(activation=next_activation, activated_at=utc_now())
    )


def has_models(connection: Connection) -> bool:
    return connection.scalar(select(ACTIVE_MODEL_ID)) is not None


def list_model_ids(connection: Connection) -> list[str]:
    return list(connection.scalars(select(models.c.id)))


def get_active_model_id(connection: Connection) -> str:
    model_id: str = connection.execute(select(ACTIVE_MODEL_ID)).scalar_one()
    return model_id


def find_model(connection: Connection, model_id: str) -> StoredModel | None:
    row = connection.execute(_SELECT_METADATA.where(models.c.id == model_id)).first()
    return None if row is None else _to_model(row)


def get_model(connection: Connection, model_id: str) -> StoredModel:
    if (model := find_model(connection, model_id)) is None:
        raise ModelNotFoundError(NOT_FOUND_MESSAGE)
    return model


def list_models(connection: Connection, request: PageRequest) -> Page[StoredModel]:
    return fetch_page(connection, _SELECT_METADATA, models.c.uid, request, _to_model)


def get_model_content(connection: Connection, model_id: str) -> bytes:
    data: bytes | None = connection.scalar(select(models.c.content).where(models.c.id == model_id))
    if data is None:
        raise ModelNotFoundError(NOT_FOUND_MESSAGE)
    return data


def _to_model(row: Row[Any]) -> StoredModel:
    return StoredModel(row.id, row.rule, row.created_at, row.activated_at)
