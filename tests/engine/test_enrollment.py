import numpy as np
import pytest
from scipy import signal

from app.engine import SAMPLE_RATE
from app.engine.enrollment import estimate_voiceprint, extract_statistics
from app.engine.formats.speaker_data import dump_statistics, dump_voiceprint, load_statistics, load_voiceprint
from app.engine.verification import verify_samples
from app.errors import PoorAudioError
from tests.audio.transcoding import example
from tests.engine.support import generate_noise


def test_notch_filtered_recording_is_not_enrolled(model):
    notch = signal.butter(6, (2200, 3000), "bandstop", fs=SAMPLE_RATE, output="sos")
    with pytest.raises(PoorAudioError, match="heavily filtered"):
        extract_statistics(model, signal.sosfilt(notch, example("john", "enroll")).astype(np.float32))


def test_noisy_recording_is_not_enrolled(model):
    speech = example("john", "enroll")
    with pytest.raises(PoorAudioError, match="quieter place"):
        extract_statistics(model, speech + generate_noise(40, 0.3 * speech.std())[: len(speech)])


def test_long_enrollment_still_rejects_a_nontarget(model):
    voiceprint = estimate_voiceprint(model, extract_statistics(model, np.tile(example("cori", "enroll"), 10)))
    assert (
        verify_samples(model, voiceprint, example("ljspeech", "probe-1"), model.get_thresholds(0.002)).verdict
        == "reject"
    )


def test_summed_statistics_give_the_same_score_after_serialization(model):
    parts = [extract_statistics(model, example("john", f"probe-{number}")) for number in range(1, 5)]
    stored = [load_statistics(dump_statistics(part)) for part in reversed(parts)]
    total = sum(stored[1:], stored[0])
    assert total.speech_seconds == pytest.approx(sum(part.speech_seconds for part in parts))
    voiceprints = (
        estimate_voiceprint(model, sum(parts[1:], parts[0])),
        load_voiceprint(dump_voiceprint(estimate_voiceprint(model, total))),
    )
    fresh, reloaded = (
        verify_samples(model, each, example("john", "probe-5"), model.get_thresholds(0.002)) for each in voiceprints
    )
    assert reloaded.verdict == "accept"
    assert reloaded.score == pytest.approx(fresh.score, abs=0.1)
