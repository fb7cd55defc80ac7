from fastapi import APIRouter, Depends, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from app.api.auth import REQUIRE_ADMIN
from app.api.dependencies import CurrentRuntime
from app.api.problems import COMMON_ERRORS, describe_errors
from app.api.schemas.health import Health
from app.api.validation import validate_public_request
from app.errors import EncryptionKeyError, InvalidRequestError, OverloadedError, StorageUnavailableError
from app.server import metrics
from app.services.startup import require_ready

router = APIRouter(tags=["Health"])


@router.get("/healthz", dependencies=[Depends(validate_public_request)], responses=describe_errors(InvalidRequestError))
async def check_health() -> Health:
    """The process responds. Needs no key."""
    return Health()


@router.get(
    "/readyz",
    dependencies=[Depends(validate_public_request)],
    responses=describe_errors(InvalidRequestError, OverloadedError, StorageUnavailableError, EncryptionKeyError),
)
def check_readiness(runtime: CurrentRuntime) -> Health:
    """The database responds, and its active model and its encryption key are loaded. Needs no key."""
    require_ready(runtime)
    return Health()


@router.get(
    "/metrics",
    dependencies=[REQUIRE_ADMIN],
    response_class=PlainTextResponse,
    responses=describe_errors(*COMMON_ERRORS),
)
def read_metrics() -> Response:
    """For Prometheus: the sums over all workers of this server. Role: admin."""
    return Response(generate_latest(metrics.get_registry()), media_type=CONTENT_TYPE_PLAIN_0_0_4)
