from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from app.api.auth import REQUIRE_ENROLLER_OR_SUPPORT, REQUIRE_SUPPORT, EnrollerKey, SupportKey
from app.api.bodies import describe_json_body, read_json
from app.api.dependencies import CurrentRuntime, Pagination, SpeakerPath
from app.api.problems import COMMON_ERRORS, describe_errors
from app.api.schemas.common import Page
from app.api.schemas.speakers import Speaker, SpeakerChanges
from app.errors import ConsentRequiredError, SpeakerNotFoundError, UploadTimeoutError
from app.services import erasures, speakers

NOT_FOUND_RESPONSE = describe_errors(SpeakerNotFoundError)
RECEIPT_HEADER = {"description": "Keep it: it erases the speaker again after a restore.", "schema": {"type": "string"}}

router = APIRouter(prefix="/v1/speakers", tags=["Speakers"], responses=describe_errors(*COMMON_ERRORS))


@router.get("", dependencies=[REQUIRE_SUPPORT])
def list_speakers(
    runtime: CurrentRuntime,
    page_request: Pagination,
    left_behind: Annotated[bool, Query(description="Only those who can't move to the active model.")] = False,
) -> Page[Speaker]:
    """Oldest first. Role: support."""
    return Page[Speaker].model_validate(speakers.list_speakers(runtime, page_request, left_behind=left_behind))


@router.get("/{speaker_id}", dependencies=[REQUIRE_ENROLLER_OR_SUPPORT], responses=NOT_FOUND_RESPONSE)
def read_speaker(runtime: CurrentRuntime, speaker_id: SpeakerPath) -> Speaker:
    """The speaker's enrollment status, lockout, consent reference and metadata. Role: enroller or support."""
    return Speaker.model_validate(speakers.get_speaker(runtime, speaker_id))


@router.patch(
    "/{speaker_id}",
    responses=describe_errors(*COMMON_ERRORS, SpeakerNotFoundError, UploadTimeoutError, ConsentRequiredError),
    openapi_extra=describe_json_body(SpeakerChanges),
)
async def update_speaker(
    request: Request, runtime: CurrentRuntime, key: EnrollerKey, speaker_id: SpeakerPath
) -> Speaker:
    """Set the consent reference, the metadata or both. Role: enroller."""
    changes = (await read_json(request, SpeakerChanges)).model_dump(exclude_unset=True)
    speaker = await run_in_threadpool(speakers.update_speaker, runtime, key.actor, speaker_id, changes)
    return Speaker.model_validate(speaker)


@router.delete(
    "/{speaker_id}",
    status_code=204,
    responses={204: {"headers": {"Erasure-Receipt": RECEIPT_HEADER}}, **NOT_FOUND_RESPONSE},
)
def erase_speaker(runtime: CurrentRuntime, key: EnrollerKey, speaker_id: SpeakerPath, response: Response) -> None:
    """Delete the voiceprint, the recordings and the id. Audit entries stay, without id or reference. Role: enroller."""
    response.headers["Erasure-Receipt"] = erasures.erase_speaker(runtime, key.actor, speaker_id)


@router.post("/{speaker_id}/unlock", responses=NOT_FOUND_RESPONSE)
def unlock_speaker(runtime: CurrentRuntime, key: SupportKey, speaker_id: SpeakerPath) -> Speaker:
    """End a lockout, and clear the speaker's failures. Role: support."""
    return Speaker.model_validate(speakers.unlock_speaker(runtime, key.actor, speaker_id))
