"""CPU usage of a server's processes."""

import time

import psutil

from benchmarks.servers import Server, wait_until


def get_cpu_seconds(server: Server) -> float:
    parent = psutil.Process(server.process.pid)
    return sum(sum(process.cpu_times()[:2]) for process in (parent, *parent.children(recursive=True)))


def wait_until_idle(server: Server) -> None:
    """Wait for the other workers and the startup maintenance, which may still be running when /readyz succeeds."""

    def is_idle() -> bool:
        before = get_cpu_seconds(server)
        time.sleep(0.2)
        return get_cpu_seconds(server) - before < 0.015

    wait_until(is_idle)
