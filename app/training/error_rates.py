"""False accept rate (FAR), false reject rate (FRR) and equal error rate (EER).

`scores`, `is_target` and `weights` have shape (trials,). Target and non-target trials must both have some weight.
A score of minus infinity is never accepted.
"""

from dataclasses import dataclass

import numpy as np

from app.engine.arrays import BoolArray, FloatArray


@dataclass(frozen=True, eq=False)
class DetCurve:
    """FAR and FRR, as fractions, when scores at or above each threshold are accepted."""

    thresholds: FloatArray  # the distinct scores in ascending order, then infinity
    far: FloatArray
    frr: FloatArray

    @property
    def eer(self) -> float:
        """The rate at which FAR equals FRR, by linear interpolation."""
        return float(np.interp(0, self.frr - self.far, self.frr))


def compute_det_curve(scores: FloatArray, is_target: BoolArray, weights: FloatArray | None = None) -> DetCurve:
    values, target_mass, nontarget_mass = compute_score_distributions(scores, is_target, weights)
    far, frr = np.r_[nontarget_mass[::-1].cumsum()[::-1], 0], np.r_[0, target_mass.cumsum()]
    return DetCurve(np.r_[values, np.inf], far.clip(max=1), frr.clip(max=1))


def find_eer_threshold(scores: FloatArray, is_target: BoolArray) -> float:
    """Return the score at which FAR and FRR are closest."""
    curve = compute_det_curve(scores, is_target)
    return float(curve.thresholds[np.abs(curve.frr - curve.far)[:-1].argmin()])


def compute_score_distributions(
    scores: FloatArray, is_target: BoolArray, weights: FloatArray | None = None
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the distinct scores, ascending, and the probability mass of each among targets and among non-targets."""
    weights = np.ones(len(scores)) if weights is None else weights
    included = weights > 0
    values, ranks = np.unique(scores[included], return_inverse=True)
    targets, nontargets = (np.bincount(ranks, (weights * mask)[included]) for mask in (is_target, ~is_target))
    return values, targets / targets.sum(), nontargets / nontargets.sum()
