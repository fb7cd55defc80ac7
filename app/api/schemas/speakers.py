from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from app.api.schemas.common import RequestSchema, ResponseSchema
from app.api.schemas.fields import Metadata, ModelId, Seconds, Text
from app.storage.repositories.speakers import Obstacle


class Speaker(ResponseSchema):
    id: str = Field(examples=["john"])
    status: Literal["enrolling", "enrolled"] = Field(examples=["enrolled"])
    speech_seconds: Seconds = Field(examples=[21.4])
    remaining_speech_seconds: Seconds = Field(description="Missing until `status` is `enrolled`.", examples=[0])
    model: ModelId
    left_behind: Obstacle | None = Field(description="Why `model` is not the active model.", examples=[None])
    consent_reference: str | None = Field(examples=["form-2291"])
    metadata: dict[str, Any] = Field(examples=[{"language": "en"}])
    locked_until: datetime | None = Field(description="The end of a lockout. Null unless locked.", examples=[None])
    created_at: datetime
    updated_at: datetime


class SpeakerChanges(RequestSchema):
    """An omitted field is unchanged."""

    consent_reference: Text | None = Field(None, description="Null removes it.", examples=["form-2291"])
    metadata: Metadata = Field({}, description="Replaces all metadata.", examples=[{"language": "en"}])
