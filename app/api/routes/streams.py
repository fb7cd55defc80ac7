"""Verification over a WebSocket: an opening message, audio, and one verdict or error."""

import asyncio
import logging
from contextlib import suppress
from typing import Any

from fastapi import APIRouter, WebSocket, WebSocketDisconnect, status
from fastapi.security.utils import get_authorization_scheme_param
from pydantic import BaseModel, TypeAdapter, ValidationError

from app.api import problems
from app.api.admission import StreamLimiter
from app.api.auth import authenticate_key
from app.api.executors import STREAM_POOL
from app.api.schemas.fields import SpeakerId
from app.api.schemas.streams import EndMessage, OpeningMessage
from app.api.schemas.verifications import serialize_verification
from app.api.validation import reject_unknown_query, validate_value
from app.errors import InvalidRequestError, UnauthenticatedError, UploadTimeoutError, VoxsealError
from app.server import metrics
from app.server.protocols import mark_authenticated
from app.services.api_keys import require_role
from app.services.runtime import Runtime
from app.services.streams import MAX_STREAM_SECONDS, VerificationStream
from app.storage.repositories.api_keys import ApiKey, Role
from app.storage.repositories.verifications import Verification

OPENING_TIMEOUT_SECONDS = 5
MAX_TEXT_LENGTH = 4096
# This gives fewer than 16 events, the receive buffer of clients that read only after they have sent everything.
PROGRESS_STEP_SECONDS, PROGRESS_GROWTH_FACTOR = 0.2, 1.25
CLOSE_CODES = {500: status.WS_1011_INTERNAL_ERROR, 503: status.WS_1013_TRY_AGAIN_LATER}
SPEAKER_ID_ADAPTER = TypeAdapter(SpeakerId)

router = APIRouter(prefix="/v1")
logger = logging.getLogger(__name__)


@router.websocket("/speakers/{speaker_id}/verify/stream")
async def verify_stream(socket: WebSocket, speaker_id: str) -> None:
    await socket.accept()  # errors are sent as events, because browsers do not expose why a handshake failed
    try:
        last_event = {"event": "verdict", **await _run_stream(socket, speaker_id)}
        close_code = status.WS_1000_NORMAL_CLOSURE
    except Exception as error:
        if isinstance(error, VoxsealError) and type(error) in problems.STATUS_CODES:
            problem = problems.Problem.from_error(error)
        else:
            logger.exception("A stream failed.")
            problem = problems.INTERNAL_ERROR
        socket.state.problem_code = problem.code
        last_event = {"event": "error", **problem.model_dump(), "retry_after": problems.get_retry_after(error)}
        close_code = CLOSE_CODES.get(problem.status, status.WS_1008_POLICY_VIOLATION)
    await _send_event(socket, last_event)
    with suppress(WebSocketDisconnect, RuntimeError):
        await socket.close(close_code)


async def _run_stream(socket: WebSocket, speaker_id: str) -> dict[str, Any]:
    runtime: Runtime = socket.state.runtime
    limiter: StreamLimiter = socket.state.stream_limiter
    key, header = None, socket.headers.get("authorization", "")
    with suppress(UnauthenticatedError):  # raised after the opening: a client whose send fails may read no event
        key = await _authenticate_stream(socket, header)
    with limiter.acquire("opening" if key else "unauthenticated"):
        opening = await _receive_opening(socket)
    if opening.key or not key:
        key = await _authenticate_stream(socket, f"Bearer {opening.key}" if opening.key else header)
    require_role(key, Role.CLIENT)
    reject_unknown_query(socket)
    validate_value(SPEAKER_ID_ADAPTER, speaker_id, "path.speaker_id")
    with limiter.acquire("streaming"):
        stream = await STREAM_POOL.run(
            VerificationStream, runtime, key, speaker_id, opening.encoding, opening.sample_rate, opening.reference
        )
        verification = await _receive_audio(socket, stream, runtime.settings.stream_idle_seconds)
    metrics.count_verdict(verification.decision)
    return serialize_verification(verification, key).model_dump(mode="json")


async def _authenticate_stream(socket: WebSocket, authorization: str) -> ApiKey:
    scheme, secret = get_authorization_scheme_param(authorization)
    if scheme.lower() != "bearer" or not secret:
        raise UnauthenticatedError('The stream has no key. Send it as "key" in the opening message.')
    with socket.state.stream_limiter.acquire("authenticating"):
        key = await authenticate_key(socket, secret)
    mark_authenticated(socket.scope)
    return key


async def _receive_opening(socket: WebSocket) -> OpeningMessage:
    try:
        async with asyncio.timeout(OPENING_TIMEOUT_SECONDS):
            message = await socket.receive()
    except TimeoutError:
        raise UploadTimeoutError(f"The opening message did not arrive within {OPENING_TIMEOUT_SECONDS} s.") from None
    if message.get("text") is None:
        raise InvalidRequestError('Begin with a text message such as {"sample_rate": 8000, "encoding": "mulaw"}.')
    return _parse_message(OpeningMessage, message["text"], "opening")


async def _receive_audio(socket: WebSocket, stream: VerificationStream, idle_timeout_seconds: float) -> Verification:
    """Receive until a verdict. After a disconnect or a timeout too, the received audio is scored and committed."""
    loop = asyncio.get_running_loop()
    deadline, reported_seconds = loop.time() + MAX_STREAM_SECONDS, -1.0
    while True:
        try:
            async with asyncio.timeout_at(min(deadline, loop.time() + idle_timeout_seconds)):
                message = await socket.receive()
        except TimeoutError:
            break
        if (audio := message.get("bytes")) is None:
            if (text := message.get("text")) is not None:
                await _require_end_message(stream, text)
            break
        if stream.buffer_audio(audio):
            if verification := await STREAM_POOL.run(stream.process_buffer):
                return verification
            if stream.speech_seconds > PROGRESS_GROWTH_FACTOR * reported_seconds + PROGRESS_STEP_SECONDS:
                reported_seconds = round(stream.speech_seconds, 2)
                await _send_event(socket, {"event": "progress", "speech_seconds": reported_seconds})
    return await STREAM_POOL.run(stream.finalize)


async def _require_end_message(stream: VerificationStream, text: str) -> None:
    try:
        _parse_message(EndMessage, text, "message")
    except InvalidRequestError:
        metrics.count_verdict((await STREAM_POOL.run(stream.finalize, allow_accept=False)).decision)
        raise InvalidRequestError(
            'After the opening, the only text message is {"event": "end"}. Send audio as binary messages.'
        ) from None


def _parse_message[Message: BaseModel](schema: type[Message], text: str, location: str) -> Message:
    if len(text) > MAX_TEXT_LENGTH:
        raise InvalidRequestError(
            f"A text message is over {MAX_TEXT_LENGTH} characters. Send audio as binary messages."
        )
    try:
        return schema.model_validate_json(text)
    except ValidationError as error:
        raise problems.convert_validation_errors(error.errors(), location) from None


async def _send_event(socket: WebSocket, event: dict[str, Any]) -> None:
    with suppress(WebSocketDisconnect, RuntimeError):  # the next `receive` reports the disconnect
        await socket.send_json(event)
