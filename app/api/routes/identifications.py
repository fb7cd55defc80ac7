from typing import Annotated

from fastapi import APIRouter, Query, Request
from pydantic import TypeAdapter

from app import errors
from app.api.auth import REQUIRE_ADMIN
from app.api.dependencies import CurrentRuntime
from app.api.executors import IDENTIFICATION_POOL
from app.api.problems import COMMON_ERRORS, describe_errors
from app.api.schemas.fields import SpeakerId
from app.api.schemas.identifications import Identification, IdentificationQuery
from app.api.uploads import AUDIO_ERRORS, describe_audio_body, read_audio_upload
from app.api.validation import validate_value
from app.server import metrics
from app.services.identifications import identify_speaker
from app.storage.repositories.api_keys import ApiKey

MAX_SPEAKER_IDS = 10_000
SPEAKER_IDS_ADAPTER = TypeAdapter(list[SpeakerId])

router = APIRouter(prefix="/v1", tags=["Identification"], responses=describe_errors(*COMMON_ERRORS))


@router.post(
    "/identify",
    openapi_extra=describe_audio_body(
        max_files=1, speaker_id={**SPEAKER_IDS_ADAPTER.json_schema(), "minItems": 1, "maxItems": MAX_SPEAKER_IDS}
    ),
    responses=describe_errors(
        errors.SpeakerNotFoundError, errors.SpeakerNotEnrolledError, errors.UnsupportedRateError, *AUDIO_ERRORS
    ),
)
async def identify(
    request: Request,
    runtime: CurrentRuntime,
    key: Annotated[ApiKey, REQUIRE_ADMIN],
    query: Annotated[IdentificationQuery, Query()],
) -> Identification:
    """Search all speakers, or a list, for this voice. Only `accept` returns a `speaker_id`. Role: admin."""
    upload = await read_audio_upload(request, max_files=1, max_text_values={"speaker_id": MAX_SPEAKER_IDS})
    form_ids = validate_value(SPEAKER_IDS_ADAPTER, upload.text_fields.get("speaker_id", []), "form.speaker_id")
    speaker_ids = [*query.speaker_id, *form_ids] or None  # absent: an empty value has failed validation
    recording = query.to_recording(upload.files[0])
    result = await IDENTIFICATION_POOL.run(identify_speaker, runtime, key, recording, speaker_ids, query.reference)
    metrics.count_verdict(result.verification.decision)
    return Identification.from_result(result, query.limit)
