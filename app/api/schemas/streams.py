"""The text messages that a stream's client sends."""

from typing import Literal

from pydantic import Field

from app.api.schemas.common import RequestSchema
from app.api.schemas.fields import Text
from app.audio.decoding import RawEncoding
from app.audio.limits import MAX_RATE, MIN_RATE


class OpeningMessage(RequestSchema):
    key: str | None = None
    sample_rate: int = Field(ge=MIN_RATE, le=MAX_RATE)
    encoding: RawEncoding
    reference: Text | None = None


class EndMessage(RequestSchema):
    event: Literal["end"]
