from fastapi import APIRouter, Response

from app.api.auth import AdminKey, EnrollerKey
from app.api.dependencies import CurrentRuntime, SpeakerPath
from app.api.problems import COMMON_ERRORS, describe_errors
from app.services import opt_outs

RECEIPT_HEADERS = {
    "Opt-Out-Receipt": {"description": "Keep it for `voxseal restore`.", "schema": {"type": "string"}},
    "Erasure-Receipt": {"description": "Present if a speaker was erased.", "schema": {"type": "string"}},
}

router = APIRouter(
    prefix="/v1/speakers/{speaker_id}/opt-out", tags=["Privacy"], responses=describe_errors(*COMMON_ERRORS)
)


@router.put("", status_code=204, responses={204: {"headers": RECEIPT_HEADERS}})
def opt_out_speaker(runtime: CurrentRuntime, key: EnrollerKey, speaker_id: SpeakerPath, response: Response) -> None:
    """Erase the speaker if there is one, and refuse the id from now on. Role: enroller."""
    receipts = opt_outs.opt_out_speaker(runtime, key.actor, speaker_id)
    response.headers["Opt-Out-Receipt"] = receipts.opt_out
    if receipts.erasure:
        response.headers["Erasure-Receipt"] = receipts.erasure


@router.delete("", status_code=204)
def lift_opt_out(runtime: CurrentRuntime, key: AdminKey, speaker_id: SpeakerPath) -> None:
    """Allow the id again. Role: admin."""
    opt_outs.lift_opt_out(runtime, key.actor, speaker_id)
