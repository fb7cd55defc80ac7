import io
from zipfile import ZipFile

from fastapi import APIRouter, Response

from app.api.auth import AdminKey
from app.api.dependencies import CurrentRuntime, SpeakerPath
from app.api.executors import ENROLLMENT_POOL
from app.api.problems import COMMON_ERRORS, describe_errors
from app.api.schemas.enrollments import Enrollment
from app.api.schemas.events import Event
from app.api.schemas.exports import SpeakerExport
from app.api.schemas.speakers import Speaker
from app.api.schemas.verifications import AuditedVerification
from app.errors import SpeakerNotFoundError
from app.services import exports

ZIP_MEDIA_TYPE = "application/zip"

router = APIRouter(prefix="/v1", tags=["Privacy"], responses=describe_errors(*COMMON_ERRORS))


@router.get(
    "/speakers/{speaker_id}/export",
    response_class=Response,
    responses={
        200: {"content": {ZIP_MEDIA_TYPE: {"schema": {"type": "string", "format": "binary"}}}},
        **describe_errors(SpeakerNotFoundError),
    },
)
async def export_speaker(runtime: CurrentRuntime, key: AdminKey, speaker_id: SpeakerPath) -> Response:
    """A ZIP file of the speaker's record, audit entries, events, recordings and voiceprints, decrypted. Role: admin."""
    archive = await ENROLLMENT_POOL.run(lambda: _build_archive(exports.export_speaker(runtime, key.actor, speaker_id)))
    headers = {"Content-Disposition": 'attachment; filename="speaker.zip"', "Cache-Control": "no-store"}
    return Response(archive, headers=headers, media_type=ZIP_MEDIA_TYPE)


def _build_archive(data: exports.SpeakerData) -> bytes:
    record = SpeakerExport(
        speaker=Speaker.model_validate(data.speaker),
        enrollments=[Enrollment.model_validate(enrollment) for enrollment in data.enrollments],
        verifications=[AuditedVerification.from_verification(verification) for verification in data.verifications],
        events=[Event.model_validate(event) for event in data.events],
    )
    file = io.BytesIO()
    with ZipFile(file, "w") as archive:
        archive.writestr("speaker.json", record.model_dump_json(indent=2))
        for enrollment_id, audio in data.audio.items():
            archive.writestr(f"audio/{enrollment_id}.flac", audio)
        for model_id, voiceprint in data.voiceprints.items():
            archive.writestr(f"voiceprints/{model_id}.safetensors", voiceprint)
    return file.getvalue()
