from typing import Annotated

from fastapi import APIRouter, Query, Request

from app import errors
from app.api.auth import REQUIRE_ADMIN, AdminKey
from app.api.dependencies import CurrentRuntime, Pagination
from app.api.executors import ENROLLMENT_POOL
from app.api.problems import COMMON_ERRORS, describe_errors
from app.api.schemas.common import Page
from app.api.schemas.fields import Text
from app.api.schemas.models import Model
from app.api.uploads import describe_model_body, read_model_upload
from app.services import models

router = APIRouter(
    prefix="/v1/models", tags=["Models"], dependencies=[REQUIRE_ADMIN], responses=describe_errors(*COMMON_ERRORS)
)


@router.get("")
def list_models(runtime: CurrentRuntime, page_request: Pagination) -> Page[Model]:
    """Oldest first. The active one shows the progress of the voiceprint rebuild. Role: admin."""
    return Page[Model].model_validate(models.list_models(runtime, page_request))


@router.post(
    "",
    status_code=201,
    openapi_extra=describe_model_body(),
    responses=describe_errors(
        *COMMON_ERRORS, errors.UploadTimeoutError, errors.ModelTooLargeError, errors.InvalidModelError
    ),
)
async def add_model(request: Request, runtime: CurrentRuntime, key: AdminKey) -> Model:
    """Validate and store a model file, without activating it. A duplicate is stored once. Role: admin."""
    content = await read_model_upload(request)
    return Model.model_validate(await ENROLLMENT_POOL.run(models.add_model, runtime, key.actor, content))


@router.post(
    "/{model_id}/activate",
    responses=describe_errors(
        errors.ModelNotFoundError,
        errors.UnsupportedRateError,
        errors.UncalibratedModelError,
        errors.NetworkUnavailableError,
    ),
)
def activate_model(
    runtime: CurrentRuntime,
    key: AdminKey,
    model_id: Text,
    allow_uncalibrated: Annotated[bool, Query(description="Allow a model without a false-accept rate.")] = False,
) -> Model:
    """Upgrade or roll back to this model. Voiceprints are rebuilt in the background. Role: admin."""
    return Model.model_validate(
        models.activate_model(runtime, key.actor, model_id, allow_uncalibrated=allow_uncalibrated)
    )


@router.delete(
    "/{model_id}", status_code=204, responses=describe_errors(errors.ModelNotFoundError, errors.ModelInUseError)
)
def delete_model(runtime: CurrentRuntime, key: AdminKey, model_id: Text) -> None:
    """Delete a model that is not active and verifies nobody, with its voiceprints. Role: admin."""
    models.delete_model(runtime, key.actor, model_id)
