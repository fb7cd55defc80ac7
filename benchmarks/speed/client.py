"""A minimal HTTP client. It shares the cores with the server, so its CPU use must be low."""

import asyncio
import json
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Any, NamedTuple

from benchmarks.servers import ADMIN_KEY, MULTIPART_CONTENT_TYPE, Server, encode_multipart
from benchmarks.speed.context import Trial


class Request(NamedTuple):
    head: bytes
    body: bytes


def build_request(
    method: str, path: str, body: bytes = b"", key: str = ADMIN_KEY, *, multipart: bool = False
) -> Request:
    content_type, body = (
        (MULTIPART_CONTENT_TYPE, encode_multipart(body)) if multipart else ("application/octet-stream", body)
    )
    headers = (
        f"Host: 127.0.0.1\r\nAuthorization: Bearer {key}\r\nContent-Type: {content_type}\r\nContent-Length: {len(body)}"
    )
    return Request(f"{method} {path} HTTP/1.1\r\n{headers}\r\n\r\n".encode(), body)


def build_verify_request(trial: Trial, key: str, *, multipart: bool = False) -> Request:
    return build_request("POST", f"/v1/speakers/{trial.speaker}/verify", trial.wav, key, multipart=multipart)


def create_client_key(server: Server) -> str:
    return str(server.send_request("POST", "/v1/keys", b'{"name": "benchmark", "role": "client"}').json()["key"])


class LoadClient:
    """Raises on any non-2xx response, so that a rejected request is never timed as a success."""

    def __init__(self, server: Server) -> None:
        self.server, self.reasons = server, Counter[str]()
        self.last_response: Any = None  # the most recent response body

    def measure_latencies(self, requests: Iterable[Request]) -> list[float]:
        """Send `requests` sequentially on an established connection, and return each latency in seconds."""
        warm_up_request = build_request("GET", "/readyz")
        return asyncio.run(self._send_requests([warm_up_request, *requests]))[1:]

    def measure_latency(self, http_request: Request) -> float:
        return self.measure_latencies([http_request])[0]

    def measure_throughput(self, requests: list[Request], caller_count: int, max_seconds: float) -> float:
        """Return the requests per second with `caller_count` concurrent callers.

        Each request opens a new connection, as the bundled nginx configuration does. With keep-alive, the baseline's
        second worker would be almost idle.
        """
        start_time = time.perf_counter()
        pending = (http_request for http_request in requests if time.perf_counter() < start_time + max_seconds)

        async def run_caller(pending: Iterator[Request]) -> int:
            response_count = 0
            for http_request in pending:
                response_count += len(await self._send_requests([http_request]))
            return response_count

        async def run_callers() -> int:
            return sum(await asyncio.gather(*(run_caller(pending) for _ in range(caller_count))))

        return asyncio.run(run_callers()) / (time.perf_counter() - start_time)

    async def _send_requests(self, requests: Iterable[Request]) -> list[float]:
        reader, writer = await asyncio.open_connection("127.0.0.1", self.server.port)
        durations = []
        with closing(writer):
            for http_request in requests:
                start_time = time.perf_counter()
                writer.writelines(http_request)
                head = (await reader.readuntil(b"\r\n\r\n")).lower()
                body = await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
                durations.append(time.perf_counter() - start_time)
                if not head.startswith(b"http/1.1 2"):
                    raise RuntimeError(f"{http_request.head.splitlines()[0]!r} failed with {body!r}")
                self.last_response = json.loads(body)
                if reason := self.last_response.get("reason"):
                    self.reasons[reason] += 1
        return durations
