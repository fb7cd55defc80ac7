"""Field types, with their validation."""

import json
import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer

MAX_METADATA_BYTES = 16 * 1024

# U+FFFD replaces bytes that are not UTF-8, so two different ids could decode to the same string.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ufffd]")


def _check_text(text: str) -> str:
    if _UNPRINTABLE.search(text):
        raise ValueError("must be UTF-8 text without control characters")
    return text


def _check_speaker_id(speaker_id: str) -> str:
    if "/" in speaker_id or speaker_id in (".", ".."):
        raise ValueError("must not contain a slash, or be '.' or '..'")
    return _check_text(speaker_id)


def _check_metadata(metadata: dict[str, Any]) -> dict[str, Any]:
    try:
        text = json.dumps(metadata, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    except ValueError:
        raise ValueError("must not contain NaN or infinite numbers") from None
    if len(text.encode()) > MAX_METADATA_BYTES:
        raise ValueError(
            f"must be at most {MAX_METADATA_BYTES // 1024} KB as JSON; keep larger data in your own system"
        )
    if r"\u0000" in text.replace("\\\\", ""):  # PostgreSQL's JSON operators fail on it
        raise ValueError("must not contain NUL characters")
    return metadata


Text = Annotated[str, Field(min_length=1, max_length=256), AfterValidator(_check_text)]
SpeakerId = Annotated[str, Field(min_length=1, max_length=256), AfterValidator(_check_speaker_id)]
Metadata = Annotated[dict[str, Any], AfterValidator(_check_metadata)]


def _parse_time(text: object) -> datetime:
    # pydantic would parse a number such as 20270102 as a Unix timestamp.
    with suppress(ValueError, OverflowError):
        if isinstance(text, str) and (time := datetime.fromisoformat(text.upper())).tzinfo is not None:
            return time.astimezone(UTC)
    raise ValueError("must be a time with its offset, such as 2027-01-02T10:00:00Z; in a URL, write + as %2B")


Time = Annotated[datetime, BeforeValidator(_parse_time)]
Seconds = Annotated[float, PlainSerializer(lambda value: round(value, 2), float)]
Id = Annotated[str, Field(examples=["18f6a3c2b1d04e007c1f5a9be2d34c60"])]
ModelId = Annotated[str, Field(description="A hash of the model's content.", examples=["5d1c0b7e92a4f368"])]
