"""Device effects: filters, codecs, noise suppression and gain control.

An effect that all speakers share raises non-target scores, so training and calibration must include them.
"""

import io
from collections.abc import Callable
from functools import partial

import numpy as np
import soundfile
import soxr
from numpy.random import Generator
from scipy import signal

from app.engine import SAMPLE_RATE
from app.engine.arrays import FloatArray

type Effect = Callable[[FloatArray], FloatArray]  # (samples,) to (samples,), both at SAMPLE_RATE; the length may change


def sample_effects(rng: Generator) -> tuple[Effect, ...]:
    """Return one or two random effects."""
    samplers = [
        *[_sample_low_pass] * 2,
        _sample_high_pass,
        _sample_notch,
        _sample_comb_filter,
        *[_sample_codec] * 2,
        _sample_noise_gate,
        _sample_compressor,
        _sample_speed_change,
    ]
    return tuple(samplers[index](rng) for index in rng.choice(len(samplers), rng.choice([1, 1, 2]), replace=False))


def change_speed(samples: FloatArray, factor: float) -> FloatArray:
    """Speed perturbation: multiply tempo and pitch by `factor`."""
    resampled: FloatArray = soxr.resample(samples, SAMPLE_RATE * factor, SAMPLE_RATE, "MQ")
    return resampled


def transcode(samples: FloatArray, sample_rate: int, file_format: str, codec: str, **options: object) -> FloatArray:
    """Encode and decode `samples` with libsndfile, preserving their level. `options` go to `soundfile.write`."""
    gain, buffer = np.float32(0.5 / (np.abs(samples).max() + 1e-12)), io.BytesIO()
    soundfile.write(buffer, samples * gain, sample_rate, codec, format=file_format, **options)
    decoded: FloatArray = soundfile.read(io.BytesIO(buffer.getvalue()), dtype="float32")[0] / gain
    return decoded


def _sample_low_pass(rng: Generator) -> Effect:
    sample_rate = 2 * rng.choice([rng.uniform(2000, 7000), rng.uniform(5000, 7600)])
    return lambda samples: soxr.resample(soxr.resample(samples, SAMPLE_RATE, sample_rate), sample_rate, SAMPLE_RATE)


def _sample_high_pass(rng: Generator) -> Effect:
    return _make_butterworth_filter(rng.integers(2, 9), rng.uniform(100, 600), "highpass")


def _sample_notch(rng: Generator) -> Effect:
    low_hz = rng.uniform(300, 5500)
    return _make_butterworth_filter(rng.integers(1, 7), (low_hz, low_hz * rng.uniform(1.05, 1.4)), "bandstop")


def _make_butterworth_filter(order: np.integer, cutoffs_hz: float | tuple[float, float], band_type: str) -> Effect:
    sections = signal.butter(order, cutoffs_hz, band_type, fs=SAMPLE_RATE, output="sos")  # type: ignore[call-overload]
    return lambda samples: signal.sosfilt(sections, samples).astype(np.float32)


def _sample_comb_filter(rng: Generator) -> Effect:
    """One strong reflection, as from a desk."""
    delay_samples, gain = round(2 ** rng.uniform(2, 8)), rng.uniform(0.4, 1)
    return lambda samples: samples + gain * np.roll(samples, delay_samples)


def _sample_codec(rng: Generator) -> Effect:
    # Not Vorbis: libsndfile's encoder crashes on long clips.
    level = rng.uniform(0.7, 0.97)
    codecs = [
        partial(transcode, file_format="MP3", codec="MPEG_LAYER_III", compression_level=level, bitrate_mode="CONSTANT"),
        partial(transcode, file_format="WAV", codec="IMA_ADPCM"),
        partial(transcode, file_format="WAV", codec="PCM_U8"),
    ]
    return partial(codecs[rng.choice(len(codecs), p=[0.75, 0.15, 0.1])], sample_rate=SAMPLE_RATE)


def _sample_noise_gate(rng: Generator) -> Effect:
    """Spectral gating: attenuate the STFT bins below a quantile of their frequency's magnitudes."""
    quantile, gain = rng.uniform(0.2, 0.7), 10 ** rng.uniform(-2.5, -0.5)

    def apply_gate(samples: FloatArray) -> FloatArray:
        spectra = signal.stft(samples, nperseg=512)[2]
        magnitudes = np.abs(spectra)
        spectra[magnitudes < np.quantile(magnitudes, quantile, axis=1, keepdims=True)] *= gain
        return np.asarray(signal.istft(spectra)[1], np.float32)

    return apply_gate


def _sample_compressor(rng: Generator) -> Effect:
    """Automatic gain control."""
    window, exponent = np.hanning(round(2 ** rng.uniform(9, 13))), rng.uniform(0.2, 0.5)

    def apply_compressor(samples: FloatArray) -> FloatArray:
        power = signal.oaconvolve(np.square(samples), window / window.sum(), "same")
        return np.asarray(samples / (power / (samples.var() + 1e-20) + 0.003) ** exponent, np.float32)

    return apply_compressor


def _sample_speed_change(rng: Generator) -> Effect:
    """Out-of-domain voices, such as children's, raise non-target scores as a shared device does."""
    factor = rng.choice([rng.uniform(0.8, 0.95), rng.uniform(1.1, 1.4)])
    return partial(change_speed, factor=float(factor))
