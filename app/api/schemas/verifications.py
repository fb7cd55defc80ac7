from datetime import datetime
from typing import Self

from pydantic import Field

from app.api.schemas.common import AudioQuery, Quality, ResponseSchema
from app.api.schemas.fields import Id, ModelId, Seconds, Text
from app.engine.scoring.decision import Reason, Stage, Verdict
from app.storage.repositories import verifications
from app.storage.repositories.api_keys import ApiKey


class VerificationQuery(AudioQuery):
    reference: Text | None = Field(
        None, description="Your login or call id, for the audit log. With it, a retry in 60 s gets the same response."
    )
    timeline: bool = Field(False, description="Add each frame's level and vote. Admin only.")


class Thresholds(ResponseSchema):
    accept: float = Field(examples=[4.9])
    reject: float = Field(examples=[-2.6])


class Frames(ResponseSchema):
    """The votes of the speech frames, for and against the claimed identity."""

    accepted: int = Field(examples=[301])
    rejected: int = Field(examples=[96])
    sum: int = Field(examples=[205])


class Verification(ResponseSchema):
    """The fields that every key receives."""

    id: Id
    speaker_id: str | None = Field(description="Null after erasure, and if a search has no match.", examples=["john"])
    verdict: Verdict
    reason: Reason
    detail: str | None = Field(description="What the person can do about an undecided verdict.")
    stage: Stage | None = Field(description="Which stage decided. Null if the audio could not be scored.")
    attempts_remaining: int | None = Field(
        description="The number of rejects until the speaker is locked. Null if lockout is off.", examples=[5]
    )
    reference: str | None = Field(examples=["login-7731"])
    speech_seconds: Seconds = Field(examples=[3.97])
    quality: Quality
    model: ModelId
    created_at: datetime

    @classmethod
    def from_verification(cls, verification: verifications.Verification, **extra_fields: object) -> Self:
        """Copy only the fields that `cls` declares, which withholds the others."""
        decision = verification.decision
        renamed_fields = {
            "model": verification.model_id,
            "frames": decision.votes,
            "mean_log_likelihood_ratio": decision.mean_ratio,
        }
        return cls.model_validate({**vars(verification), **vars(decision), **renamed_fields, **extra_fields})


class VerificationWithEvidence(Verification):
    """The fields that admin keys and keys with `evidence` receive."""

    score: float | None = Field(description="Null if the audio could not be scored.", examples=[7.3])
    thresholds: Thresholds
    frames: Frames | None
    mean_log_likelihood_ratio: float | None = Field(examples=[0.41])


class Timeline(ResponseSchema):
    """One entry for each frame of the probe."""

    frame_seconds: float = Field(examples=[0.016])
    peaks: list[float] = Field(description="The peak amplitude, with full scale at 1.")
    speech: list[bool]
    votes: list[int] = Field(description="1 for the claimed identity, -1 against it, 0 for no vote.")


class TracedVerification(VerificationWithEvidence):
    """The response to `?timeline=true`."""

    timeline: Timeline | None = Field(description="Null for a retry while the speaker is locked.")


class AuditEntry(Verification):
    """An entry of the audit log, as a support key receives it."""

    kind: verifications.Kind
    key_id: Id
    key_name: str = Field(examples=["login-page"])


class AuditedVerification(AuditEntry, VerificationWithEvidence):
    """An entry of the audit log."""


def serialize_audit_entry(verification: verifications.Verification, key: ApiKey) -> AuditEntry:
    """Include the evidence only if `key` may see it."""
    return (AuditedVerification if key.evidence else AuditEntry).from_verification(verification)


def serialize_verification(verification: verifications.Verification, key: ApiKey) -> Verification:
    """Include the evidence only if `key` may see it."""
    return (VerificationWithEvidence if key.evidence else Verification).from_verification(verification)
