"""File uploads, multipart or raw, buffered in memory only."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import inf
from typing import Any

from fastapi import Request
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import Field, File, FormParser, parse_options_header

from app.api import bodies
from app.audio.limits import MAX_BYTES
from app.errors import (
    AudioTooLargeError,
    AudioTooLongError,
    AudioUndecodableError,
    InvalidRequestError,
    ModelTooLargeError,
    UploadTimeoutError,
    VoxsealError,
)

AUDIO_ERRORS = UploadTimeoutError, AudioTooLargeError, AudioTooLongError, AudioUndecodableError

_FILE_SCHEMA = {"type": "string", "format": "binary"}


@dataclass
class Upload:
    files: list[bytes] = field(default_factory=list)
    text_fields: dict[str, list[str]] = field(default_factory=dict)


async def read_audio_upload(request: Request, *, max_files: int, max_text_values: Mapping[str, int] = {}) -> Upload:
    """Read up to `MAX_BYTES` in all. `max_text_values` maps each allowed text field to how often it may occur."""
    size_error = AudioTooLargeError(
        f"The request is over {MAX_BYTES // 2**20} MB. Send less audio, or compress it as FLAC or Opus."
    )
    return await _read_upload(request, size_error, _FormReader("audio", "recording", max_files, max_text_values))


async def read_model_upload(request: Request) -> bytes:
    size_error = ModelTooLargeError(f"The request is over {MAX_BYTES // 2**20} MB. Train a model with fewer Gaussians.")
    return (await _read_upload(request, size_error, _FormReader("model", "model", 1, {}))).files[0]


async def _read_upload(request: Request, size_error: VoxsealError, form_reader: _FormReader) -> Upload:
    media_type, options = parse_options_header(request.headers.get("content-type"))
    if media_type.lower() == b"multipart/form-data" and b"boundary" in options:
        return await form_reader.read(request, options[b"boundary"], size_error)
    return Upload([await bodies.read_body(request, MAX_BYTES, size_error)])


@dataclass
class _FormReader:
    file_field: str
    file_noun: str  # for error messages
    max_files: int
    max_text_values: Mapping[str, int]
    upload: Upload = field(default_factory=Upload)
    is_complete: bool = False

    async def read(self, request: Request, boundary: bytes, size_error: VoxsealError) -> Upload:
        try:
            in_memory = {"MAX_MEMORY_FILE_SIZE": inf}
            parser = FormParser(
                "multipart/form-data", self._on_field, self._on_file, self._on_end, boundary, config=in_memory
            )
            await bodies.stream_body(request, parser.write, MAX_BYTES, size_error)
        except FormParserError:
            raise InvalidRequestError(
                "The multipart body is malformed. Let your HTTP library write both it and its Content-Type."
            ) from None
        if not self.is_complete:
            raise InvalidRequestError("The multipart body ends before its closing boundary. Send all of it again.")
        if not self.upload.files:
            raise InvalidRequestError(
                f"The form has no field {self.file_field!r}. Send the {self.file_noun} in it, or as the raw body."
            )
        return self.upload

    def _on_field(self, part: Field) -> None:
        self._add_part(part.field_name, part.value or b"")

    def _on_file(self, part: File) -> None:
        part.file_object.seek(0)
        self._add_part(part.field_name, part.file_object.read())

    def _on_end(self) -> None:
        self.is_complete = True

    def _add_part(self, raw_name: bytes | None, content: bytes) -> None:
        name = (raw_name or b"").decode(errors="replace")
        if name == self.file_field:
            if len(self.upload.files) == self.max_files:
                raise InvalidRequestError(f"The form has too many {self.file_noun}s. Send at most {self.max_files}.")
            self.upload.files.append(content)
        elif max_values := self.max_text_values.get(name):
            if len(values := self.upload.text_fields.setdefault(name, [])) == max_values:
                raise InvalidRequestError(f"The form has too many values for {name!r}. Send at most {max_values}.")
            values.append(content.decode(errors="replace"))
        else:
            raise InvalidRequestError(
                f"The form has an unexpected field {name[:40]!r}. "
                f"The {self.file_noun} goes in {self.file_field!r}, and options in the query."
            )


def describe_audio_body(*, max_files: int, **text_schemas: dict[str, Any]) -> dict[str, Any]:
    """Return the `openapi_extra` for `read_audio_upload`."""
    array_schema = {"type": "array", "items": _FILE_SCHEMA, "minItems": 1, "maxItems": max_files}
    return _describe_body("audio", _FILE_SCHEMA if max_files == 1 else array_schema, **text_schemas)


def describe_model_body() -> dict[str, Any]:
    """Return the `openapi_extra` for `read_model_upload`."""
    return _describe_body("model", _FILE_SCHEMA)


def _describe_body(file_field: str, file_schema: dict[str, Any], **text_schemas: dict[str, Any]) -> dict[str, Any]:
    properties = {file_field: file_schema, **text_schemas}
    form = {"type": "object", "properties": properties, "required": [file_field], "additionalProperties": False}
    content = {"multipart/form-data": {"schema": form}, "application/octet-stream": {"schema": _FILE_SCHEMA}}
    return {"requestBody": {"required": True, "content": content}}
