"""The three scoring rules. Each maps evidence to a score, and a false-accept rate (FAR) to thresholds."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from app.engine.arrays import FloatArray
from app.engine.scoring.calibration import Calibrator
from app.engine.scoring.decision import Thresholds, Votes
from app.engine.scoring.scorer import Evidence
from app.errors import UnsupportedRateError

type RuleName = Literal["vote", "mean", "calibrated"]
type Rule = VoteRule | MeanRule | CalibratedRule


def count_votes(frame_llrs: FloatArray, frame_threshold: float) -> Votes:
    """Padrta and Radová, eq. 6."""
    accepted = int(np.count_nonzero(frame_llrs >= frame_threshold))
    return Votes(accepted, len(frame_llrs) - accepted)


@dataclass(frozen=True, eq=False)
class OperatingPoints:
    false_accept_rates: FloatArray  # ascending, from the lowest that the calibration data supports
    accept_thresholds: FloatArray  # one for each rate
    reject_threshold: float
    nontarget_count: int = 0  # the non-target trials of the calibration

    def get_thresholds(self, false_accept_rate: float) -> Thresholds:
        if false_accept_rate < (min_rate := self.false_accept_rates[0]):
            raise UnsupportedRateError(
                f"This model's calibration does not support a false-accept rate of {false_accept_rate:g}; the lowest "
                f"is {min_rate:g}. Raise VOXSEAL_FALSE_ACCEPT_RATE, or run `voxseal calibrate` on more speakers."
            )
        accept = float(np.interp(np.log(false_accept_rate), np.log(self.false_accept_rates), self.accept_thresholds))
        return Thresholds(round(accept, 3), round(min(accept, self.reject_threshold), 3))


@dataclass(frozen=True, eq=False)
class VoteRule:
    """Padrta and Radová, eq. 5: a positive sum of votes accepts, and a negative one rejects."""

    name: ClassVar[RuleName] = "vote"
    frame_threshold: float

    def compute_score(self, evidence: Evidence) -> float:
        return count_votes(evidence.frame_llrs, self.frame_threshold).sum

    def get_thresholds(self, false_accept_rate: float) -> Thresholds:
        return Thresholds(accept=1, reject=0)


@dataclass(frozen=True, eq=False)
class MeanRule:
    """Ma and Li: the mean of the frame log-likelihood ratios."""

    name: ClassVar[RuleName] = "mean"
    frame_threshold: float
    operating_points: OperatingPoints

    def compute_score(self, evidence: Evidence) -> float:
        return float(evidence.frame_llrs.mean())

    def get_thresholds(self, false_accept_rate: float) -> Thresholds:
        return self.operating_points.get_thresholds(false_accept_rate)


@dataclass(frozen=True, eq=False)
class CalibratedRule:
    """A natural-log likelihood ratio, calibrated for the duration and the quality of both recordings."""

    name: ClassVar[RuleName] = "calibrated"
    frame_threshold: float
    operating_points: OperatingPoints
    calibrator: Calibrator

    def compute_score(self, evidence: Evidence) -> float:
        return self.calibrator.compute_llrs(evidence.raw_scores[:, None], evidence.side_info[:, None]).item()

    def get_thresholds(self, false_accept_rate: float) -> Thresholds:
        return self.operating_points.get_thresholds(false_accept_rate)
