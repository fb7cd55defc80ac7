"""The default model on the example voices, on non-speech and on degraded audio."""

import numpy as np
import pytest
import soxr
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from app.datasets import synthesis
from app.engine import SAMPLE_RATE
from app.engine.enrollment import extract_statistics
from app.engine.verification import has_other_speaker
from app.errors import NoSpeechError, PoorAudioError
from tests.audio.transcoding import example
from tests.engine.support import VOICES, generate_noise

TIME = np.arange(20 * SAMPLE_RATE) / SAMPLE_RATE
NON_SPEECH = {
    "silence": np.zeros_like(TIME),
    "offset": np.full_like(TIME, 0.3),
    "click": (TIME == 3) * 1.0,
    "hum": sum(np.sin(2 * np.pi * 50 * harmonic * TIME) / harmonic for harmonic in range(1, 12)),
    "tone": np.sin(2 * np.pi * 440 * TIME),
    "key tones": (np.sin(2 * np.pi * 697 * TIME) + np.sin(2 * np.pi * 1209 * TIME)) * (TIME % 0.3 < 0.15),
    "sweep": signal.chirp(TIME, 80, 20, 4000),
    "square wave": signal.square(2 * np.pi * 130 * TIME) * (TIME % 0.7 < 0.4),
    "hiss": np.random.default_rng(0).normal(size=len(TIME)),
    "pulsing hiss": np.random.default_rng(0).normal(size=len(TIME)) * np.sin(2 * np.pi * 2 * TIME) ** 2,
    **{f"music {seed}": synthesis.synthesize_music(np.random.default_rng(seed), len(TIME)) for seed in range(4)},
}


def apply_low_pass(samples, hz):
    return soxr.resample(soxr.resample(samples, SAMPLE_RATE, 2 * hz), 2 * hz, SAMPLE_RATE)


@pytest.mark.parametrize("target", VOICES)
@pytest.mark.parametrize("speaker", VOICES)
def test_each_example_is_accepted_as_its_own_voice_only(run_trial, target, speaker):
    verdicts = {run_trial(target, example(speaker, f"probe-{number}")).verdict for number in range(1, 6)}
    assert verdicts == {"accept"} if target == speaker else "accept" not in verdicts


@pytest.mark.parametrize("name", NON_SPEECH)
def test_non_speech_is_neither_scored_nor_enrolled(model, run_trial, name):
    samples = NON_SPEECH[name].astype(np.float32)
    decision = run_trial("john", samples)
    assert (decision.verdict, decision.reason, decision.score) == ("undecided", "no_speech", None)
    with pytest.raises(NoSpeechError):
        extract_statistics(model, samples)


@given(st.integers(0, SAMPLE_RATE), st.integers(0, 4 * SAMPLE_RATE))
def test_probe_under_one_second_is_not_scored(run_trial, length, start):
    decision = run_trial("john", example("john", "probe-1")[start : start + length])
    assert decision.reason in ("no_speech", "not_enough_speech")
    assert decision.detail


@pytest.mark.parametrize("gain", [1e-6, 10 ** (-30 / 20), -1, 2**31])
def test_score_is_invariant_to_gain(run_trial, gain):
    probe = example("john", "probe-1")
    assert run_trial("john", probe * np.float32(gain)).score == pytest.approx(run_trial("john", probe).score, abs=0.05)


@pytest.mark.parametrize("target", ["john", "cori"])
@pytest.mark.parametrize("level", [0, 0.002])
def test_verdict_is_invariant_to_padding_with_noise(run_trial, target, level):
    speech, padded = example("john", "probe-1"), generate_noise(60, level)
    segment = slice(27 * SAMPLE_RATE, 27 * SAMPLE_RATE + len(speech))
    padded[segment] += speech
    padded_decision, trimmed = run_trial(target, padded), run_trial(target, padded[segment])
    assert padded_decision.verdict == trimmed.verdict == ("accept" if target == "john" else "reject")
    assert padded_decision.speech_seconds == pytest.approx(trimmed.speech_seconds, abs=0.3)


