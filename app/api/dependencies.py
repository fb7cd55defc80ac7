"""Dependencies and parameters that routes share. They are `async`, or FastAPI would run each on a thread."""

import re
from typing import Annotated

from fastapi import Depends, Path, Query, Request

from app.api.schemas.fields import SpeakerId
from app.errors import InvalidRequestError
from app.services.runtime import Runtime
from app.storage.columns import ID_LENGTH
from app.storage.pagination import PageRequest


async def get_runtime(request: Request) -> Runtime:
    runtime: Runtime = request.state.runtime
    return runtime


async def get_page_request(
    limit: Annotated[int, Query(ge=1, le=1000, description="The maximum number of items.")] = 100,
    cursor: Annotated[str | None, Query(description="The `next_cursor` of the previous page.")] = None,
) -> PageRequest:
    if cursor is not None and not re.fullmatch(f"[0-9a-f]{{{ID_LENGTH}}}", cursor):
        raise InvalidRequestError("query.cursor: Not a cursor. Pass a page's `next_cursor` unchanged, or omit it.")
    return PageRequest(limit, cursor)


CurrentRuntime = Annotated[Runtime, Depends(get_runtime)]
Pagination = Annotated[PageRequest, Depends(get_page_request)]
SpeakerPath = Annotated[SpeakerId, Path(description="Your own id for the person; case-sensitive.", examples=["john"])]
