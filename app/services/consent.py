"""Whether an id may be enrolled: its opt-out, an earlier erasure, and the consent reference."""

from dataclasses import dataclass

from sqlalchemy import Connection

from app.errors import ConsentRequiredError, SpeakerErasedError
from app.services.opt_outs import require_not_opted_out
from app.services.receipts import compute_id_digest
from app.services.runtime import Runtime
from app.storage.repositories import enrollments, erasures, opt_outs, speakers
from app.storage.repositories.speakers import SpeakerRecord


@dataclass(frozen=True)
class Consent:
    """What an enrollment request states."""

    reference: str | None = None
    refuse_erased: bool = False  # for a bulk enrollment, whose source may predate the erasure


def require_consent(runtime: Runtime, connection: Connection, speaker_id: str, consent: Consent) -> None:
    require_not_opted_out(runtime, connection, speaker_id)
    if (
        consent.refuse_erased
        and erasures.has_erased_id(connection, compute_id_digest(runtime.hmac_key, speaker_id))
        and not enrollments.get_snapshot(connection, speaker_id).enrollment_ids
    ):
        raise SpeakerErasedError("A speaker with this id was erased. To enroll them again, omit ?refuse_erased.")
    if runtime.settings.require_consent and not (
        consent.reference is None and speakers.has_consent(connection, speaker_id)
    ):
        require_reference(runtime, consent.reference)


def require_reference(runtime: Runtime, reference: str | None) -> None:
    if runtime.settings.require_consent and not (reference and reference.strip()):
        raise ConsentRequiredError(
            "VOXSEAL_REQUIRE_CONSENT is on, so the speaker needs a consent_reference. Give where it is on record."
        )


def lock_consenting_speaker(
    runtime: Runtime, connection: Connection, speaker_id: str, consent: Consent
) -> SpeakerRecord:
    """Lock or create the speaker's row for an enrollment, checking again under the locks."""
    digest = compute_id_digest(runtime.hmac_key, speaker_id)
    opt_outs.lock_digest(connection, digest)
    speaker = speakers.lock_or_create_row(connection, speaker_id)
    require_consent(runtime, connection, speaker_id, consent)
    erasures.delete_erased_id(connection, digest)
    return speaker
