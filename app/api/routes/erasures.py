from fastapi import APIRouter

from app.api.auth import REQUIRE_ADMIN
from app.api.dependencies import CurrentRuntime, Pagination
from app.api.problems import COMMON_ERRORS, describe_errors
from app.api.schemas.common import Page
from app.api.schemas.erasures import Erasure
from app.services import erasures

router = APIRouter(
    prefix="/v1/erasures", tags=["Privacy"], dependencies=[REQUIRE_ADMIN], responses=describe_errors(*COMMON_ERRORS)
)


@router.get("")
def list_erasures(runtime: CurrentRuntime, page_request: Pagination) -> Page[Erasure]:
    """The receipts for `voxseal restore`, oldest first. Role: admin."""
    return Page[Erasure].model_validate(erasures.list_erasures(runtime, page_request))
