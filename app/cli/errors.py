"""Errors of the API client. `code` is the service's error code if the response contained one."""

from app.errors import VoxsealError


class ApiError(VoxsealError):
    def __init__(self, code: str, detail: str) -> None:
        super().__init__(detail)
        self.code = code  # type: ignore[misc]  # set per instance, from the response


class RequestError(ApiError):
    """The error is specific to one request; another speaker or recording may succeed."""


class ServiceError(ApiError):
    """The error affects all requests: the service is unreachable, overloaded or rejects the API key."""
