"""A probe: the audio to verify or identify."""

from functools import cached_property

from app.engine.arrays import FloatArray
from app.engine.frontend.pipeline import Utterance
from app.engine.frontend.quality import QualityLimits
from app.engine.frontend.waveform import Waveform
from app.engine.model import Model
from app.engine.scoring.decision import Reason
from app.engine.scoring.scorer import ProbeAnalysis


class Probe:
    """Extracts the features at once. `analysis` and `embedding` are lazy, and shared by all trials of the probe."""

    def __init__(self, model: Model, waveform: Waveform) -> None:
        self.model, self.waveform = model, waveform
        front_end = model.scorer.front_end
        self.utterance = front_end.analyze_waveform(waveform, front_end.probe_limits.max_speech_seconds)
        self.quality_error = find_probe_error(self.utterance, front_end.probe_limits)

    @cached_property
    def analysis(self) -> ProbeAnalysis:
        return self.model.scorer.analyze_probe(self.utterance)

    @cached_property
    def embedding(self) -> FloatArray:
        return self.model.compute_embedding(self.waveform.samples, self.utterance, is_enrollment=False)


def find_probe_error(utterance: Utterance, limits: QualityLimits) -> tuple[Reason, str] | None:
    """Return the reason and a message for the end user if `utterance` cannot be scored."""
    if not utterance.speech_seconds:
        return Reason.NO_SPEECH, "No speech was detected. Check the microphone, and speak for about five seconds."
    if utterance.speech_seconds < limits.min_speech_seconds:
        return Reason.NOT_ENOUGH_SPEECH, "Too little speech was detected. Speak for about five seconds."
    if error_message := limits.find_error(utterance.quality):
        return Reason.POOR_AUDIO, error_message
    return None
