"""Target and non-target calibration trials, with the raw scores of each."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from app.engine.arrays import BoolArray, FloatArray
from app.training.conditions import AS_RECORDED, CONDITIONS


@dataclass(frozen=True, eq=False)
class CalibrationTrials:
    """The last axis of every array indexes the trials."""

    conditions: NDArray[np.str_]
    corpora: NDArray[np.str_]
    enrolled_speakers: NDArray[np.str_]
    probe_speakers: NDArray[np.str_]
    raw_scores: FloatArray  # (scores, trials): the uncalibrated scores that the calibrator combines
    side_info: FloatArray  # (features, trials): the quality measures that the calibrator conditions on
    embeddings: (
        FloatArray  # (2, dimensions, trials): enrollment and probe, of unit norm; 0 dimensions without a network
    )

    @cached_property
    def is_target(self) -> BoolArray:
        is_target: BoolArray = self.enrolled_speakers == self.probe_speakers
        return is_target

    @cached_property
    def is_shared_channel(self) -> BoolArray:
        return np.isin(self.conditions, [condition.name for condition in CONDITIONS if condition.is_shared_channel])

    @property
    def is_as_recorded(self) -> BoolArray:
        is_as_recorded: BoolArray = self.conditions == AS_RECORDED.name
        return is_as_recorded

    @property
    def mean_llrs(self) -> FloatArray:
        """The mean over frames of the log-likelihood ratio, (trials,)."""
        means: FloatArray = self.raw_scores[0]
        return means

    @property
    def median_llrs(self) -> FloatArray:
        """The median over frames of the log-likelihood ratio, (trials,)."""
        medians: FloatArray = self.raw_scores[1]
        return medians

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts], axis=-1) for field in fields(cls)))
