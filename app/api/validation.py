"""Reject input that a route does not declare. FastAPI would ignore it, so `DELETE ...?dry_run=true` would delete."""

from typing import get_origin

from fastapi import Request
from fastapi.dependencies.utils import get_flat_params
from fastapi.requests import HTTPConnection
from fastapi.routing import APIRoute, APIWebSocketRoute
from pydantic import TypeAdapter, ValidationError

from app.api import bodies, problems
from app.errors import InvalidRequestError

EMPTY_BODIES = b"", b"{}", b"null"  # what HTTP libraries send when given no fields


async def reject_unknown_input(request: Request) -> None:
    """Check the query, and the body of a route that declares none. Declared bodies are checked by their schemas."""
    reject_unknown_query(request)
    if "requestBody" not in (request.scope["route"].openapi_extra or {}):
        error = InvalidRequestError("body: This route takes no body. Send its options as query parameters.")
        if b"".join((await bodies.read_body(request, bodies.MAX_JSON_BYTES, error)).split()) not in EMPTY_BODIES:
            raise error


async def validate_public_request(request: Request) -> None:
    """Check only the query. Waiting for a body would let a caller without a key hold a queue slot."""
    reject_unknown_query(request)


def reject_unknown_query(connection: HTTPConnection) -> None:
    """Raise for an undeclared parameter, and for conflicting values of a parameter that is not a list."""
    if not (query := connection.query_params):
        return
    is_list = _get_query_parameters(connection.scope["route"])
    for name in query:
        if name not in is_list:
            expected = ", ".join(is_list) or "no query parameters"
            raise InvalidRequestError(f"query.{name[:40]}: Unknown parameter. This route takes {expected}.")
        if not is_list[name] and len(set(query.getlist(name))) > 1:
            raise InvalidRequestError(f"query.{name}: The parameter has several values. Send one.")


def validate_value[T](adapter: TypeAdapter[T], value: object, location: str) -> T:
    """Validate input that FastAPI does not parse. `location` names it in the error message."""
    try:
        return adapter.validate_python(value)
    except ValidationError as error:
        raise problems.convert_validation_errors(error.errors(), location) from None


def _get_query_parameters(route: APIRoute | APIWebSocketRoute) -> dict[str, bool]:
    """Map the name of each query parameter of `route` to whether it is a list."""
    return {
        field.alias: get_origin(field.field_info.annotation) is list
        for field in get_flat_params(route.dependant)
        if field.name not in route.param_convertors  # no route declares header or cookie parameters
    }
