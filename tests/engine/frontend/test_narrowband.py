"""Telephone audio that a gateway upsampled. The model is fixed or the shipped one."""

import io
from dataclasses import replace

import av
import numpy as np
import pytest
import soundfile
import soxr

from app.audio.decoding import decode
from app.engine import SAMPLE_RATE
from app.engine.enrollment import estimate_voiceprint, extract_statistics
from app.engine.frontend.narrowband import NarrowbandFilter
from app.engine.frontend.spectrum import SpectrumConfig
from app.engine.frontend.waveform import Waveform
from app.engine.verification import verify_samples
from tests.audio.transcoding import example
from tests.engine.neural.support import create_fused_model
from tests.engine.support import VOICES

TELEPHONE_RATE = 8000


def upsample_with_ffmpeg(samples, rate):
    frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
    frame.rate, resampler = TELEPHONE_RATE, av.AudioResampler(rate=rate)
    return np.concatenate([each.to_ndarray()[0] for each in resampler.resample(frame) + resampler.resample(None)])


def upsample_linearly(samples, rate):
    return np.interp(np.arange(0, len(samples), TELEPHONE_RATE / rate), np.arange(len(samples)), samples)


UPSAMPLERS = {
    "soxr": lambda samples, rate: soxr.resample(samples, TELEPHONE_RATE, rate),
    "FFmpeg": upsample_with_ffmpeg,
    "linear": upsample_linearly,
    "zero-order hold": lambda samples, rate: samples.repeat(rate // TELEPHONE_RATE),
}


def decode_as_wav(samples, rate):
    soundfile.write(file := io.BytesIO(), samples, rate, "PCM_16", format="WAV")
    return decode(file.getvalue())


def is_filtered(samples):
    spectrum = Waveform(samples).get_spectrum(SpectrumConfig())
    return NarrowbandFilter().apply(spectrum, samples) is not spectrum


@pytest.fixture(scope="module", params=["fixed", "default"])
def filtering_model(request, model):
    if request.param == "default":
        return model
    fixed = create_fused_model()
    front_end = replace(fixed.scorer.front_end, narrowband=NarrowbandFilter())
    return replace(fixed, scorer=replace(fixed.scorer, front_end=front_end))


@pytest.mark.parametrize("voice", VOICES)
def test_score_does_not_depend_on_the_upsampler(filtering_model, voice):
    model, thresholds = filtering_model, filtering_model.get_thresholds(0.01)
    voiceprint = estimate_voiceprint(model, extract_statistics(model, example(voice, "enroll")))
    telephone = soxr.resample(example(voice, "probe-1") / 2, SAMPLE_RATE, TELEPHONE_RATE)

    def compute_score(samples, rate):
        decoded = decode_as_wav(samples, rate)
        assert is_filtered(decoded)
        return verify_samples(model, voiceprint, decoded, thresholds).score

    scores = {
        (name, rate): compute_score(upsample(telephone, rate), rate)
        for name, upsample in UPSAMPLERS.items()
        for rate in (16_000, 48_000)
    }
    assert scores == pytest.approx(dict.fromkeys(scores, compute_score(telephone, TELEPHONE_RATE)), abs=1, rel=0.1)


@pytest.mark.parametrize("voice", VOICES)
def test_wideband_speech_is_not_filtered_however_much_silence_surrounds_it(voice):
    assert not is_filtered(example(voice, "enroll"))
    speech = example(voice, "probe-1")[: 3 * SAMPLE_RATE]
    assert not is_filtered(speech)
    for offset in range(0, 20_000, 2500):
        assert not is_filtered(np.pad(speech, (offset, 57 * SAMPLE_RATE - offset)))
