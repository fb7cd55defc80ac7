"""Condition-dependent calibration and fusion of E raw scores into a log-likelihood ratio (LLR).

The same raw scores are strong evidence after long, clean speech, and weak evidence when both recordings share a room.
A small network maps C values of side information to the weights and the offset of a weighted sum. The weights are
positive, so for fixed side information the LLR increases with every raw score.
"""

from dataclasses import dataclass

import numpy as np

from app.engine.arrays import FloatArray
from app.engine.network import Network


@dataclass(frozen=True, eq=False)
class Calibrator:
    side_info_min: FloatArray  # (C, 1): side information is clipped to the range of the training data
    side_info_max: FloatArray  # (C, 1)
    score_deviations: FloatArray  # (E, 1): standardizes the raw scores
    network: Network
    scale: float = 1.0  # with `shift`, an affine recalibration for another corpus
    shift: float = 0.0

    def compute_llrs(self, raw_scores: FloatArray, side_info: FloatArray) -> FloatArray:
        """Return (N,) natural-log LLRs for (E, N) `raw_scores` and (C, N) `side_info`."""
        outputs = self.network(side_info.clip(self.side_info_min, self.side_info_max))
        terms = compute_score_terms(outputs, raw_scores / self.score_deviations)
        llrs: FloatArray = self.scale * terms.sum(axis=0) + self.shift
        return llrs


def compute_score_terms(outputs: FloatArray, raw_scores: FloatArray) -> FloatArray:
    """Return the (E, N) terms of the sum. The (E + 1, N) network `outputs` are the log weights, then the offset."""
    terms: FloatArray = np.exp(outputs[:-1]) * (raw_scores - outputs[-1])
    return terms
