"""Add and delete a speaker's enrollments, and keep the voiceprint adapted from the sum of their statistics.

The voice check and the MAP adaptation run outside the write transaction. If the speaker's snapshot has changed when
it begins, nothing is written and the computation is retried (optimistic concurrency control).

A speaker keeps their model until a rebuild, or until all enrollments are replaced.
"""

from collections.abc import Iterator, Sequence, Set
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import reduce
from operator import add

from sqlalchemy import Connection

from app.audio.compression import compress
from app.audio.limits import DecoderUsage
from app.engine.arrays import FloatArray
from app.engine.enrollment import SpeakerStatistics, estimate_voiceprint, extract_statistics
from app.engine.frontend.fingerprint import Fingerprint, compute_fingerprint, is_duplicate
from app.engine.frontend.waveform import Waveform
from app.engine.identification import compute_search_vector
from app.engine.scoring.decision import Reason
from app.engine.verification import has_other_speaker
from app.errors import (
    EnrollmentNotFoundError,
    SpeakerNotFoundError,
    VoiceMismatchError,
    VoxsealError,
)
from app.services.consent import Consent, lock_consenting_speaker, require_consent
from app.services.model_cache import LoadedModel
from app.services.recording import Recording
from app.services.runtime import Runtime
from app.storage.columns import generate_id
from app.storage.encryption import compute_hmac
from app.storage.pagination import Page, PageRequest
from app.storage.repositories import encryption_keys, enrollments, events, fingerprints, models, speakers, voiceprints
from app.storage.repositories.enrollments import Enrollment, EnrollmentSnapshot, EnrollmentStatistics
from app.storage.repositories.events import Actor, EventType
from app.storage.repositories.speakers import Speaker, SpeakerRecord


@dataclass(frozen=True)
class _NewEnrollment:
    error_prefix: str
    samples: FloatArray
    digest: bytes
    audio: bytes | None
    fingerprint: Fingerprint
    id: str = field(default_factory=generate_id)
    _statistics_by_model: dict[str, SpeakerStatistics] = field(default_factory=dict)

    @property
    def speech_seconds(self) -> float:
        return next(iter(self._statistics_by_model.values())).speech_seconds

    def get_statistics(self, loaded: LoadedModel) -> EnrollmentStatistics:
        if loaded.id not in self._statistics_by_model:
            with _prefix_errors(self.error_prefix):
                self._statistics_by_model[loaded.id] = extract_statistics(loaded.model, self.samples)
        return EnrollmentStatistics(self.digest, self._statistics_by_model[loaded.id], self.id)


@dataclass(frozen=True)
class _Change:
    actor: Actor
    snapshot: EnrollmentSnapshot
    kept: Sequence[EnrollmentStatistics]
    added: Sequence[_NewEnrollment] = ()
    consent: Consent | None = None  # None for a deletion, which needs none
    is_forced: bool = False
    is_attempt: bool = False  # it is compared with the enrolled voice, so lockout applies as to a verification


class _StaleSnapshotError(Exception):
    """The speaker's enrollments or model changed after a `_Change` was computed."""


def enroll_speaker(
    runtime: Runtime,
    actor: Actor,
    speaker_id: str,
    recordings: Sequence[Recording],
    *,
    consent_reference: str | None = None,
    refuse_erased: bool = False,
    replace: bool = False,
    force: bool = False,
) -> Speaker:
    """Store all `recordings` or none. One that is already enrolled counts once."""
    consent = Consent(consent_reference, refuse_erased)
    new_enrollments = _analyze_recordings(runtime, speaker_id, recordings, consent)
    while True:
        with suppress(_StaleSnapshotError):
            snapshot, existing = _load_enrollments(runtime, speaker_id)
            kept = [] if replace else existing
            kept_digests = {entry.digest for entry in kept}
            added = [new for new in new_enrollments if new.digest not in kept_digests]
            if runtime.settings.replay_check:
                added = _remove_duplicates(runtime, speaker_id, added, replace=replace)
            change = _Change(
                actor, snapshot, kept, added, consent, force, is_attempt=bool(kept and added and not force)
            )
            if not force:
                _require_same_voice(runtime, speaker_id, change)
            return _commit_change(runtime, speaker_id, change)


def validate_enrollment(runtime: Runtime, speaker_id: str, recordings: Sequence[Recording], consent: Consent) -> float:
    """Return the seconds of speech, and store nothing. Comparing the voice would bypass lockout, so this does not."""
    new_enrollments = _analyze_recordings(runtime, speaker_id, recordings, consent)
    return sum(new.speech_seconds for new in new_enrollments)


