"""Execution back ends for feature extraction and EM: the calling thread, or a Dask cluster."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Protocol

from app import cpu
from app.errors import ClusterError

if TYPE_CHECKING:
    from distributed import Client

CONNECT_TIMEOUT_SECONDS = 20


class Workers(Protocol):
    thread_count: int  # the number of concurrent `run_task` calls that saturates the workers

    def run_task[R](self, function: Callable[..., R], *arguments: Any) -> R:
        """Call `function` on a worker, and block until it returns."""

    def share_value(self, value: object) -> object:
        """Return a handle that replaces `value` among the arguments of `run_task`, so that it is sent only once."""


class LocalWorkers:
    thread_count = cpu.get_cpu_count()

    def run_task[R](self, function: Callable[..., R], *arguments: Any) -> R:
        return function(*arguments)

    def share_value(self, value: object) -> object:
        return value


class DaskWorkers:
    """Workers need the same voxseal version but no shared file system: a task's inputs are sent with it."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self.thread_count = LocalWorkers.thread_count + sum(client.nthreads().values())

    def run_task[R](self, function: Callable[..., R], *arguments: Any) -> R:
        from distributed import CancelledError, KilledWorker

        try:
            result: R = self._client.submit(function, *arguments, pure=False).result()
        except (CancelledError, KilledWorker, ImportError) as error:
            raise ClusterError(f"A cluster task failed ({error}). Workers need this version of voxseal.") from error
        return result

    def share_value(self, value: object) -> object:
        # `Client.scatter` would lose the value with its worker, whereas the scheduler can rerun a task.
        return self._client.submit(_identity, value, pure=False)


@contextmanager
def connect_workers(scheduler_address: str | None) -> Iterator[Workers]:
    """Yield the workers of a Dask scheduler, or local ones if `scheduler_address` is None."""
    if scheduler_address is None:
        yield LocalWorkers()
        return
    try:
        from distributed import Client
    except ImportError:
        raise ClusterError("--cluster needs Dask. Install voxseal with its extra: voxseal[cluster].") from None
    try:
        client = Client(scheduler_address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ClusterError(f"Can't connect to a Dask scheduler at {scheduler_address}: {error}") from error
    with client:
        try:
            client.wait_for_workers(1, CONNECT_TIMEOUT_SECONDS)
        except TimeoutError:
            raise ClusterError(f"The cluster has no workers. Run `dask worker {scheduler_address}`.") from None
        yield DaskWorkers(client)


def _identity(value: object) -> object:
    return value
