"""Models loaded from the database. An id is a content hash, so an entry never becomes stale."""

import logging
import time
from dataclasses import dataclass
from functools import lru_cache
from threading import Lock

from app.engine.formats.model_file import load_model
from app.engine.model import Model
from app.engine.scoring.decision import Thresholds
from app.errors import InvalidModelError, ModelUnavailableError, NetworkUnavailableError, UnsupportedRateError
from app.network_loader import attach_network
from app.settings import Settings
from app.storage.database import Database
from app.storage.repositories import models

MAX_LOADED_MODELS = 8
FAILURE_TTL_SECONDS = 30

type _LoadError = InvalidModelError | NetworkUnavailableError | UnsupportedRateError

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class LoadedModel:
    id: str
    model: Model
    thresholds: Thresholds


def load_for_serving(model_id: str, content: bytes, settings: Settings) -> LoadedModel:
    """Raise if the model's calibration does not support `false_accept_rate`, or if its network is unavailable."""
    model = load_model(content)
    thresholds = model.get_thresholds(settings.false_accept_rate)
    return LoadedModel(model_id, attach_network(model, settings.networks), thresholds)


@dataclass
class _Entry:
    lock: Lock  # concurrent requests wait for one load
    loaded: LoadedModel | None = None
    error: _LoadError | None = None
    retry_at: float = 0


class ModelCache:
    """Also caches a failed load, for `FAILURE_TTL_SECONDS`: it may read megabytes and attempt a download."""

    def __init__(self, database: Database, settings: Settings) -> None:
        self._database, self._settings = database, settings
        self._get_entry = lru_cache(MAX_LOADED_MODELS)(lambda model_id: _Entry(Lock()))

    def get_model(self, model_id: str) -> LoadedModel:
        """For serving. The cause is this replica's configuration, so it is logged and not shown to the caller."""
        try:
            return self.load_model(model_id, retry=False)
        except (NetworkUnavailableError, UnsupportedRateError) as error:
            raise ModelUnavailableError("This server can't run the model; its log says why. Try again.") from error

    def load_model(self, model_id: str, *, retry: bool = True) -> LoadedModel:
        """For admins: raise the original error, and by default ignore a cached failure."""
        entry = self._get_entry(model_id)
        with entry.lock:
            if entry.loaded is None and (retry or time.monotonic() >= entry.retry_at):
                with self._database.connect() as connection:
                    content = models.get_model_content(connection, model_id)
                try:
                    entry.loaded = load_for_serving(model_id, content, self._settings)
                except (InvalidModelError, NetworkUnavailableError, UnsupportedRateError) as error:
                    logger.error("%s", error)
                    entry.error, entry.retry_at = type(error)(str(error)), time.monotonic() + FAILURE_TTL_SECONDS
            if entry.loaded is not None:
                return entry.loaded
            assert entry.error is not None
            raise type(entry.error)(str(entry.error))  # a new instance, since each raise extends the traceback
