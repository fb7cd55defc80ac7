"""Request bodies, which the routes read themselves.

FastAPI reads a declared body before authentication and without a size limit, and spools large files to disk.
"""

import asyncio
from codecs import BOM_UTF8
from collections.abc import Callable
from typing import Any

from fastapi import Request
from pydantic import BaseModel, ValidationError
from starlette.requests import ClientDisconnect

from app.api import problems
from app.api.admission import QueueSlot
from app.errors import InvalidRequestError, UploadTimeoutError, VoxsealError

MAX_JSON_BYTES = 128 * 1024


async def stream_body(
    request: Request, on_chunk: Callable[[bytes], object], max_bytes: int, size_error: VoxsealError
) -> None:
    """Pass each chunk to `on_chunk`, within the upload timeout. Raise `size_error` beyond `max_bytes`."""
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise size_error
    slot: QueueSlot = request.state.queue_slot
    timeout_seconds = request.state.runtime.settings.upload_timeout_seconds
    try:
        async with asyncio.timeout(timeout_seconds):
            async for chunk in request.stream():
                if slot.body_bytes + len(chunk) > max_bytes:
                    raise size_error
                slot.reserve_bytes(len(chunk))
                on_chunk(chunk)
    except TimeoutError:
        raise UploadTimeoutError(
            f"The body did not arrive within {timeout_seconds:g} s. Send less, or use a faster connection."
        ) from None
    except ClientDisconnect:
        raise InvalidRequestError("The connection closed before the body was complete. Send it again.") from None


async def read_body(request: Request, max_bytes: int, size_error: VoxsealError) -> bytes:
    chunks: list[bytes] = []
    await stream_body(request, chunks.append, max_bytes, size_error)
    return b"".join(chunks)


async def read_json[Schema: BaseModel](request: Request, schema: type[Schema]) -> Schema:
    size_error = InvalidRequestError(f"The body is over {MAX_JSON_BYTES // 1024} KB. Send a smaller JSON object.")
    body = await read_body(request, MAX_JSON_BYTES, size_error)
    try:
        return schema.model_validate_json(body.removeprefix(BOM_UTF8))
    except ValidationError as error:
        raise problems.convert_validation_errors(error.errors(), "body") from None


def describe_json_body(schema: type[BaseModel]) -> dict[str, Any]:
    """Return the `openapi_extra` for `read_json`. Types that `schema` references must also occur in a response."""
    json_schema = schema.model_json_schema(ref_template="#/components/schemas/{model}")
    json_schema.pop("$defs", None)
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": json_schema}}}}
