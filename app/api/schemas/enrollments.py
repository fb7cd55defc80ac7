from datetime import datetime

from pydantic import Field

from app.api.schemas.common import AudioQuery, Quality, ResponseSchema
from app.api.schemas.fields import Id, Seconds, Text


class ConsentQuery(AudioQuery):
    consent_reference: Text | None = Field(
        None, description="Where the person's consent is on record. May also be a form field."
    )
    refuse_erased: bool = Field(False, description="Refuse an id that was erased and not enrolled since. For imports.")


class EnrollmentQuery(ConsentQuery):
    replace: bool = Field(False, description="Delete the earlier enrollments, if these succeed.")
    force: bool = Field(False, description="Skip the check that this is the same voice. Admin only.")


class Enrollment(ResponseSchema):
    id: Id
    speech_seconds: Seconds = Field(examples=[21.4])
    quality: Quality
    audio_kept: bool
    created_at: datetime


class EnrollmentValidation(ResponseSchema):
    speech_seconds: Seconds = Field(description="In the recordings of this request.", examples=[21.4])
