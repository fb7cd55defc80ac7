"""Fitting the fusion of the GMM's score with an encoder's, and the thresholds of the fused score."""

from dataclasses import replace

import numpy as np

from app.engine.arrays import FloatArray
from app.engine.neural.embedding import Chunking, Encoder
from app.engine.neural.frame_encoder import FrameEncoder
from app.engine.scoring.fusion import EncoderFusion, NetworkReference
from app.engine.scoring.rules import CalibratedRule
from app.engine.scoring.scorer import label_side_info
from app.training.calibrator import refit_scale_and_shift, train_calibrator
from app.training.cohort import score_embeddings, train_cohort
from app.training.jobs.context import JobContext
from app.training.operating_points import find_operating_points
from app.training.trials import CalibrationTrials

SIDE_INFO_JITTER = 0.5


def select_chunkings(network: Encoder | NetworkReference | None) -> tuple[Chunking, Chunking]:
    """Return those of probes and of enrollments. A second opinion is slow, so it encodes less of the speech."""
    return (
        (Chunking(6, 5), Chunking(6, 10)) if isinstance(network, FrameEncoder) else (Chunking(10, 1), Chunking(10, 3))
    )


def fit_fusion(
    rule: CalibratedRule, network: FrameEncoder | NetworkReference, trials: CalibrationTrials, job: JobContext
) -> tuple[CalibratedRule, EncoderFusion]:
    """Return `rule` with the thresholds of the fused score, and the fusion."""
    # The channel factors differ between speakers who trained the GMM and those who did not, so they are left out.
    rows = [row for row, label in enumerate(label_side_info(len(trials.side_info))) if label != "channel_factors"]
    cohort, cohort_scores = train_cohort(trials, job.make_rng("cohort"))
    inputs = _build_fusion_inputs(rule, rows, cohort_scores, trials)
    fusion = EncoderFusion(
        network, cohort, train_calibrator(inputs, job, SIDE_INFO_JITTER), rows, *select_chunkings(network)
    )
    return _fit_thresholds(rule, fusion, inputs, job), fusion


def refit_fusion(
    rule: CalibratedRule, fusion: EncoderFusion, trials: CalibrationTrials, job: JobContext
) -> tuple[CalibratedRule, EncoderFusion]:
    """Like `fit_fusion`, but refits only the scale, the shift and the thresholds, so a small corpus suffices."""
    inputs = _build_fusion_inputs(rule, fusion.side_info_rows, score_embeddings(fusion.cohort, trials), trials)
    fusion = replace(fusion, calibrator=refit_scale_and_shift(fusion.calibrator, inputs))
    return _fit_thresholds(rule, fusion, inputs, job), fusion


def _build_fusion_inputs(
    rule: CalibratedRule, rows: list[int], cohort_scores: FloatArray, trials: CalibrationTrials
) -> CalibrationTrials:
    gmm_scores = rule.calibrator.compute_llrs(trials.raw_scores, trials.side_info)
    return replace(trials, raw_scores=np.vstack([gmm_scores, cohort_scores]), side_info=trials.side_info[rows])


def _fit_thresholds(
    rule: CalibratedRule, fusion: EncoderFusion, inputs: CalibrationTrials, job: JobContext
) -> CalibratedRule:
    scores = fusion.calibrator.compute_llrs(inputs.raw_scores, inputs.side_info)
    return replace(rule, operating_points=find_operating_points(scores, inputs, job.make_rng("fusion")))
