"""A client for the HTTP API."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from time import sleep
from typing import Any
from urllib.parse import quote, urlencode

import httpx

from app.cli.errors import RequestError, ServiceError
from app.client_settings import ClientSettings

JsonObject = dict[str, Any]
QueryValue = str | int | bool | list[str] | None

PAGE_SIZE = 1000
SPEAKER_FIELDS = ("id", "status", "speech_seconds", "remaining_speech_seconds", "created_at")
VERDICT_FIELDS = ("verdict", "reason", "detail", "speaker_id", "speech_seconds")
DEFAULT_RETRY_DELAY_SECONDS = 5
MAX_RETRY_DELAY_SECONDS = 60


class ApiClient:
    """Thread-safe. Retries a request up to `max_retries` times while the service is overloaded."""

    def __init__(self, settings: ClientSettings, max_retries: int = 0) -> None:
        key, self._key_source = settings.find_key()
        self.settings, self._max_retries = settings, max_retries
        self._http = httpx.Client(
            base_url=str(settings.url),
            headers={"Authorization": f"Bearer {key}"},
            timeout=httpx.Timeout(120, connect=10),
            # An explicit transport disables the proxy variables, which would send the key to another host.
            transport=httpx.HTTPTransport() if settings.is_loopback else None,
        )

    def close(self) -> None:
        self._http.close()

    def enroll_speaker(self, speaker_id: str, recordings: Sequence[bytes], **parameters: QueryValue) -> JsonObject:
        return self._parse_response(
            self._send_request("POST", f"{_build_speaker_path(speaker_id)}/enrollments", recordings, **parameters),
            SPEAKER_FIELDS,
        )

    def validate_enrollment(self, speaker_id: str, recordings: Sequence[bytes], **parameters: QueryValue) -> JsonObject:
        path = f"{_build_speaker_path(speaker_id)}/enrollments/validate"
        return self._parse_response(self._send_request("POST", path, recordings, **parameters), ["speech_seconds"])

    def verify_speaker(self, speaker_id: str, recording: bytes, **parameters: QueryValue) -> JsonObject:
        return self._parse_response(
            self._send_request("POST", f"{_build_speaker_path(speaker_id)}/verify", [recording], **parameters),
            VERDICT_FIELDS,
        )

    def identify_speaker(self, recording: bytes, **parameters: QueryValue) -> JsonObject:
        response = self._send_request("POST", "v1/identify", [recording], **parameters)
        return self._parse_response(response, [*VERDICT_FIELDS, "candidates", "searched"])

    def get_speaker(self, speaker_id: str) -> JsonObject:
        return self._parse_response(self._send_request("GET", _build_speaker_path(speaker_id)), SPEAKER_FIELDS)

    def list_speakers(self) -> Iterator[JsonObject]:
        cursor = None
        while True:
            response = self._send_request("GET", "v1/speakers", limit=PAGE_SIZE, cursor=cursor)
            page = self._parse_response(response, ["items", "next_cursor"])
            yield from page["items"]
            if not (cursor := page["next_cursor"]):
                return

    def erase_speaker(self, speaker_id: str) -> str:
        """Return the erasure receipt."""
        response = self._send_request("DELETE", _build_speaker_path(speaker_id))
        if "Erasure-Receipt" not in response.headers:
            raise self._build_unexpected_response_error(response)
        return response.headers["Erasure-Receipt"]

    def _send_request(
        self, method: str, path: str, recordings: Sequence[bytes] = (), /, **parameters: QueryValue
    ) -> httpx.Response:
        specified = {name: value for name, value in parameters.items() if value is not None}
        query = urlencode(specified, doseq=True, errors="surrogateescape")  # the service validates the values
        url = f"{path}?{query}" if query else path
        files = [("audio", ("audio", recording)) for recording in recordings]
        for retries_left in range(self._max_retries, -1, -1):
            try:
                response = self._http.request(method, url, files=files or None)
            except (httpx.RequestError, httpx.InvalidURL) as error:
                raise ServiceError(
                    "no_answer",
                    f"No response from {self.settings.url} ({str(error) or type(error).__name__}). "
                    "Start the service with `voxseal serve`, or check VOXSEAL_URL.",
                ) from None
            if not (retries_left and _is_retryable(response)):
                break
            sleep(_get_retry_delay(response))
        if not response.is_success:
            raise self._build_error(response)
        return response

    def _build_error(self, response: httpx.Response) -> Exception:
        code, detail = map(_parse_json_object(response).get, ("code", "detail"))
        if not (isinstance(code, str) and isinstance(detail, str)):
            if response.status_code == httpx.codes.REQUEST_ENTITY_TOO_LARGE:
                return RequestError("audio_too_large", "A gateway rejected the upload as too large. Send less audio.")
            return self._build_unexpected_response_error(response)
        if code in ("unauthenticated", "forbidden"):
            return ServiceError(code, f"{self.settings.url} rejected the API key in {self._key_source}: {detail}")
        if code == "not_found":
            return ServiceError(code, f"The service has no route {response.url.path}. Check the path in VOXSEAL_URL.")
        return ServiceError(code, detail) if _is_retryable(response) else RequestError(code, detail)

    def _parse_response(self, response: httpx.Response, required_fields: Sequence[str]) -> JsonObject:
        if not (body := _parse_json_object(response)).keys() >= set(required_fields):
            raise self._build_unexpected_response_error(response)
        return body

    def _build_unexpected_response_error(self, response: httpx.Response) -> ServiceError:
        target = f" to {response.headers['Location']}" if response.has_redirect_location else ""
        return ServiceError(
            "unexpected_answer",
            f"{self.settings.url} returned {response.status_code} {response.reason_phrase}{target}, which is not a "
            "voxseal response. Check VOXSEAL_URL and the gateway configuration.",
        )


def read_audio(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError as error:
        raise RequestError("file_unreadable", f"Cannot read {file}: {error.strerror}.") from None


def _build_speaker_path(speaker_id: str) -> str:
    # Checked here because these IDs resolve to a different route, even when percent-encoded.
    if "/" in speaker_id or speaker_id in ("", ".", ".."):
        raise RequestError(
            "invalid_request",
            f"Invalid speaker ID {speaker_id!r}: it must not be empty, contain a slash, or be '.' or '..'.",
        )
    return f"v1/speakers/{quote(speaker_id, safe='', errors='surrogateescape')}"


def _parse_json_object(response: httpx.Response) -> JsonObject:
    """Return the response body, or an empty dict if it is not a JSON object."""
    try:
        body = response.json()
    except ValueError:
        return {}
    return body if isinstance(body, dict) else {}


def _is_retryable(response: httpx.Response) -> bool:
    """A 429 other than `speaker_locked` comes from a gateway's rate limit."""
    return response.status_code in (429, 503) and _parse_json_object(response).get("code") != "speaker_locked"


def _get_retry_delay(response: httpx.Response) -> int:
    retry_after = response.headers.get("Retry-After", "")
    return min(int(retry_after), MAX_RETRY_DELAY_SECONDS) if retry_after.isdecimal() else DEFAULT_RETRY_DELAY_SECONDS
