"""When each API key was last used. Requests only note it in memory, and a maintenance job writes it."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from threading import Event

from app.storage.columns import utc_now
from app.storage.database import Database
from app.storage.repositories import api_keys
from app.storage.repositories.api_keys import ApiKey

LAST_USE_RESOLUTION = timedelta(minutes=1)


@dataclass(frozen=True)
class KeyUsage:
    flush_requested: Event = field(default_factory=Event)
    _pending: dict[str, datetime] = field(default_factory=dict)  # by key id

    def record_use(self, key: ApiKey) -> None:
        now = utc_now()
        if key.id not in self._pending and (key.last_used_at is None or now - key.last_used_at > LAST_USE_RESOLUTION):
            self._pending[key.id] = now
            self.flush_requested.set()

    def flush_uses(self, database: Database) -> None:
        """A use stays pending until it is committed. One transaction for each key, so that replicas cannot deadlock."""
        for key_id, used_at in self._pending.copy().items():
            with database.begin() as connection:
                api_keys.update_last_use(connection, key_id, used_at)
            self._pending.pop(key_id, None)

    def get_pending_uses(self) -> dict[str, datetime]:
        """Return the uses that are not committed yet, by key id."""
        return self._pending.copy()
