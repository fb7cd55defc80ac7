"""Base classes, and schemas that several resources use."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer

from app.audio.decoding import RawEncoding
from app.services.recording import Recording


class RequestSchema(BaseModel):
    model_config = ConfigDict(extra="forbid")


class ResponseSchema(BaseModel):
    model_config = ConfigDict(from_attributes=True)


class Page[T](ResponseSchema):
    items: list[T]
    next_cursor: str | None = Field(description="Pass it as `cursor` for the next page. Null on the last.")


class Quality(ResponseSchema):
    snr_db: Annotated[float, PlainSerializer(lambda value: round(value, 1), float)] = Field(examples=[31.0])
    bandwidth_hz: int = Field(examples=[7600])
    clipped_fraction: Annotated[float, PlainSerializer(lambda value: round(value, 5), float)] = Field(examples=[0.0])


class AudioQuery(BaseModel):
    channel: int | None = Field(None, ge=0, description="The index of the channel to use, from 0.")
    encoding: RawEncoding | None = Field(None, description="For headerless mono audio, with `sample_rate`.")
    sample_rate: int | None = Field(None, description="For headerless mono audio, in Hz, with `encoding`.")

    def to_recording(self, data: bytes) -> Recording:
        return Recording(data, self.channel, self.encoding, self.sample_rate)
