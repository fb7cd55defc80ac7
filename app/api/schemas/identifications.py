from typing import Self

from pydantic import Field

from app.api.schemas.common import AudioQuery, ResponseSchema
from app.api.schemas.fields import SpeakerId, Text
from app.api.schemas.verifications import VerificationWithEvidence
from app.engine.scoring.decision import Verdict
from app.services.identifications import IdentificationResult


class IdentificationQuery(AudioQuery):
    speaker_id: list[SpeakerId] = Field([], description="Search only these. Repeat it, here or in the form.")
    limit: int = Field(5, ge=1, le=20, description="The maximum number of candidates.")
    reference: Text | None = Field(None, description="Your call id, for the audit log.")


class Candidate(ResponseSchema):
    speaker_id: str = Field(examples=["john"])
    score: float = Field(examples=[7.3])


class Identification(VerificationWithEvidence):
    """The evidence is that of the best candidate."""

    candidates: list[Candidate] = Field(description="By descending score. A candidate is not a verdict.")
    searched: int = Field(description="The number of speakers searched.", examples=[37])

    @classmethod
    def from_result(cls, result: IdentificationResult, limit: int) -> Self:
        verification = result.verification
        return cls.from_verification(
            verification,
            speaker_id=verification.speaker_id if verification.decision.verdict is Verdict.ACCEPT else None,
            candidates=result.candidates[:limit],
            searched=result.gallery_size,
        )