def delete_enrollment(runtime: Runtime, actor: Actor, speaker_id: str, enrollment_id: str) -> None:
    while True:
        with suppress(_StaleSnapshotError):
            snapshot, existing = _load_enrollments(runtime, speaker_id)
            if enrollment_id not in snapshot.enrollment_ids:
                with runtime.database.connect() as connection:
                    speakers.get_speaker(connection, speaker_id)  # report an unknown speaker first
                raise EnrollmentNotFoundError(
                    "This speaker has no enrollment with this id. List them to see their ids."
                )
            kept = [entry for entry in existing if entry.enrollment_id != enrollment_id]
            _commit_change(runtime, speaker_id, _Change(actor, snapshot, kept))
            return


def list_enrollments(runtime: Runtime, speaker_id: str, request: PageRequest) -> Page[Enrollment]:
    with runtime.database.connect() as connection:
        speakers.get_speaker(connection, speaker_id)  # an unknown speaker is an error, not an empty list
        return enrollments.list_enrollments(connection, speaker_id, request)


def _analyze_recordings(
    runtime: Runtime, speaker_id: str, recordings: Sequence[Recording], consent: Consent
) -> list[_NewEnrollment]:
    """Decode the distinct recordings, which share the audio limits, and extract their statistics."""
    with runtime.database.connect() as connection:
        require_consent(runtime, connection, speaker_id, consent)
        active_model_id = models.get_active_model_id(connection)
    by_digest: dict[bytes, _NewEnrollment] = {}
    usage = DecoderUsage()
    for number, recording in enumerate(recordings, start=1):
        prefix = f"Recording {number} of {len(recordings)}: " if len(recordings) > 1 else ""
        with _prefix_errors(prefix):
            samples = recording.decode(usage=usage, single_party=True)
        digest = compute_hmac(runtime.hmac_key, samples.tobytes(), "enrollment", speaker_id)
        if digest not in by_digest:
            audio = compress(samples) if runtime.settings.keep_audio else None
            by_digest[digest] = _NewEnrollment(prefix, samples, digest, audio, compute_fingerprint(Waveform(samples)))
            by_digest[digest].get_statistics(runtime.models.get_model(active_model_id))
    return list(by_digest.values())


def _remove_duplicates(
    runtime: Runtime, speaker_id: str, added: list[_NewEnrollment], *, replace: bool
) -> list[_NewEnrollment]:
    """Drop re-encoded or trimmed copies, with which a few seconds could reach the minimum of speech."""
    with runtime.database.connect() as connection:
        known = [] if replace else fingerprints.list_enrollment_fingerprints(connection, runtime.keyring, speaker_id)
    distinct = []
    for new in added:
        if not is_duplicate(new.fingerprint, known):
            distinct.append(new)
            known.append(new.fingerprint)
    return distinct


@contextmanager
def _prefix_errors(prefix: str) -> Iterator[None]:
    try:
        yield
    except VoxsealError as error:
        raise type(error)(f"{prefix}{error}") from error


def _load_enrollments(runtime: Runtime, speaker_id: str) -> tuple[EnrollmentSnapshot, list[EnrollmentStatistics]]:
    with runtime.database.connect() as connection:
        snapshot = enrollments.get_snapshot(connection, speaker_id)
        model_id = snapshot.speaker_model_id or snapshot.active_model_id
        existing = enrollments.list_statistics(connection, runtime.keyring, speaker_id, model_id)
        if _get_enrollment_ids(existing) != snapshot.enrollment_ids:
            if enrollments.get_snapshot(connection, speaker_id) != snapshot:
                raise _StaleSnapshotError
            raise RuntimeError("An enrollment has lost its statistics.")  # continuing would delete its audio too
    return snapshot, existing


def _select_model(runtime: Runtime, change: _Change) -> LoadedModel:
    speaker_model_id = change.snapshot.speaker_model_id if change.kept else None
    return runtime.models.get_model(speaker_model_id or change.snapshot.active_model_id)


def _require_same_voice(runtime: Runtime, speaker_id: str, change: _Change) -> None:
    """Score each added recording against the voiceprint of all recordings before it."""
    if change.is_attempt:
        with runtime.database.connect() as connection:
            runtime.lockout.require_unlocked(speakers.get_failures(connection, speaker_id))
    loaded, total = _select_model(runtime, change), _sum_statistics(change.kept)
    for new in change.added:
        if total is not None and has_other_speaker(loaded.model, estimate_voiceprint(loaded.model, total), new.samples):
            if change.is_attempt:
                _count_mismatch(runtime, speaker_id, change.snapshot)
            raise VoiceMismatchError(
                f"{new.error_prefix}This is not the voice enrolled so far. Check the speaker id and the recording. "
                "If both are right, an admin can add ?force=true."
            )
        statistics = new.get_statistics(loaded).statistics
        total = statistics if total is None else total + statistics


