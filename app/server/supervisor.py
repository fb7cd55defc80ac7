"""Several workers on one port."""

import socket
import sys

from uvicorn import Config
from uvicorn.supervisors import Multiprocess


class Supervisor(Multiprocess):
    """Gives each worker its own SO_REUSEPORT socket, for which uvicorn has no option.

    With one shared socket, the worker that is already awake accepts most connections and keeps them.
    """

    def __init__(self, config: Config) -> None:
        self._listeners = [first := config.bind_socket()]  # without SO_REUSEPORT, so it fails if the port is in use
        if sys.platform == "linux":  # other kernels do not balance connections
            family, address = first.family, first.getsockname()
            first.close()
            self._listeners = [_create_listener(family, address, config.backlog) for _ in range(config.workers)]
        super().__init__(config, self._listeners)

    @property
    def sockets(self) -> list[socket.socket]:
        """The sockets of the next worker to start. While a worker is replaced, its connections wait in the backlog."""
        if (started := len(self.processes)) < len(self._listeners):
            return [self._listeners[started]]
        # If several workers have exited, it is unknown which one is being replaced.
        workers = zip(self._listeners, self.processes, strict=False)
        orphaned = [listener for listener, worker in workers if worker.exitcode is not None]
        return orphaned or self._listeners

    @sockets.setter
    def sockets(self, _: list[socket.socket]) -> None:
        pass

    def handle_ttou(self) -> None:
        """Ignore SIGTTOU: uvicorn would stop a worker, and orphan its socket."""

    def handle_hup(self) -> None:
        """Ignore SIGHUP: uvicorn would replace all workers, and could orphan a socket."""

    def terminate_all(self) -> None:
        # Open sockets would queue connections that no worker accepts. Refused ones are retried on another replica.
        for listener in self._listeners:
            listener.close()
        super().terminate_all()


def _create_listener(family: int, address: tuple[str, int], backlog: int) -> socket.socket:
    listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    for option in socket.SO_REUSEADDR, socket.SO_REUSEPORT:
        listener.setsockopt(socket.SOL_SOCKET, option, 1)
    listener.bind(address)
    listener.listen(backlog)
    return listener
