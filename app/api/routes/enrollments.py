from typing import Annotated

from fastapi import APIRouter, Query, Request
from pydantic import TypeAdapter

from app import errors
from app.api.auth import REQUIRE_ADMIN, REQUIRE_ENROLLER, AdminKey, EnrollerKey
from app.api.dependencies import CurrentRuntime, Pagination, SpeakerPath
from app.api.executors import ENROLLMENT_POOL
from app.api.problems import COMMON_ERRORS, describe_errors
from app.api.schemas.common import Page
from app.api.schemas.enrollments import ConsentQuery, Enrollment, EnrollmentQuery, EnrollmentValidation
from app.api.schemas.fields import Text
from app.api.schemas.speakers import Speaker
from app.api.uploads import AUDIO_ERRORS, Upload, describe_audio_body, read_audio_upload
from app.api.validation import validate_value
from app.services import enrollments
from app.services.api_keys import require_role
from app.services.consent import Consent
from app.services.recording import Recording
from app.storage.repositories.api_keys import Role

MAX_RECORDINGS = 100
CONSENT_ADAPTER = TypeAdapter(Text)
REQUEST_BODY = describe_audio_body(max_files=MAX_RECORDINGS, consent_reference=CONSENT_ADAPTER.json_schema())
VALIDATION_ERRORS = (
    *COMMON_ERRORS,
    *AUDIO_ERRORS,
    errors.SpeakerOptedOutError,
    errors.SpeakerErasedError,
    errors.ConsentRequiredError,
    errors.NoSpeechError,
    errors.PoorAudioError,
    errors.AmbiguousChannelsError,
)

router = APIRouter(
    prefix="/v1/speakers/{speaker_id}/enrollments", tags=["Enrollments"], responses=describe_errors(*COMMON_ERRORS)
)


@router.post(
    "",
    status_code=201,
    openapi_extra=REQUEST_BODY,
    responses=describe_errors(*VALIDATION_ERRORS, errors.VoiceMismatchError, errors.SpeakerLockedError),
)
async def enroll(
    request: Request,
    runtime: CurrentRuntime,
    key: EnrollerKey,
    speaker_id: SpeakerPath,
    query: Annotated[EnrollmentQuery, Query()],
) -> Speaker:
    """Add recordings atomically, and create the speaker on first use. A duplicate counts once. Role: enroller."""
    if query.force:
        require_role(key, Role.ADMIN, action="?force=true")
    recordings, consent_reference = await _read_recordings(request, query)
    speaker = await ENROLLMENT_POOL.run(
        enrollments.enroll_speaker,
        runtime,
        key.actor,
        speaker_id,
        recordings,
        consent_reference=consent_reference,
        refuse_erased=query.refuse_erased,
        replace=query.replace,
        force=query.force,
    )
    return Speaker.model_validate(speaker)


@router.post(
    "/validate",
    dependencies=[REQUIRE_ENROLLER],
    openapi_extra=REQUEST_BODY,
    responses=describe_errors(*VALIDATION_ERRORS),
)
async def validate_enrollment(
    request: Request, runtime: CurrentRuntime, speaker_id: SpeakerPath, query: Annotated[ConsentQuery, Query()]
) -> EnrollmentValidation:
    """Check the id and the recordings as an enrollment does, but compare no voice and store nothing. Role: enroller."""
    recordings, consent_reference = await _read_recordings(request, query)
    consent = Consent(consent_reference, query.refuse_erased)
    seconds = await ENROLLMENT_POOL.run(enrollments.validate_enrollment, runtime, speaker_id, recordings, consent)
    return EnrollmentValidation(speech_seconds=seconds)


async def _read_recordings(request: Request, query: ConsentQuery) -> tuple[list[Recording], str | None]:
    """Also return the consent reference, from the query or the form."""
    upload = await read_audio_upload(request, max_files=MAX_RECORDINGS, max_text_values={"consent_reference": 1})
    return [query.to_recording(file) for file in upload.files], query.consent_reference or _get_form_consent(upload)


def _get_form_consent(upload: Upload) -> str | None:
    [text] = upload.text_fields.get("consent_reference", [""])  # HTML forms also send their empty inputs
    return validate_value(CONSENT_ADAPTER, text, "body.consent_reference") if text else None


@router.get("", dependencies=[REQUIRE_ADMIN], responses=describe_errors(errors.SpeakerNotFoundError))
def list_enrollments(runtime: CurrentRuntime, speaker_id: SpeakerPath, page_request: Pagination) -> Page[Enrollment]:
    """Oldest first, each with its quality. Role: admin."""
    return Page[Enrollment].model_validate(enrollments.list_enrollments(runtime, speaker_id, page_request))


@router.delete(
    "/{enrollment_id}",
    status_code=204,
    responses=describe_errors(errors.SpeakerNotFoundError, errors.EnrollmentNotFoundError),
)
def delete_enrollment(runtime: CurrentRuntime, key: AdminKey, speaker_id: SpeakerPath, enrollment_id: Text) -> None:
    """Delete one recording and rebuild the voiceprint from the rest. Role: admin."""
    enrollments.delete_enrollment(runtime, key.actor, speaker_id, enrollment_id)
