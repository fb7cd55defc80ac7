"""Open-set identification: which speaker of a gallery a probe belongs to, if any."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from app.engine.arrays import FloatArray, IntArray, normalize_length
from app.engine.gmm.compensation import ChannelCompensation, SupervectorFactors
from app.engine.model import Model
from app.engine.probe import Probe
from app.engine.scoring.decision import Decision, Reason, Thresholds, Verdict
from app.engine.scoring.fusion import EncoderFusion
from app.engine.scoring.rules import CalibratedRule
from app.engine.scoring.voiceprint import Voiceprint
from app.engine.verification import override_verdict

SHORTLIST_SIZE = 24
MIN_EXPECTED_FALSE_ACCEPTS = 3  # the rule of three: fewer in the calibration data cannot support a per-comparison rate
MIN_LLR_MARGIN = 3.0  # over the runner-up, which is then 20 times less likely


@dataclass(frozen=True)
class Candidate:
    speaker_id: str
    score: float
    decision: Decision


def compute_search_vector(model: Model, voiceprint: Voiceprint) -> FloatArray:
    """Return a low-dimensional projection of `voiceprint` for shortlisting; empty if the model has none."""
    if model.fusion:
        return _project_embedding(model.fusion, voiceprint.embedding)
    return _project_factors(model, voiceprint.factors)


def select_shortlist(probe: Probe, search_vectors: FloatArray, row_indices: IntArray) -> IntArray:
    """Return the `row_indices` of (speakers, dimensions) `search_vectors` that should be scored exactly."""
    if len(row_indices) <= SHORTLIST_SIZE or not search_vectors.size:
        return row_indices
    model = probe.model
    query = (
        _project_embedding(model.fusion, probe.embedding.vector)
        if model.fusion
        else _project_factors(model, probe.analysis.factors)
    )
    similarities = (search_vectors @ query)[row_indices]
    return row_indices[np.argpartition(-similarities, SHORTLIST_SIZE)[:SHORTLIST_SIZE]]


def get_max_gallery_size(model: Model, false_accept_rate: float) -> int:
    """Return the largest gallery for which the calibration supports `false_accept_rate` per search."""
    if not isinstance(model.rule, CalibratedRule):
        return 1
    return max(1, int(false_accept_rate * model.rule.operating_points.nontarget_count / MIN_EXPECTED_FALSE_ACCEPTS))


def adjust_thresholds(thresholds: Thresholds, gallery_size: int) -> Thresholds:
    """Correct for multiple comparisons: require a likelihood ratio that is `gallery_size` times higher."""
    return Thresholds(round(thresholds.accept + math.log(max(1, gallery_size)), 3), thresholds.reject)


def decide_identification(ranked: Sequence[Candidate], gallery_size: int, max_gallery_size: int) -> Decision:
    """`ranked` is sorted by descending score."""
    best = ranked[0]
    if gallery_size > max_gallery_size:
        detail = (
            f"A search keeps the false-accept rate among at most {max_gallery_size} speakers, and this one has "
            f"{gallery_size}. Give a shorter list, or verify the best candidate with a new recording."
        )
        return override_verdict(best.decision, Reason.TOO_MANY_SPEAKERS, detail)
    if best.decision.verdict is Verdict.ACCEPT and len(ranked) > 1 and best.score - ranked[1].score < MIN_LLR_MARGIN:
        detail = "Two speakers match almost equally. Check whether one person is enrolled twice."
        return override_verdict(best.decision, Reason.AMBIGUOUS, detail)
    return best.decision


def _project_embedding(fusion: EncoderFusion, embedding: FloatArray) -> FloatArray:
    """Search vectors are stored, and those of model format 1, which has no whitening, are not centered."""
    return normalize_length(embedding) if fusion.cohort.whitening is None else fusion.cohort.project(embedding)


def _project_factors(model: Model, factors: SupervectorFactors | None) -> FloatArray:
    if factors and isinstance(method := model.scorer.voiceprint_method, ChannelCompensation):
        return method.compute_search_vector(factors)
    return np.zeros(0, np.float32)