def test_bandwidth_of_upsampled_telephone_audio_is_detected(run_trial):
    assert run_trial("john", example("john", "probe-1")).quality.bandwidth_hz > 7000
    assert 3400 <= run_trial("john", apply_low_pass(example("john", "probe-1"), 4000)).quality.bandwidth_hz <= 4300


@pytest.mark.parametrize(
    ("degrade", "advice"),
    [
        (lambda samples: samples.clip(-0.3 * samples.std(), 0.3 * samples.std()), "Lower the microphone's gain"),
        (lambda samples: apply_low_pass(samples, 1600), "Uncover the microphone"),
    ],
    ids=["clipped", "muffled"],
)
def test_poor_audio_is_rejected_with_advice(model, run_trial, degrade, advice):
    decision = run_trial("john", degrade(example("john", "probe-1")))
    assert (decision.reason, decision.score) == ("poor_audio", None)
    assert advice in decision.detail
    with pytest.raises(PoorAudioError, match=advice):
        extract_statistics(model, degrade(example("john", "enroll")))


@pytest.mark.parametrize("rate", [8000, 16_000, 44_100, 48_000])
def test_clipping_is_detected_at_any_sample_rate(run_trial, rate):
    samples = soxr.resample(example("john", "probe-1"), SAMPLE_RATE, rate)
    clipped = samples.clip(-0.6 * samples.std(), 0.6 * samples.std())
    qualities = [run_trial("john", soxr.resample(each, rate, SAMPLE_RATE)).quality for each in (samples, clipped)]
    assert qualities[0].clipped_fraction == 0
    assert qualities[1].clipped_fraction == pytest.approx(np.mean(clipped != samples), abs=0.15)


def test_quality_is_measured_on_the_scored_speech(run_trial):
    muffled = np.tile(apply_low_pass(example("john", "enroll"), 1600), 2)
    assert run_trial("john", np.concatenate([muffled, example("john", "probe-1")])).reason == "poor_audio"


@pytest.mark.parametrize("seconds", [0.3, 0.5, 1, 2])
def test_looped_nontarget_syllables_are_not_accepted(run_trial, seconds):
    for speaker, target in [("cori", "ljspeech"), ("ljspeech", "cori"), ("cori", "john")]:
        for fragment in example(speaker, "enroll")[: 10 * round(seconds * SAMPLE_RATE)].reshape(10, -1):
            assert run_trial(target, np.resize(fragment, 20 * SAMPLE_RATE)).verdict != "accept"


def test_probe_is_truncated_to_max_speech_seconds(run_trial):
    decision = run_trial("john", np.tile(example("john", "enroll"), 3))
    assert decision.speech_seconds == 30


@pytest.mark.parametrize("voice", VOICES)
@pytest.mark.parametrize("direct_to_reverberant_db", [0, -10])
def test_reverberant_speech_is_scored(run_trial, voice, direct_to_reverberant_db):
    rt60_samples = round(1.2 * SAMPLE_RATE)
    response = generate_noise(1.2, 1) * np.logspace(0, -3, rt60_samples, dtype=np.float32)
    response[0] = np.linalg.norm(response) * 10 ** (direct_to_reverberant_db / 20)
    for number in 1, 2:
        decision = run_trial(voice, signal.fftconvolve(example(voice, f"probe-{number}"), response))
        assert decision.score is not None, decision.detail


def test_other_speaker_is_detected(model, voiceprints):
    assert has_other_speaker(model, voiceprints["cori"], example("ljspeech", "enroll"))
    late = np.concatenate([example("cori", "enroll")] * 2 + [example("john", "enroll")] * 2)
    assert has_other_speaker(model, voiceprints["cori"], late)
    assert not has_other_speaker(model, voiceprints["cori"], example("cori", "probe-1"))
