"""Padrta and Radová, section 4: the EER of three ways to combine a female and a male background submodel."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from app.engine.arrays import FloatArray
from app.engine.gmm.em import EmTraining
from app.engine.gmm.mixture import DiagonalGmm
from app.engine.gmm.ubm import BackgroundMethod, Ubm, combine_submodels
from app.engine.scoring.scorer import compute_lower_median
from app.evaluation.experiments.background_data import PROBE_FRAMES, SEXES, SpeakerFeatures
from app.training.error_rates import compute_det_curve
from app.training.jobs.context import JobContext
from app.training.ubm import train_gmms

METHODS: tuple[BackgroundMethod, ...] = ("frame_max", "utterance_max", "average")
FRAME_COUNTS = range(15, PROBE_FRAMES + 1, 15)
# Their Table 1: the halves of the speakers that are enrolled, and that supply probes. Half 0 trains the UBM.
EXPERIMENTS = {1: ([0], [0]), 2: ([0], [0, 1]), 3: ([1], [0, 1]), 4: ([1], [1])}
COMPONENTS_PER_SUBMODEL, EM_ITERATIONS = 128, 10
MIN_FRAMES_PER_COMPONENT = 50


@dataclass(frozen=True, eq=False)
class BackgroundResults:
    speaker_count: int
    probe_count: int
    components_per_submodel: int
    eer_percents: FloatArray  # (experiments, methods, frame counts)


def run_experiment(speakers: Sequence[SpeakerFeatures], job: JobContext) -> BackgroundResults:
    # Alternating assignment gives both halves the same proportion of each sex.
    speakers = sorted(speakers, key=lambda speaker: speaker.sex)
    halves = np.arange(len(speakers)) % 2
    ubm, method = _train_ubm(speakers[::2], job), EmTraining()

    def train_speaker_gmm(speaker: SpeakerFeatures) -> DiagonalGmm:
        return method.estimate_speaker_gmm(ubm.pooled, method.accumulate_statistics(ubm.pooled, speaker.enrollment))

    gmms = job.map("Training speaker models", train_speaker_gmm, speakers)
    probes = [probe for speaker in speakers for probe in speaker.probes]
    scores = np.array(job.map("Scoring", lambda probe: _score_probe(probe, gmms, ubm), probes))
    probe_speakers = np.repeat(np.arange(len(speakers)), [len(speaker.probes) for speaker in speakers])
    is_target = probe_speakers[:, None] == np.arange(len(speakers))

    eers = []
    for enrolled_halves, probe_halves in EXPERIMENTS.values():
        mask = np.outer(np.isin(halves[probe_speakers], probe_halves), np.isin(halves, enrolled_halves))
        eers += [compute_det_curve(column, is_target[mask]).eer for column in scores[mask].T]
    percents = 100 * np.reshape(eers, (len(EXPERIMENTS), len(METHODS), len(FRAME_COUNTS)))
    return BackgroundResults(len(speakers), len(probes), len(ubm.pooled.weights) // ubm.submodel_count, percents)


def _train_ubm(speakers: Sequence[SpeakerFeatures], job: JobContext) -> Ubm:
    """Train one submodel per sex. With few frames, they have fewer components than the paper's."""
    by_sex = [np.hstack([speaker.background for speaker in speakers if speaker.sex == sex]) for sex in SEXES]
    component_count = min(COMPONENTS_PER_SUBMODEL, *(frames.shape[1] // MIN_FRAMES_PER_COMPONENT for frames in by_sex))
    shuffled = [job.make_rng("frame order").permutation(frames, axis=1) for frames in by_sex]
    return Ubm.from_submodels(train_gmms(shuffled, component_count, EM_ITERATIONS, job))


def _score_probe(frames: FloatArray, gmms: Sequence[DiagonalGmm], ubm: Ubm) -> FloatArray:
    """Return (speakers, methods * frame counts) scores: the highest frame threshold at which the vote accepts.

    `utterance_max` selects its submodel from only the frames that vote.
    """
    alignment = ubm.align_frames(frames)
    log_likelihoods = np.array([ubm.compute_speaker_log_likelihoods(gmm, alignment) for gmm in gmms])
    frame_llrs = (
        log_likelihoods[:, :count] - combine_submodels(alignment.log_likelihoods[:, :count], method)
        for method, count in product(METHODS, FRAME_COUNTS)
    )
    return np.column_stack([compute_lower_median(llrs) for llrs in frame_llrs])
