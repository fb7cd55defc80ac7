from typing import Annotated

from fastapi import APIRouter, Query

from app.api.auth import REQUIRE_ADMIN
from app.api.dependencies import CurrentRuntime, Pagination
from app.api.problems import COMMON_ERRORS, describe_errors
from app.api.schemas.common import Page
from app.api.schemas.events import Event
from app.api.schemas.fields import SpeakerId, Time
from app.services import events
from app.storage.repositories.events import EventFilter, EventType

router = APIRouter(
    prefix="/v1/events", tags=["Events"], dependencies=[REQUIRE_ADMIN], responses=describe_errors(*COMMON_ERRORS)
)


@router.get("")
def list_events(
    runtime: CurrentRuntime,
    page_request: Pagination,
    event_type: Annotated[EventType | None, Query(alias="type")] = None,
    speaker_id: SpeakerId | None = None,
    since: Annotated[Time | None, Query(description="From this time on, with its offset.")] = None,
    until: Annotated[Time | None, Query(description="Before this time, with its offset.")] = None,
) -> Page[Event]:
    """Who changed what, newest first. Role: admin."""
    filters = EventFilter(speaker_id, event_type, since, until)
    return Page[Event].model_validate(events.list_events(runtime, filters, page_request))
