from datetime import datetime

from pydantic import Field

from app.api.schemas.common import ResponseSchema
from app.api.schemas.fields import ModelId
from app.storage.repositories.speakers import Obstacle


class LeftBehind(ResponseSchema):
    id: str = Field(examples=["john"])
    model: ModelId
    left_behind: Obstacle


class Rebuild(ResponseSchema):
    """Counts of speakers."""

    done: int
    pending: int
    left_behind: int
    left_behind_speakers: list[LeftBehind] = Field(description="The first 100. `GET /v1/speakers` can list them all.")


class Model(ResponseSchema):
    id: ModelId
    rule: str = Field(examples=["calibrated"])
    active: bool
    speakers: int = Field(description="The number of speakers that this model currently verifies.")
    rebuild: Rebuild | None = Field(description="Null unless the model is active.")
    created_at: datetime
    activated_at: datetime | None = Field(description="The latest activation. Null if it has never been active.")
