"""Add, list, activate and delete models."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from sqlalchemy import Connection

from app.engine.formats.model_file import compute_model_id
from app.engine.model import Model
from app.errors import ModelInUseError, UncalibratedModelError
from app.services.model_validation import load_validated_model
from app.services.replicas import require_supported_rates
from app.services.runtime import Runtime
from app.services.thresholds import require_supported_rate
from app.storage.pagination import Page, PageRequest, iterate_items
from app.storage.repositories import api_keys, events, models, speakers, voiceprints
from app.storage.repositories.events import Actor, EventType
from app.storage.repositories.models import StoredModel
from app.storage.repositories.speakers import Speaker

MAX_LEFT_BEHIND_LISTED = 100
UNCALIBRATED_WARNING = (
    "decides by the vote rule, which promises no false-accept rate and ignores VOXSEAL_FALSE_ACCEPT_RATE"
)

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class RebuildProgress:
    done: int
    pending: int
    left_behind: int
    left_behind_speakers: Sequence[Speaker]


@dataclass(frozen=True)
class ModelStatus:
    id: str
    rule: str
    created_at: datetime
    activated_at: datetime | None
    active: bool
    speakers: int
    rebuild: RebuildProgress | None


def is_uncalibrated(model: Model) -> bool:
    return model.rule.name == "vote"


def add_model(runtime: Runtime, actor: Actor, content: bytes) -> ModelStatus:
    rule_name, model_id = load_validated_model(content).rule.name, compute_model_id(content)
    with runtime.database.begin() as connection:
        store_model(connection, actor, model_id, rule_name, content)
    return _get_status(runtime, model_id)


def activate_model(runtime: Runtime, actor: Actor, model_id: str, *, allow_uncalibrated: bool = False) -> ModelStatus:
    """Activating the active model again retries the rebuilds of the `left_behind` speakers."""
    uncalibrated = is_uncalibrated((loaded := runtime.models.load_model(model_id)).model)
    if uncalibrated and not allow_uncalibrated:
        raise UncalibratedModelError(
            f"This model {UNCALIBRATED_WARNING}. To use it anyway, add ?allow_uncalibrated=true."
        )
    with runtime.database.begin_exclusive() as connection:
        models.get_model(connection, model_id)  # a deleted model may still be cached
        for key in iterate_items(partial(api_keys.list_keys, connection)):
            if not key.is_expired:
                require_supported_rate(key, loaded)
        require_supported_rates(connection, loaded.model)
        set_active_model(connection, actor, model_id)
        speakers.clear_left_behind(connection)
    logger.info("Activated model %s.", model_id)
    if uncalibrated:
        logger.warning("Model %s %s.", model_id, UNCALIBRATED_WARNING)
    status = _get_status(runtime, model_id)  # before the rebuild competes for the database
    runtime.rebuild_requested.set()
    return status


def delete_model(runtime: Runtime, actor: Actor, model_id: str) -> None:
    with runtime.database.begin_exclusive() as connection:
        models.get_model(connection, model_id)
        if model_id == models.get_active_model_id(connection):
            raise ModelInUseError("This model is active. Activate another one first.")
        if speaker_count := voiceprints.count_speakers_by_model(connection).get(model_id):
            raise ModelInUseError(
                f"This model still verifies speakers ({speaker_count}). Wait for the rebuild, and enroll again those "
                "in GET /v1/speakers?left_behind=true."
            )
        models.delete_model(connection, model_id)
        events.insert_event(connection, EventType.MODEL_DELETED, actor, id=model_id)
    runtime.database.needs_scrub = True


def store_model(connection: Connection, actor: Actor, model_id: str, rule_name: str, content: bytes) -> None:
    if models.insert_model(connection, model_id, rule_name, content):
        events.insert_event(connection, EventType.MODEL_ADDED, actor, id=model_id)


def set_active_model(connection: Connection, actor: Actor, model_id: str) -> None:
    models.activate_model(connection, model_id)
    events.insert_event(connection, EventType.MODEL_ACTIVATED, actor, id=model_id)


def list_models(runtime: Runtime, request: PageRequest) -> Page[ModelStatus]:
    with runtime.database.connect() as connection:
        page = models.list_models(connection, request)
        return Page(_build_statuses(connection, page.items), page.next_cursor)


def _get_status(runtime: Runtime, model_id: str) -> ModelStatus:
    with runtime.database.connect() as connection:
        return _build_statuses(connection, [models.get_model(connection, model_id)])[0]


def _build_statuses(connection: Connection, stored_models: Sequence[StoredModel]) -> list[ModelStatus]:
    active_id = models.get_active_model_id(connection)
    pending_count = voiceprints.count_pending_rebuilds(connection)  # first, so the other counts are final once it is 0
    speaker_counts = voiceprints.count_speakers_by_model(connection)
    listed = speakers.list_speakers(connection, PageRequest(MAX_LEFT_BEHIND_LISTED, None), left_behind=True).items
    left_behind_count = speakers.count_left_behind(connection)
    progress = RebuildProgress(speaker_counts.get(active_id, 0), pending_count, left_behind_count, listed)
    return [
        ModelStatus(
            **vars(model),
            active=model.id == active_id,
            speakers=speaker_counts.get(model.id, 0),
            rebuild=progress if model.id == active_id else None,
        )
        for model in stored_models
    ]
