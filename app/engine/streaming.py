"""Sequential verification of a live stream: the decision points, and their thresholds."""

from collections import deque

import numpy as np

from app.engine import SAMPLE_RATE
from app.engine.arrays import FloatArray
from app.engine.model import Model
from app.engine.scoring.decision import Thresholds
from app.engine.scoring.rules import CalibratedRule

# In seconds of speech. Each decision point scores all audio so far; their fixed number keeps the total work linear.
DECISION_POINT_SECONDS = (2.5, 4, 6, 9, 13, 20)
# In LLR units. It corrects for repeated testing, so that all decision points together err less than one upload.
THRESHOLD_MARGIN = 1.0
CHUNK_SECONDS = 0.5
VAD_CONTEXT_CHUNKS = 5  # the VAD's input when it measures the speech in the latest chunk


def widen_thresholds(thresholds: Thresholds) -> Thresholds:
    return Thresholds(round(thresholds.accept + THRESHOLD_MARGIN, 3), round(thresholds.reject - THRESHOLD_MARGIN, 3))


class StreamBuffer:
    """Accumulates audio, and keeps a running estimate of `speech_seconds`."""

    def __init__(self, model: Model) -> None:
        self._front_end = model.scorer.front_end
        self._chunks: list[FloatArray] = []
        # THRESHOLD_MARGIN applies only to LLR scores, so the other rules have only the last decision point.
        self._decision_points = deque(DECISION_POINT_SECONDS[0 if isinstance(model.rule, CalibratedRule) else -1 :])
        self.speech_seconds = 0.0

    @property
    def is_finished(self) -> bool:
        return not self._decision_points

    @property
    def samples(self) -> FloatArray:
        return np.concatenate(self._chunks)

    def append_chunk(self, chunk: FloatArray) -> bool:
        """Add about CHUNK_SECONDS of samples, and return whether a decision point was reached."""
        self._chunks.append(chunk)
        speech_mask = self._front_end.extract_features(np.concatenate(self._chunks[-VAD_CONTEXT_CHUNKS:])).speech_mask
        if frame_count := round(len(chunk) / self._front_end.spectrum_config.frame_shift_samples):
            self.speech_seconds += float(speech_mask[-frame_count:].sum()) / frame_count * len(chunk) / SAMPLE_RATE
        if is_reached := not self.is_finished and self.speech_seconds >= self._decision_points[0]:
            self._decision_points.popleft()
        return is_reached