def _count_mismatch(runtime: Runtime, speaker_id: str, snapshot: EnrollmentSnapshot) -> None:
    """Count a reject toward lockout. Otherwise enrollment would allow unlimited impostor attempts."""
    with runtime.database.begin(speaker_id) as connection:
        try:
            speaker = speakers.lock_row(connection, speaker_id)
        except SpeakerNotFoundError:
            raise _StaleSnapshotError from None
        if enrollments.get_snapshot(connection, speaker_id) != snapshot:
            raise _StaleSnapshotError
        runtime.lockout.require_unlocked(speaker.failures)
        failures = runtime.lockout.count_attempt(speaker.failures, Reason.MISMATCH)
        speakers.update_state(connection, speaker, failures=failures)


def _commit_change(runtime: Runtime, speaker_id: str, change: _Change) -> Speaker:
    loaded, active = _select_model(runtime, change), runtime.models.get_model(change.snapshot.active_model_id)
    total = _sum_statistics([*change.kept, *(new.get_statistics(loaded) for new in change.added)])
    voiceprint = None if total is None else estimate_voiceprint(loaded.model, total)
    projection = None if voiceprint is None else compute_search_vector(loaded.model, voiceprint)
    # Also for the active model, so that a rebuild does not need this audio, which may not be kept.
    distinct_models = {loaded.id: loaded, active.id: active}.values()
    new_statistics = [(model.id, new.get_statistics(model)) for model in distinct_models for new in change.added]
    deleted_ids = change.snapshot.enrollment_ids - _get_enrollment_ids(change.kept)

    with runtime.database.begin_shared(speaker_id) as connection:
        keyring = encryption_keys.get_write_keyring(connection, runtime.keyring)
        speaker = _lock_speaker(runtime, connection, speaker_id, change)
        if enrollments.get_snapshot(connection, speaker_id) != change.snapshot:
            raise _StaleSnapshotError
        if change.is_attempt:
            runtime.lockout.require_unlocked(speaker.failures)
        if change.added or deleted_ids:
            enrollments.delete_enrollments(connection, deleted_ids)
            for new in change.added:
                enrollments.insert_enrollment(connection, keyring, speaker, new.get_statistics(loaded), new.audio)
                fingerprints.insert_fingerprint(connection, keyring, speaker, new.fingerprint, new.id)
            fingerprints.prune_fingerprints(connection, speaker, was_enrolled=True)
            for model_id, entry in new_statistics:
                enrollments.insert_statistics(
                    connection, keyring, speaker, entry.enrollment_id, model_id, entry.statistics
                )
            voiceprints.delete_voiceprints(connection, speaker)
            if voiceprint is not None and projection is not None:
                voiceprints.insert_voiceprint(connection, keyring, speaker, loaded.id, voiceprint, projection)
            speakers.update_state(connection, speaker, left_behind=None)
        if change.consent and change.consent.reference is not None:
            speakers.update_speaker(connection, speaker, {"consent_reference": change.consent.reference})
        _insert_event(connection, speaker, change, deleted_ids)
        result = speakers.get_speaker(connection, speaker_id)
    if deleted_ids:
        runtime.database.needs_scrub = True
    return runtime.lockout.annotate_speaker(result)


def _lock_speaker(runtime: Runtime, connection: Connection, speaker_id: str, change: _Change) -> SpeakerRecord:
    if change.consent is not None:
        return lock_consenting_speaker(runtime, connection, speaker_id, change.consent)
    return speakers.lock_or_create_row(connection, speaker_id)


def _insert_event(connection: Connection, speaker: SpeakerRecord, change: _Change, deleted_ids: Set[str]) -> None:
    details: dict[str, object]
    if change.added:
        event_type = EventType.SPEAKER_REPLACED if deleted_ids else EventType.SPEAKER_ENROLLED
        details = {"enrollment_ids": [new.id for new in change.added], "forced": change.is_forced}
    elif deleted_ids:
        event_type, details = EventType.ENROLLMENT_DELETED, {"enrollment_ids": sorted(deleted_ids)}
    elif change.consent and change.consent.reference is not None:
        event_type, details = EventType.SPEAKER_UPDATED, {"fields": ["consent_reference"]}
    else:
        return
    events.insert_event(connection, event_type, change.actor, speaker, **details)


def _sum_statistics(entries: Sequence[EnrollmentStatistics]) -> SpeakerStatistics | None:
    return reduce(add, (entry.statistics for entry in entries)) if entries else None


def _get_enrollment_ids(entries: Sequence[EnrollmentStatistics]) -> set[str]:
    return {entry.enrollment_id for entry in entries}
