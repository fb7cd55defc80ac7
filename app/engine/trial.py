"""The score of one trial, and each frame's vote on it."""

from dataclasses import dataclass

import numpy as np

from app.engine.arrays import FloatArray
from app.engine.probe import Probe
from app.engine.scoring.decision import Stage, Thresholds
from app.engine.scoring.rules import CalibratedRule
from app.engine.scoring.scorer import Evidence
from app.engine.scoring.voiceprint import Voiceprint


@dataclass(frozen=True, eq=False)
class TrialScore:
    score: float
    stage: Stage
    mean_llr: float  # of the GMM's frames
    frame_margins: FloatArray  # (T,): a speech frame votes for the claim if its margin is 0 or more


def compute_score(probe: Probe, voiceprint: Voiceprint, thresholds: Thresholds | None = None) -> TrialScore:
    """Score with the GMM, then fuse with the encoder. A cascade gate runs the encoder only given `thresholds`."""
    model, fusion = probe.model, probe.model.fusion
    evidence = model.scorer.compute_evidence(voiceprint, probe.analysis)
    gmm_score, side_info = round(model.rule.compute_score(evidence), 3), evidence.side_info[:, None]
    mean_llr, margins = round(float(evidence.frame_llrs.mean()), 3), evidence.frame_llrs - model.rule.frame_threshold
    gate = fusion.gate if fusion else None
    if not fusion or (gate and (not thresholds or gate.can_skip_encoder(gmm_score, side_info, thresholds))):
        return TrialScore(gmm_score, Stage.GMM, mean_llr, margins)
    cohort_scores = fusion.cohort.compute_scores(np.array([[voiceprint.embedding], [probe.embedding.vector]]))
    score = round(fusion.fuse_scores(np.array([gmm_score]), cohort_scores, side_info).item(), 3)
    if not gate:
        margins = _compute_frame_scores(probe, voiceprint, evidence, cohort_scores)
    return TrialScore(score, Stage.NETWORK, mean_llr, margins)


def _compute_frame_scores(
    probe: Probe, voiceprint: Voiceprint, evidence: Evidence, cohort_scores: FloatArray
) -> FloatArray:
    """Return (T,): the fused score if all frames were like this one. Fusion is linear, so their mean is the score."""
    rule, fusion, frame_count = probe.model.rule, probe.model.fusion, len(evidence.frame_llrs)
    assert fusion and isinstance(rule, CalibratedRule), "fusion needs the calibrated rule"
    cosines = fusion.cohort.compute_frame_cosines(voiceprint.embedding, probe.embedding.frame_vectors)
    cosines = cosines[np.arange(frame_count) * len(cosines) // frame_count]
    raw_scores, cohort_scores = (
        each.repeat(frame_count, axis=1) for each in (evidence.raw_scores[:, None], cohort_scores)
    )
    raw_scores[:2] += evidence.frame_llrs - evidence.frame_llrs.mean()
    cohort_scores[0] += cosines - cosines.mean()
    side_info = evidence.side_info[:, None]
    return fusion.fuse_scores(rule.calibrator.compute_llrs(raw_scores, side_info), cohort_scores, side_info)
