"""Trials built from a corpus: target trials across sessions, and non-target trials between speakers of one sex."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from uuid import uuid4

import numpy as np
from numpy.random import Generator

from app.datasets.corpus import RecordingSession, decode_clips
from app.datasets.speakers import Speaker, find_speakers
from app.engine import SAMPLE_RATE
from app.engine.arrays import FloatArray, IntArray
from app.errors import InvalidCorpusError
from app.evaluation.trials import Excerpt, TrialSet
from app.training.jobs.context import JobContext

MAX_SESSIONS_PER_SPEAKER, MAX_PROBES_PER_SESSION = 8, 4
MIN_ENROLLMENT_SECONDS = 15  # of audio, which usually contains the speech that the service requires


@dataclass(frozen=True)
class SamplingConfig:
    enrollment_seconds: float = 30
    probe_seconds: float = 5
    max_recordings: int = 500
    max_nontarget_trials: int = 50_000
    exact_lengths: bool = False  # whether to drop enrollments and probes that are shorter than requested

    @property
    def min_enrollment_seconds(self) -> float:
        return self.enrollment_seconds if self.exact_lengths else min(self.enrollment_seconds, MIN_ENROLLMENT_SECONDS)


@dataclass(frozen=True, eq=False)
class Cut:
    excerpt: Excerpt
    sessions: frozenset[RecordingSession]  # that its audio comes from


def build_trials(corpora: Sequence[Path], config: SamplingConfig, job: JobContext) -> TrialSet:
    """Cut enrollments and probes into the job's directory, and pair them."""
    all_speakers = find_speakers(corpora, job.make_rng("speakers"))
    speakers = list(_sample_sessions(all_speakers, config.max_recordings, job.make_rng("recordings")))
    cuts = job.map("Decoding", partial(_cut_sessions, config=config, directory=job.directory), speakers)
    enrollments, probes = ([cut for speaker_cuts in cuts for cut in speaker_cuts[side]] for side in (0, 1))
    pairs = _pair_cuts(enrollments, probes, config.max_nontarget_trials, job.make_rng("impostors"))
    is_target = np.array([enrollments[i].excerpt.speaker == probes[j].excerpt.speaker for i, j in pairs], bool)
    if is_target.all() or not is_target.any():
        raise InvalidCorpusError(
            f"The recordings give {is_target.sum()} target and {(~is_target).sum()} non-target trials, and both are "
            f"required. That takes at least 2 speakers of one sex, one with {config.min_enrollment_seconds:g} s "
            f"for an enrollment and another recording of {config.probe_seconds:g} s for a probe."
        )
    used_count, total_count = (sum(len(speaker.sessions) for speaker in group) for group in (speakers, all_speakers))
    bound = "" if config.exact_lengths else "up to "
    description = (
        f"Built from {used_count} of the {total_count} recordings, with enrollments of {bound}"
        f"{config.enrollment_seconds:g} s and probes of {bound}{config.probe_seconds:g} s. Target trials pair "
        "different recordings, and non-target trials pair speakers of the same sex where it is known."
    )
    excerpts = [cut.excerpt for cut in enrollments], [cut.excerpt for cut in probes]
    allow_short = config.enrollment_seconds < MIN_ENROLLMENT_SECONDS
    return TrialSet(*excerpts, pairs, is_target, allow_short, description, list(_generate_sex_warnings(speakers)))


def _sample_sessions(speakers: list[Speaker], session_count: int, rng: Generator) -> Iterator[Speaker]:
    """Yield speakers with up to `session_count` sessions in total. Multi-session speakers come first."""
    max_per_speaker = min(MAX_SESSIONS_PER_SPEAKER, max(2, session_count // 4))
    for speaker in sorted(speakers, key=lambda speaker: len(speaker.sessions) < 2):
        if not session_count:
            return
        indices = np.sort(rng.permutation(len(speaker.sessions))[: min(max_per_speaker, session_count)])
        session_count -= len(indices)
        yield replace(speaker, sessions=[speaker.sessions[index] for index in indices])


def _cut_sessions(speaker: Speaker, config: SamplingConfig, directory: Path) -> tuple[list[Cut], list[Cut]]:
    """Return the speaker's enrollments and probes. Sessions that are too short for an enrollment are concatenated."""
    enrollment_length = round(config.enrollment_seconds * SAMPLE_RATE)
    min_enrollment_length = config.min_enrollment_seconds * SAMPLE_RATE
    probe_length = round(config.probe_seconds * SAMPLE_RATE)

    def save_cut(name: str, samples: FloatArray, *sessions: RecordingSession) -> Cut:
        np.save(file := directory / f"{uuid4()}.npy", samples)
        return Cut(Excerpt(name, speaker.name, speaker.sex, partial(np.load, file)), frozenset(sessions))

    enrollments, probes = [], []
    short_sessions: dict[RecordingSession, FloatArray] = {}
    for session in speaker.sessions:
        if not len(samples := decode_clips(session.clips)):
            continue
        if len(samples) >= probe_length or not config.exact_lengths:
            for start in _compute_probe_offsets(len(samples), enrollment_length, probe_length):
                name = f"{session.name}@{start / SAMPLE_RATE:.1f}s"
                probes.append(save_cut(name, samples[start : start + probe_length], session))
        if len(samples) >= min_enrollment_length:
            enrollments.append(save_cut(session.name, samples[:enrollment_length], session))
            continue
        short_sessions[session] = samples
        if len(concatenated := np.concatenate(list(short_sessions.values()))) >= min_enrollment_length:
            name = " & ".join(part.name for part in short_sessions)
            enrollments.append(save_cut(name, concatenated[:enrollment_length], *short_sessions))
            short_sessions = {}
    return enrollments, probes


def _compute_probe_offsets(length: int, enrollment_length: int, probe_length: int) -> list[int]:
    """Space probes evenly after the session's enrollment, or over the whole session if none fits there. In samples."""
    first = enrollment_length if length >= enrollment_length + probe_length else 0
    count = min(MAX_PROBES_PER_SESSION, max(1, (length - first) // probe_length))
    return [first + index * ((length - first) // count) for index in range(count)]


def _pair_cuts(enrollments: list[Cut], probes: list[Cut], max_nontarget_trials: int, rng: Generator) -> IntArray:
    """Return (trials, 2), sorted by probe: all target trials, and an equal quota of non-target trials per probe."""
    speakers = np.array([cut.excerpt.speaker for cut in enrollments], str)
    sexes = np.array([cut.excerpt.sex for cut in enrollments], str)
    pairs = []
    for j, probe in enumerate(probes):
        same_speaker = speakers == probe.excerpt.speaker
        same_sex = (sexes == probe.excerpt.sex) | (sexes == "") | (not probe.excerpt.sex)
        quota = (max_nontarget_trials + j) // len(probes)
        nontargets = rng.permutation(np.flatnonzero(same_sex & ~same_speaker))[:quota]
        targets = [i for i in np.flatnonzero(same_speaker) if not enrollments[i].sessions & probe.sessions]
        pairs += [(i, j) for i in sorted([*targets, *nontargets])]
    return np.array(pairs, int).reshape(-1, 2)


def _generate_sex_warnings(speakers: list[Speaker]) -> Iterator[str]:
    if unlabeled_count := sum(not speaker.sex for speaker in speakers):
        yield (
            f"The sex of {unlabeled_count} of the {len(speakers)} speakers is unknown, so non-target trials include "
            "cross-sex pairs, which lowers the measured FAR. Give it in speakers.tsv."
        )
