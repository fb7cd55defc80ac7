from fastapi import APIRouter, Request
from fastapi.concurrency import run_in_threadpool

from app.api.auth import REQUIRE_ADMIN, AdminKey
from app.api.bodies import describe_json_body, read_json
from app.api.dependencies import CurrentRuntime, Pagination
from app.api.problems import COMMON_ERRORS, describe_errors
from app.api.schemas.api_keys import Key, KeyRequest, NewKey
from app.api.schemas.common import Page
from app.api.schemas.fields import Text
from app.errors import KeyNotFoundError, UnsupportedRateError, UploadTimeoutError
from app.services import api_keys

router = APIRouter(
    prefix="/v1/keys", tags=["Keys"], dependencies=[REQUIRE_ADMIN], responses=describe_errors(*COMMON_ERRORS)
)


@router.post(
    "",
    status_code=201,
    responses=describe_errors(UploadTimeoutError, UnsupportedRateError),
    openapi_extra=describe_json_body(KeyRequest),
)
async def create_key(request: Request, runtime: CurrentRuntime, caller: AdminKey) -> NewKey:
    """Create a key. Only this response contains its secret. Role: admin."""
    body = await read_json(request, KeyRequest)
    key, secret = await run_in_threadpool(api_keys.create_key, runtime, caller.actor, **dict(body))
    return NewKey(**vars(key), key=secret)


@router.get("")
def list_keys(runtime: CurrentRuntime, page_request: Pagination) -> Page[Key]:
    """Oldest first. Role: admin."""
    return Page[Key].model_validate(api_keys.list_keys(runtime, page_request))


@router.delete("/{key_id}", status_code=204, responses=describe_errors(KeyNotFoundError))
def revoke_key(runtime: CurrentRuntime, caller: AdminKey, key_id: Text) -> None:
    """The key stops working immediately. Role: admin."""
    api_keys.revoke_key(runtime, caller.actor, key_id)
