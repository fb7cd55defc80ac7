"""Authentication and authorization of API keys, before any of the request body is read."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request
from fastapi.requests import HTTPConnection
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from app.api.batching import BatchQueue
from app.api.validation import reject_unknown_input
from app.errors import UnauthenticatedError
from app.services.api_keys import require_role
from app.storage.repositories.api_keys import ApiKey, Role

bearer = HTTPBearer(auto_error=False, scheme_name="key", description="An admin, support, enroller or client key.")


async def authenticate_key(connection: HTTPConnection, secret: str) -> ApiKey:
    queue: BatchQueue[str, ApiKey] = connection.state.authentication_queue
    return await queue.submit(secret)


@dataclass(frozen=True)
class RequireRole:
    """A dependency that returns the caller's key if its role includes one of `roles`, and rejects unknown input."""

    roles: tuple[Role, ...]

    async def __call__(
        self, request: Request, credentials: Annotated[HTTPAuthorizationCredentials | None, Depends(bearer)]
    ) -> ApiKey:
        if credentials is None:
            raise UnauthenticatedError("The request has no key. Send the header 'Authorization: Bearer KEY'.")
        key = await authenticate_key(request, credentials.credentials)
        require_role(key, *self.roles)
        await reject_unknown_input(request)
        return key


REQUIRE_ADMIN = Depends(RequireRole((Role.ADMIN,)))
REQUIRE_SUPPORT = Depends(RequireRole((Role.SUPPORT,)))
REQUIRE_ENROLLER = Depends(RequireRole((Role.ENROLLER,)))
REQUIRE_ENROLLER_OR_SUPPORT = Depends(RequireRole((Role.ENROLLER, Role.SUPPORT)))
REQUIRE_CLIENT = Depends(RequireRole((Role.CLIENT,)))

AdminKey = Annotated[ApiKey, REQUIRE_ADMIN]
SupportKey = Annotated[ApiKey, REQUIRE_SUPPORT]
EnrollerKey = Annotated[ApiKey, REQUIRE_ENROLLER]
