"""Verify uploaded probes, and read the audit log.

An upload passes `verify_batch`, `score_request` (decode, extract features, score), and then, in
`verification_commits`, `check_replay`, `commit_batch` and `_write_verification`.
"""

import traceback
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from app.audio.limits import DecoderUsage
from app.engine.frontend.waveform import Waveform
from app.engine.probe import Probe
from app.engine.timeline import Timeline, build_timeline
from app.engine.verification import verify_probe
from app.errors import SpeakerLockedError, VerificationNotFoundError
from app.services.opt_outs import detect_opt_out
from app.services.recording import Recording
from app.services.runtime import Runtime
from app.services.thresholds import select_thresholds
from app.services.verification_commits import (
    PendingVerification,
    check_replay,
    commit_batch,
    compute_retry_digest,
    find_retried_verifications,
)
from app.storage.pagination import Page, PageRequest
from app.storage.repositories import fingerprints, verifications, voiceprints
from app.storage.repositories.api_keys import ApiKey
from app.storage.repositories.fingerprints import EncryptedFingerprints
from app.storage.repositories.verifications import Kind, Verification, VerificationFilter
from app.storage.repositories.voiceprints import EncryptedVoiceprints

MAX_BATCH_AUDIO_SECONDS = 90


@dataclass(frozen=True)
class VerificationRequest:
    key: ApiKey
    speaker_id: str
    recording: Recording
    reference: str | None = None
    include_timeline: bool = False


class VerificationResult(NamedTuple):
    verification: Verification | PendingVerification  # if pending, pass it to `commit_verification`
    timeline: Timeline | None


def verify_batch(runtime: Runtime, requests: Sequence[VerificationRequest]) -> list[VerificationResult | Exception]:
    """Score each request, and commit them in one transaction. An invalid request does not affect the others.

    The batch ends once it has decoded `MAX_BATCH_AUDIO_SECONDS`. The remaining requests get no result.
    """
    with runtime.database.connect() as connection:
        stored_voiceprints = voiceprints.get_encrypted_voiceprints(connection, {each.speaker_id for each in requests})
        speaker_uids = [row.uid for row in stored_voiceprints.values() if runtime.settings.replay_check]
        stored_fingerprints = fingerprints.get_encrypted_fingerprints(connection, speaker_uids)

    results: list[VerificationResult | Exception] = []
    pending: dict[int, PendingVerification] = {}
    audio_seconds = 0.0
    for index, request in enumerate(requests):
        usage = DecoderUsage()
        try:
            results.append(result := score_request(runtime, request, stored_voiceprints, stored_fingerprints, usage))
            if isinstance(result.verification, PendingVerification):
                pending[index] = result.verification
        except Exception as error:
            results.append(_clear_frames(error))
        if (audio_seconds := audio_seconds + usage.seconds) >= MAX_BATCH_AUDIO_SECONDS:
            break

    committed = commit_batch(runtime, list(pending.values()))
    for index, verification in pending.items():
        match committed.get(verification), results[index]:
            case Verification() as final, VerificationResult(timeline=timeline):
                results[index] = VerificationResult(final, timeline)
            case SpeakerLockedError() as lockout_error, _:
                results[index] = lockout_error
    return results


def score_request(
    runtime: Runtime,
    request: VerificationRequest,
    stored_voiceprints: EncryptedVoiceprints,
    stored_fingerprints: EncryptedFingerprints,
    usage: DecoderUsage,
) -> VerificationResult:
    """Decode the probe, extract its features and score it against the speaker's voiceprint. Writes nothing."""
    key, reference = request.key, request.reference
    with detect_opt_out(runtime, request.speaker_id):
        speaker, model_id, voiceprint = voiceprints.decrypt_voiceprint(
            runtime.keyring, stored_voiceprints, request.speaker_id
        )
    if reference is None:  # not a retry, so lockout applies before any decoding
        runtime.lockout.require_unlocked(speaker.failures)
    loaded = runtime.models.get_model(model_id)
    thresholds = select_thresholds(runtime, key, loaded)

    samples = request.recording.decode(usage=usage)
    retry_digest = compute_retry_digest(runtime, Kind.UPLOAD, key, speaker, reference, samples)
    if retry_digest and runtime.lockout.compute_lock_seconds(speaker.failures):
        with runtime.database.connect() as connection:
            if original := find_retried_verifications(connection, [retry_digest]).get(retry_digest):
                return VerificationResult(original, None)  # possibly the verification that caused the lockout
        runtime.lockout.require_unlocked(speaker.failures)

    probe = Probe(loaded.model, Waveform(samples))  # extracts the features
    decision = verify_probe(probe, voiceprint, thresholds)

    verification = Verification(Kind.UPLOAD, speaker.id, key.id, key.name, reference, model_id, thresholds, decision)
    pending = PendingVerification(speaker, verification, retry_digest)
    timeline = build_timeline(probe, voiceprint) if request.include_timeline else None
    return VerificationResult(check_replay(runtime, pending, probe.waveform, stored_fingerprints), timeline)


def get_verification(runtime: Runtime, verification_id: str) -> Verification:
    with runtime.database.connect() as connection:
        verification = verifications.find_verification(connection, verification_id)
    if verification is None:
        raise VerificationNotFoundError("No verification has this id. GET /v1/verifications lists them.")
    return verification


def list_verifications(runtime: Runtime, filters: VerificationFilter, request: PageRequest) -> Page[Verification]:
    with runtime.database.connect() as connection:
        return verifications.list_verifications(connection, filters, request)


def _clear_frames(error: Exception) -> Exception:
    """Release the locals of the traceback, such as decoded audio, which would live until the batch ends."""
    link: BaseException | None = error
    while link:
        traceback.clear_frames(link.__traceback__)
        link = link.__context__
    return error
