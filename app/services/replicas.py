"""Register each worker's false-accept rate, so that no replica activates a model that another cannot serve."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Event

from sqlalchemy import Connection

from app.engine.model import Model
from app.errors import StorageUnavailableError, UnsupportedRateError
from app.services.runtime import Runtime
from app.storage.repositories import replicas

RENEWAL_INTERVAL_SECONDS = replicas.TTL_SECONDS / 3


@contextmanager
def register_replica(runtime: Runtime) -> Iterator[None]:
    with suppress(StorageUnavailableError):  # a full disk must not prevent a start; maintenance retries
        renew_registration(runtime, Event())
    try:
        yield
    finally:
        with suppress(StorageUnavailableError), runtime.database.begin() as connection:
            replicas.delete_replica(connection, runtime.replica_id)


def renew_registration(runtime: Runtime, _: Event) -> None:
    with runtime.database.begin_shared() as connection:  # an activation either sees this, or has been committed
        replicas.upsert_replica(connection, runtime.replica_id, runtime.settings.false_accept_rate)


def require_supported_rates(connection: Connection, model: Model) -> None:
    if (rate := replicas.find_lowest_false_accept_rate(connection)) is None:
        return
    try:
        model.get_thresholds(rate)
    except UnsupportedRateError as error:
        raise UnsupportedRateError(
            f"Another replica has VOXSEAL_FALSE_ACCEPT_RATE={rate:g}. {error} "
            f"A replica that was killed counts for {replicas.TTL_SECONDS} s more."
        ) from None
