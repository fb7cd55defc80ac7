from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from app import errors
from app.api.auth import REQUIRE_CLIENT, SupportKey
from app.api.batching import BatchQueue
from app.api.dependencies import CurrentRuntime, Pagination, SpeakerPath
from app.api.executors import COMMIT_POOL
from app.api.problems import COMMON_ERRORS, describe_errors
from app.api.schemas.common import Page
from app.api.schemas.fields import SpeakerId, Text, Time
from app.api.schemas.verifications import (
    AuditedVerification,
    AuditEntry,
    TracedVerification,
    Verification,
    VerificationQuery,
    VerificationWithEvidence,
    serialize_audit_entry,
    serialize_verification,
)
from app.api.uploads import AUDIO_ERRORS, describe_audio_body, read_audio_upload
from app.engine.scoring.decision import Verdict
from app.server import metrics
from app.services import verifications
from app.services.api_keys import require_role
from app.services.verification_commits import PendingVerification, commit_verification
from app.services.verifications import VerificationRequest, VerificationResult
from app.storage.repositories.api_keys import ApiKey, Role
from app.storage.repositories.verifications import VerificationFilter

router = APIRouter(prefix="/v1", tags=["Verifications"], responses=describe_errors(*COMMON_ERRORS))


@router.post(
    "/speakers/{speaker_id}/verify",
    response_model=TracedVerification | VerificationWithEvidence | Verification,
    openapi_extra=describe_audio_body(max_files=1),
    responses=describe_errors(
        errors.SpeakerNotFoundError,
        errors.SpeakerNotEnrolledError,
        errors.SpeakerOptedOutError,
        errors.UnsupportedRateError,
        errors.SpeakerLockedError,
        *AUDIO_ERRORS,
    ),
)
async def verify(
    request: Request,
    key: Annotated[ApiKey, REQUIRE_CLIENT],
    speaker_id: SpeakerPath,
    query: Annotated[VerificationQuery, Query()],
) -> Response:
    """Verify a recording against the speaker. The status is 200 for every verdict. Role: client."""
    if query.timeline:
        require_role(key, Role.ADMIN, action="?timeline=true")
    recording = query.to_recording((await read_audio_upload(request, max_files=1)).files[0])
    queue: BatchQueue[VerificationRequest, VerificationResult] = request.state.verification_queue
    verification, timeline = await queue.submit(  # runs `verifications.verify_batch` on a thread
        VerificationRequest(key, speaker_id, recording, query.reference, query.timeline)
    )
    if isinstance(verification, PendingVerification):  # it waits for its row lock outside the batch
        verification = await COMMIT_POOL.run(commit_verification, request.state.runtime, verification)
    metrics.count_verdict(verification.decision)
    body = (
        TracedVerification.from_verification(verification, timeline=timeline)
        if query.timeline
        else serialize_verification(verification, key)
    )
    return Response(body.model_dump_json(), media_type="application/json")  # skips FastAPI's second validation


@router.get("/verifications")
def list_verifications(
    runtime: CurrentRuntime,
    key: SupportKey,
    page_request: Pagination,
    speaker_id: SpeakerId | None = None,
    verdict: Verdict | None = None,
    since: Annotated[Time | None, Query(description="From this time on, with its offset.")] = None,
    until: Annotated[Time | None, Query(description="Before this time, with its offset.")] = None,
) -> Page[AuditedVerification] | Page[AuditEntry]:
    """The audit log, newest first. Only admins get the evidence. Role: support."""
    filters = VerificationFilter(speaker_id, verdict, since, until)
    page = verifications.list_verifications(runtime, filters, page_request)
    items = [serialize_audit_entry(verification, key) for verification in page.items]
    page_schema = Page[AuditedVerification] if key.evidence else Page[AuditEntry]
    return page_schema.model_validate({"items": items, "next_cursor": page.next_cursor})


@router.get(
    "/verifications/{verification_id}",
    responses=describe_errors(errors.VerificationNotFoundError),
)
def read_verification(
    runtime: CurrentRuntime, key: SupportKey, verification_id: Text
) -> AuditedVerification | AuditEntry:
    """One entry of the audit log. Only admins get the evidence. Role: support."""
    return serialize_audit_entry(verifications.get_verification(runtime, verification_id), key)
