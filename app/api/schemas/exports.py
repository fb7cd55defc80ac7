from app.api.schemas.common import ResponseSchema
from app.api.schemas.enrollments import Enrollment
from app.api.schemas.events import Event
from app.api.schemas.speakers import Speaker
from app.api.schemas.verifications import AuditedVerification


class SpeakerExport(ResponseSchema):
    """The content of speaker.json in an export."""

    speaker: Speaker
    enrollments: list[Enrollment]
    verifications: list[AuditedVerification]
    events: list[Event]
