from datetime import datetime
from typing import Any

from pydantic import Field

from app.api.schemas.common import ResponseSchema
from app.api.schemas.fields import Id
from app.storage.repositories.events import EventSource, EventType


class Event(ResponseSchema):
    id: Id
    type: EventType
    speaker_id: str | None = Field(description="Null after erasure, and if no speaker is involved.", examples=["john"])
    source: EventSource
    key_id: Id | None = Field(description="The key that made the change. Null unless `source` is `api`.")
    key_name: str | None = Field(examples=["back-office"])
    details: dict[str, Any] = Field(description="Depends on `type`.", examples=[{"forced": False}])
    created_at: datetime
