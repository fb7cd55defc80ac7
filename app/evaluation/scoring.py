"""Batch scoring of trials, with the service's own quality gates and scoring steps.

Each enrollment and probe is analyzed once per channel, however many trials and conditions use it. Voiceprints are
cached on disk and each thread holds one probe at a time, so only the scores grow with the number of trials.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import lru_cache
from pathlib import Path
from typing import Self
from uuid import uuid4

import numpy as np
from numpy.typing import NDArray

from app.engine.arrays import BoolArray, FloatArray, IntArray
from app.engine.enrollment import MIN_SPEECH_SECONDS, estimate_voiceprint, extract_statistics
from app.engine.formats.speaker_data import dump_voiceprint, load_voiceprint
from app.engine.frontend.waveform import Waveform
from app.engine.model import Model
from app.engine.probe import Probe
from app.engine.scoring.voiceprint import Voiceprint
from app.engine.trial import TrialScore
from app.errors import InvalidCorpusError, NoSpeechError, PoorAudioError
from app.evaluation.conditions import CLEAN, Channel, Condition
from app.evaluation.trials import TrialSet
from app.training.jobs.context import JobContext

UNREADABLE = "unreadable"
UNSCORED = -np.inf
VOICEPRINT_CACHE_SIZE = 1024

type ScoreFunction = Callable[[Probe, Voiceprint], TrialScore]


@dataclass(frozen=True)
class EnrollmentResult:
    voiceprint_file: Path | None  # None if the service would refuse the enrollment
    error: str  # the cause of that; otherwise empty
    speech_seconds: float


@dataclass(frozen=True, eq=False)
class ScoredTrials:
    """The first axis of every array indexes the (condition, trial) combinations whose audio is readable."""

    conditions: NDArray[np.object_]
    pairs: IntArray  # (trials, 2), as in TrialSet
    is_target: BoolArray
    scores: FloatArray  # UNSCORED if a quality gate refused the enrollment or the probe
    stages: NDArray[np.object_]  # empty strings where unscored
    errors: NDArray[np.object_]  # the cause where unscored; otherwise empty strings
    enrollment_speech_seconds: FloatArray

    @property
    def is_scored(self) -> BoolArray:
        is_scored: BoolArray = self.scores != UNSCORED
        return is_scored

    def select(self, mask: BoolArray) -> Self:
        return type(self)(*(getattr(self, field.name)[mask] for field in fields(self)))


def score_trials(
    model: Model,
    trials: TrialSet,
    score_function: ScoreFunction,
    job: JobContext,
    conditions: Sequence[Condition] = (CLEAN,),
) -> ScoredTrials:
    enrollment_indices, probe_indices = trials.pairs.T
    trials_by_probe = group_trials_by_probe(trials)
    channels = dict.fromkeys(condition.enrollment_channel for condition in conditions)
    results_by_channel = {channel: enroll_excerpts(model, trials, channel, job) for channel in channels}
    enrollments = [results_by_channel[condition.enrollment_channel] for condition in conditions]
    shape = len(conditions), len(trials.pairs)
    scores, stages, errors = np.full(shape, UNSCORED), np.full(shape, "", object), np.full(shape, "", object)
    read_voiceprint = lru_cache(VOICEPRINT_CACHE_SIZE)(lambda file: load_voiceprint(file.read_bytes()))

    def score_probe(index: int) -> None:
        if not len(samples := trials.probes[index].read_samples()):
            errors[:, trials_by_probe[index]] = UNREADABLE
            return
        probes: dict[Channel, Probe] = {}
        for row, condition in enumerate(conditions):
            if (channel := condition.probe_channel) not in probes:
                probes[channel] = Probe(model, Waveform(channel(samples, job.make_rng("probe", index))))
            probe = probes[channel]
            for trial in trials_by_probe[index]:
                enrollment = enrollments[row][enrollment_indices[trial]]
                if enrollment.error:
                    errors[row, trial] = enrollment.error
                elif probe.quality_error:
                    errors[row, trial] = f"probe: {probe.quality_error[0]}"
                else:
                    result = score_function(probe, read_voiceprint(enrollment.voiceprint_file))
                    scores[row, trial], stages[row, trial] = result.score, result.stage

    job.map("Scoring", score_probe, np.unique(probe_indices).tolist())
    speech_seconds = np.array([[result.speech_seconds for result in results] for results in enrollments])
    scored = ScoredTrials(
        np.array([condition.name for condition in conditions], object).repeat(len(trials.pairs)),
        np.tile(trials.pairs, (len(conditions), 1)),
        np.tile(trials.is_target, len(conditions)),
        *(column.ravel() for column in (scores, stages, errors, speech_seconds[:, enrollment_indices])),
    )
    _require_both_classes(scored)
    return scored.select(scored.errors != UNREADABLE)


def group_trials_by_probe(trials: TrialSet) -> list[IntArray]:
    """Return the trial indices of each probe."""
    probe_indices = trials.pairs[:, 1]
    return np.split(np.argsort(probe_indices), np.bincount(probe_indices, minlength=len(trials.probes)).cumsum()[:-1])


def enroll_excerpts(model: Model, trials: TrialSet, channel: Channel, job: JobContext) -> list[EnrollmentResult]:
    """Pass each of `trials.enrollments` through `channel`, and write its voiceprint to the job's directory."""

    def enroll_excerpt(index: int) -> EnrollmentResult:
        if not len(samples := trials.enrollments[index].read_samples()):
            return EnrollmentResult(None, UNREADABLE, 0)
        try:
            statistics = extract_statistics(model, channel(samples, job.make_rng("enrollment", index)))
        except (NoSpeechError, PoorAudioError) as error:
            return EnrollmentResult(None, f"enrollment: {error.code}", 0)
        if statistics.speech_seconds < MIN_SPEECH_SECONDS and not trials.allow_short_enrollments:
            return EnrollmentResult(None, "enrollment: not_enough_speech", statistics.speech_seconds)
        file = job.directory / f"{uuid4()}.voiceprint"
        file.write_bytes(dump_voiceprint(estimate_voiceprint(model, statistics)))
        return EnrollmentResult(file, "", statistics.speech_seconds)

    return job.map("Enrolling", enroll_excerpt, range(len(trials.enrollments)))


def _require_both_classes(scored: ScoredTrials) -> None:
    is_target = scored.is_target[scored.is_scored]
    if is_target.all() or not is_target.any():
        causes = "; ".join(sorted(set(scored.errors) - {""}))
        raise InvalidCorpusError(
            f"Only {is_target.sum()} target and {(~is_target).sum()} non-target trials could be scored, and error "
            f"rates need both. The others failed with: {causes}. Use longer or clearer recordings."
        )
