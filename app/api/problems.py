"""Errors as RFC 9457 problem details. Only this module maps errors to HTTP status codes."""

import logging
from collections.abc import Iterable, Mapping
from http import HTTPStatus
from itertools import islice
from typing import Any, Self

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.types import Receive, Scope, Send

from app import errors

MEDIA_TYPE = "application/problem+json"

STATUS_CODES: dict[type[Exception], int] = {
    errors.UnauthenticatedError: 401,
    errors.ForbiddenError: 403,
    errors.SpeakerNotFoundError: 404,
    errors.EnrollmentNotFoundError: 404,
    errors.VerificationNotFoundError: 404,
    errors.KeyNotFoundError: 404,
    errors.ModelNotFoundError: 404,
    errors.UploadTimeoutError: 408,
    errors.UnsupportedRateError: 409,
    errors.UncalibratedModelError: 409,
    errors.NetworkUnavailableError: 409,
    errors.SpeakerNotEnrolledError: 409,
    errors.SpeakerOptedOutError: 409,
    errors.SpeakerErasedError: 409,
    errors.ModelInUseError: 409,
    errors.VoiceMismatchError: 409,
    errors.AudioTooLargeError: 413,
    errors.AudioTooLongError: 413,
    errors.ModelTooLargeError: 413,
    errors.AudioUndecodableError: 415,
    errors.InvalidRequestError: 422,
    errors.ConsentRequiredError: 422,
    errors.NoSpeechError: 422,
    errors.PoorAudioError: 422,
    errors.AmbiguousChannelsError: 422,
    errors.InvalidModelError: 422,
    errors.SpeakerLockedError: 429,
    errors.OverloadedError: 503,
    errors.ModelUnavailableError: 503,
    errors.StorageUnavailableError: 503,
    errors.LockTimeoutError: 503,
    errors.DatabasePrivilegeError: 503,
    errors.EncryptionKeyError: 503,
}
COMMON_ERRORS = (  # of every route that needs a key
    errors.UnauthenticatedError,
    errors.ForbiddenError,
    errors.InvalidRequestError,
    errors.OverloadedError,
    errors.StorageUnavailableError,
    errors.EncryptionKeyError,
    errors.ModelUnavailableError,
)
HEADERS_BY_STATUS = {401: {"WWW-Authenticate": "Bearer"}, 408: {"Connection": "close"}}
RETRY_AFTER_SECONDS = 5

logger = logging.getLogger(__name__)


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    code: str = Field(description="Stable: branch on this.")
    detail: str = Field(description="The cause and the remedy, for people.")

    @classmethod
    def from_status(cls, status: int, code: str, detail: str) -> Self:
        return cls(title=HTTPStatus(status).phrase, status=status, code=code, detail=detail)

    @classmethod
    def from_error(cls, error: errors.VoxsealError) -> Self:
        return cls.from_status(STATUS_CODES[type(error)], error.code, str(error))


INTERNAL_ERROR = Problem.from_status(
    500, "internal_error", "The service failed. Its log has the cause, under the X-Request-ID of this response."
)


class ProblemResponse(Response):
    def __init__(self, problem: Problem, headers: Mapping[str, str] | None = None) -> None:
        headers = headers or HEADERS_BY_STATUS.get(problem.status)
        super().__init__(problem.model_dump_json(), problem.status, headers, MEDIA_TYPE)
        self.code = problem.code

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["state"]["problem_code"] = self.code  # for the access log and the metrics
        await super().__call__(scope, receive, send)


def build_error_response(error: errors.VoxsealError) -> Response:
    retry_after = get_retry_after(error)
    return ProblemResponse(Problem.from_error(error), {"Retry-After": str(retry_after)} if retry_after else None)


def get_retry_after(error: Exception) -> int | None:
    if isinstance(error, errors.SpeakerLockedError):
        return error.retry_after_seconds
    return RETRY_AFTER_SECONDS if STATUS_CODES.get(type(error)) == 503 else None


def convert_validation_errors(causes: Iterable[Mapping[str, Any]], *location: str) -> errors.InvalidRequestError:
    """Describe pydantic's first errors, without the input, which may be large or private."""
    sentences = (
        f"{'.'.join(map(str, (*location, *cause['loc'])))}: {cause['msg'].removeprefix('Value error, ')}."
        for cause in islice(causes, 5)
    )
    return errors.InvalidRequestError(" ".join(sentences))


def install_problem_handlers(app: FastAPI) -> None:
    """Register the exception handlers, and the OpenAPI schema that `describe_errors` references."""

    def get_openapi() -> dict[str, Any]:
        schema = generate_openapi()
        schema["components"]["schemas"].setdefault("Problem", Problem.model_json_schema())
        return schema

    generate_openapi = app.openapi
    app.openapi = get_openapi  # type: ignore[method-assign]

    async def handle_voxseal_error(_: Request, error: errors.VoxsealError) -> Response:
        if isinstance(error, errors.EncryptionKeyError):  # only the operator can fix it
            logger.error("%s", error)
        return build_error_response(error)

    for error_type in STATUS_CODES:
        app.exception_handler(error_type)(handle_voxseal_error)

    @app.exception_handler(RequestValidationError)
    async def handle_validation_error(_: Request, error: RequestValidationError) -> Response:
        return build_error_response(convert_validation_errors(error.errors()))

    @app.exception_handler(404)
    async def handle_not_found(_: Request, __: Exception) -> Response:
        return ProblemResponse(Problem.from_status(404, "not_found", "No route has this path. /docs lists them."))

    @app.exception_handler(405)
    async def handle_method_not_allowed(request: Request, _: Exception) -> Response:
        # The router's Allow header has the methods of only one of a path's routes.
        methods = app.openapi()["paths"].get(getattr(request.scope.get("route"), "path", None), ["get"])
        allowed = ", ".join(methods).upper()
        problem = Problem.from_status(405, "method_not_allowed", f"Use {allowed} on this path.")
        return ProblemResponse(problem, {"Allow": allowed})


def describe_errors(*error_types: type[errors.VoxsealError]) -> dict[int | str, dict[str, Any]]:
    """Return OpenAPI `responses`. For each status code, a route's entry replaces that of its router."""

    def describe_status(status: int) -> dict[str, Any]:
        codes = [error_type.code for error_type in error_types if STATUS_CODES[error_type] == status]
        example = Problem.from_status(status, codes[0], "Cause and remedy.")
        content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}, "example": example.model_dump()}}
        return {"description": ", ".join(f"`{code}`" for code in codes), "content": content}

    statuses = sorted({STATUS_CODES[error_type] for error_type in error_types})
    return {status: describe_status(status) for status in statuses}
