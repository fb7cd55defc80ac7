"""Enrollment: from recordings of one speaker to statistics, and from their sum to a voiceprint."""

from dataclasses import dataclass, field, replace
from operator import add

from app.engine.arrays import FloatArray
from app.engine.frontend.acoustics import AcousticConditions
from app.engine.frontend.pipeline import Utterance
from app.engine.frontend.quality import Quality, QualityLimits
from app.engine.gmm.em import ShuffledFrames
from app.engine.gmm.statistics import SufficientStatistics
from app.engine.model import Model
from app.engine.neural.embedding import create_empty_embedding
from app.engine.scoring.voiceprint import Voiceprint
from app.errors import NoSpeechError, PoorAudioError

MIN_SPEECH_SECONDS = 10.0  # the total over a speaker's enrollments that verification requires


@dataclass(frozen=True, eq=False)
class SpeakerStatistics:
    """The input to `estimate_voiceprint`. It is additive, so each recording is analyzed only once."""

    subbands: tuple[SufficientStatistics | ShuffledFrames, ...]
    acoustics: AcousticConditions
    quality: Quality  # of the recording with the lowest SNR
    embedding: FloatArray = field(default_factory=create_empty_embedding)

    @property
    def speech_seconds(self) -> float:
        return self.acoustics.speech_seconds

    def __add__(self, other: SpeakerStatistics) -> SpeakerStatistics:
        return SpeakerStatistics(
            tuple(map(add, self.subbands, other.subbands, strict=True)),
            self.acoustics + other.acoustics,
            min(self.quality, other.quality, key=lambda quality: quality.snr_db),
            self.embedding + other.embedding,
        )


def extract_statistics(model: Model, samples: FloatArray) -> SpeakerStatistics:
    """Analyze one recording. Raise NoSpeechError or PoorAudioError if it is outside the model's enrollment limits."""
    limits = model.scorer.front_end.enrollment_limits
    utterance = model.scorer.front_end.extract_features(samples, limits.max_speech_seconds)
    if utterance.speech_seconds < limits.min_speech_seconds:
        raise NoSpeechError(
            f"The recording contains {utterance.speech_seconds:g} s of speech, and the minimum is "
            f"{limits.min_speech_seconds:g} s. Check the microphone, and record a few full sentences."
        )
    if error_message := find_enrollment_error(utterance, limits):
        raise PoorAudioError(error_message)
    embedding = model.compute_embedding(samples, utterance, is_enrollment=True)
    subbands = model.scorer.accumulate_statistics(utterance)
    return SpeakerStatistics(subbands, utterance.acoustics, utterance.quality, embedding)


def find_enrollment_error(utterance: Utterance, limits: QualityLimits) -> str | None:
    """Return a message for the end user if a voiceprint from `utterance` would risk false accepts."""
    if error_message := limits.find_error(utterance.quality):
        return error_message
    fine_structure = utterance.acoustics.fine_structure
    if limits.max_fine_structure is not None and fine_structure @ fine_structure > limits.max_fine_structure:
        return "The recording is heavily filtered, or has a loud tone. Turn off sound effects, or use another device."
    return None


def estimate_voiceprint(model: Model, statistics: SpeakerStatistics) -> Voiceprint:
    voiceprint = model.scorer.estimate_voiceprint(statistics.subbands, statistics.acoustics)
    return replace(voiceprint, embedding=statistics.embedding)
