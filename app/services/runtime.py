"""The state that the services of one process share."""

from dataclasses import dataclass, field
from threading import Event

from app.services.key_usage import KeyUsage
from app.services.lockout import LockoutPolicy
from app.services.model_cache import ModelCache
from app.settings import Settings
from app.storage.columns import generate_id
from app.storage.database import Database
from app.storage.encryption import Keyring
from app.storage.projection_cache import ProjectionCache


@dataclass(frozen=True)
class Runtime:
    settings: Settings
    database: Database
    keyring: Keyring
    hmac_key: bytes = field(repr=False)
    models: ModelCache  # by id; which id applies is read from the database on every request
    projections: ProjectionCache = field(default_factory=ProjectionCache)
    replica_id: str = field(default_factory=generate_id)
    key_usage: KeyUsage = field(default_factory=KeyUsage)
    rebuild_requested: Event = field(default_factory=Event)

    @property
    def lockout(self) -> LockoutPolicy:
        return LockoutPolicy(self.settings.max_failures)
