"""Identification: shortlist a gallery by its projections, then score the shortlist as verification does."""

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from app.engine import identification
from app.engine.arrays import IntArray
from app.engine.frontend.waveform import Waveform
from app.engine.identification import Candidate
from app.engine.probe import Probe
from app.engine.scoring.decision import Reason, Verdict
from app.engine.verification import create_unscored_decision, override_verdict, verify_probe
from app.errors import SpeakerLockedError, SpeakerNotEnrolledError, SpeakerNotFoundError
from app.services.model_cache import LoadedModel
from app.services.recording import Recording
from app.services.runtime import Runtime
from app.services.thresholds import select_rate, select_thresholds
from app.services.verification_commits import (
    PendingVerification,
    check_replay,
    commit_verification,
    compute_retry_digest,
)
from app.storage.projection_cache import Gallery
from app.storage.repositories import models, verifications, voiceprints
from app.storage.repositories.api_keys import ApiKey
from app.storage.repositories.speakers import SpeakerRecord
from app.storage.repositories.verifications import Kind, Verification


@dataclass(frozen=True)
class IdentificationResult:
    verification: Verification
    candidates: list[Candidate]  # by descending score
    gallery_size: int


@dataclass(frozen=True)
class _Match:
    candidate: Candidate
    speaker: SpeakerRecord
    loaded: LoadedModel


def identify_speaker(
    runtime: Runtime, key: ApiKey, recording: Recording, speaker_ids: Collection[str] | None, reference: str | None
) -> IdentificationResult:
    """Search `speaker_ids`, or all speakers if it is None. An empty list searches nobody."""
    with runtime.database.connect() as connection:
        galleries = runtime.projections.get_galleries(connection, runtime.keyring)
        active_model_id = models.get_active_model_id(connection)
    indices = _select_indices(runtime, galleries, speaker_ids)
    gallery_size, waveform = sum(map(len, indices.values())), Waveform(recording.decode())

    @cache  # during a model upgrade, the speakers are spread over several models
    def get_probe(model_id: str) -> Probe:
        return Probe(runtime.models.get_model(model_id).model, waveform)

    def build_verification(matches: list[_Match]) -> Verification:
        if matches:
            loaded, rate = matches[0].loaded, select_rate(runtime, key)
            max_size = min(identification.get_max_gallery_size(get_probe(each).model, rate) for each in indices)
            candidates = [match.candidate for match in matches]
            decision = identification.decide_identification(candidates, gallery_size, max_size)
        else:
            loaded = runtime.models.get_model(next(iter(indices), active_model_id))
            probe, no_speakers = (
                get_probe(loaded.id),
                (Reason.NO_SPEAKERS, "No speaker is enrolled. Enroll some first."),
            )
            decision = create_unscored_decision(probe, *(probe.quality_error or no_speakers))
        thresholds = identification.adjust_thresholds(select_thresholds(runtime, key, loaded), gallery_size)
        return Verification(Kind.SEARCH, None, key.id, key.name, reference, loaded.id, thresholds, decision)

    shortlist = [
        galleries[model_id].versions[index][0]
        for model_id, searched in indices.items()
        if not get_probe(model_id).quality_error
        for index in identification.select_shortlist(get_probe(model_id), galleries[model_id].projections, searched)
    ]
    matches = sorted(
        _score_shortlist(runtime, key, shortlist, get_probe, gallery_size), key=lambda m: -m.candidate.score
    )
    while True:
        try:
            verification = _commit_identification(runtime, key, build_verification(matches), matches, waveform)
            return IdentificationResult(verification, [match.candidate for match in matches], gallery_size)
        except SpeakerNotFoundError:  # the best match was erased after it was scored
            del matches[0]


def _select_indices(
    runtime: Runtime, galleries: dict[str, Gallery], speaker_ids: Collection[str] | None
) -> dict[str, IntArray]:
    """Return the gallery indices to search, by model id, omitting the models that have none."""
    if speaker_ids is None:
        return {key: np.arange(len(gallery.versions)) for key, gallery in galleries.items() if gallery.versions}
    unique_ids = dict.fromkeys(speaker_ids)
    for speaker_id in unique_ids:
        if not any(speaker_id in gallery.indices for gallery in galleries.values()):
            try:  # a listed speaker is never skipped silently
                with runtime.database.connect() as connection:
                    voiceprints.get_voiceprint(connection, runtime.keyring, speaker_id)
            except (SpeakerNotFoundError, SpeakerNotEnrolledError) as error:
                raise type(error)(f"{speaker_id!r} in the list: {error}") from None
    return {
        model_id: np.array(indices)
        for model_id, gallery in galleries.items()
        if (indices := [gallery.indices[speaker_id] for speaker_id in unique_ids if speaker_id in gallery.indices])
    }


def _score_shortlist(
    runtime: Runtime, key: ApiKey, speaker_ids: list[str], get_probe: Callable[[str], Probe], gallery_size: int
) -> Iterator[_Match]:
    for speaker_id in speaker_ids:
        with suppress(SpeakerNotFoundError, SpeakerNotEnrolledError):  # changed since the gallery was read
            with runtime.database.connect() as connection:
                speaker, model_id, voiceprint = voiceprints.get_voiceprint(connection, runtime.keyring, speaker_id)
            loaded = runtime.models.get_model(model_id)
            thresholds = identification.adjust_thresholds(select_thresholds(runtime, key, loaded), gallery_size)
            decision = verify_probe(get_probe(model_id), voiceprint, thresholds)
            if decision.score is not None:
                yield _Match(Candidate(speaker_id, decision.score, decision), speaker, loaded)


def _commit_identification(
    runtime: Runtime, key: ApiKey, verification: Verification, matches: list[_Match], waveform: Waveform
) -> Verification:
    """An accept is withheld for a replay or a locked speaker, as in verification. Nothing counts toward lockout."""
    if verification.decision.verdict is Verdict.ACCEPT:
        speaker = matches[0].speaker
        digest = compute_retry_digest(runtime, Kind.SEARCH, key, speaker, verification.reference, waveform.samples)
        pending = PendingVerification(speaker, replace(verification, speaker_id=speaker.id), digest)
        with suppress(SpeakerLockedError):
            return commit_verification(runtime, check_replay(runtime, pending, waveform))
        detail = "The best candidate is locked after too many failed attempts. Wait, or unlock them."
        decision = override_verdict(verification.decision, Reason.SPEAKER_LOCKED, detail)
        verification = replace(verification, decision=decision)
    with runtime.database.begin() as connection:
        verifications.insert_verification(connection, None, verification, None)
    return verification
