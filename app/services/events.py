"""Read the event log. The services that make the changes write it."""

from app.services.runtime import Runtime
from app.storage.pagination import Page, PageRequest
from app.storage.repositories import events
from app.storage.repositories.events import Event, EventFilter


def list_events(runtime: Runtime, filters: EventFilter, request: PageRequest) -> Page[Event]:
    with runtime.database.connect() as connection:
        return events.list_events(connection, filters, request)
