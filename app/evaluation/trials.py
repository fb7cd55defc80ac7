"""The trials of an evaluation, whether built from a corpus or read from a list."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from app.engine.arrays import BoolArray, FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class Excerpt:
    """The audio of one enrollment or probe, loaded on demand."""

    name: str
    speaker: str  # empty if unknown
    sex: str  # f, m, or empty if unknown
    read_samples: Callable[[], FloatArray]  # returns (samples,), which is empty if the audio is unreadable


@dataclass(frozen=True, eq=False)
class TrialSet:
    enrollments: Sequence[Excerpt]
    probes: Sequence[Excerpt]
    pairs: IntArray  # (trials, 2): indices into `enrollments` and `probes`
    is_target: BoolArray  # (trials,)
    allow_short_enrollments: bool  # whether to score enrollments with less speech than the service requires
    description: str
    warnings: Sequence[str] = ()

    @property
    def speakers(self) -> set[str]:
        return {excerpt.speaker for excerpt in (*self.enrollments, *self.probes)} - {""}
