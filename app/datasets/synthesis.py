"""Synthetic room impulse responses and non-speech audio. All waveforms are (samples,) float32 at SAMPLE_RATE."""

import numpy as np
import scipy.fft
from numpy.random import Generator

from app.engine import SAMPLE_RATE
from app.engine.arrays import FloatArray

WAVETABLE_SIZE = 2048


def apply_random_equalizer(rng: Generator, samples: FloatArray, gain_std_db: float) -> FloatArray:
    """Filter by a random piecewise-linear frequency response, as of a microphone or loudspeaker."""
    size = scipy.fft.next_fast_len(len(samples), real=True)
    knots = np.sort(rng.uniform(0, 1, 8)) ** 2
    gains = 10 ** (rng.normal(0, gain_std_db, len(knots)) / 20)
    response = np.interp(np.linspace(0, 1, size // 2 + 1), knots, gains).astype(np.float32)
    filtered: FloatArray = scipy.fft.irfft(scipy.fft.rfft(samples, size) * response, size)
    return filtered[: len(samples)]


def synthesize_impulse_response(rng: Generator) -> FloatArray:
    """Return a direct path, ten early reflections, and a noise tail with its own RT60 in each of eight bands."""
    rt60_seconds = np.exp(rng.uniform(np.log(0.12), np.log(1.1)))
    length = scipy.fft.next_fast_len(int(0.8 * rt60_seconds * SAMPLE_RATE), real=True)
    spectrum = scipy.fft.rfft(rng.standard_normal(length, np.float32))
    band = np.arange(8)[:, None]
    filters = np.maximum(0, 1 - np.abs(7 * np.sqrt(np.linspace(0, 1, len(spectrum))) - band))
    rt60s = rt60_seconds * np.exp(rng.uniform(-0.15, 0.03) * (band - 2) + rng.normal(0, 0.2, band.shape))
    envelopes = np.exp(rng.normal(0, 0.35, band.shape) - np.log(1000) * np.arange(length) / SAMPLE_RATE / rt60s)
    response: FloatArray = (scipy.fft.irfft(spectrum * filters.astype(np.float32), length) * envelopes).sum(axis=0)
    response /= np.linalg.norm(response)
    response[: rng.integers(8, 160)] = 0
    response[rng.integers(8, 500, 10)] += rng.normal(0, rng.uniform(0, 0.25), 10)
    response *= 10 ** (rng.uniform(-14, 6) / 20) / np.linalg.norm(response)
    response[0] = 1
    return response.astype(np.float32)


def synthesize_noise(rng: Generator, length: int) -> FloatArray:
    """Return `length` samples of colored noise, stationary or amplitude-modulated."""
    spectrum = scipy.fft.rfft(rng.normal(size=length))
    samples: FloatArray = scipy.fft.irfft(
        spectrum * (np.arange(len(spectrum)) + 20.0) ** rng.uniform(-1.2, 0.2), length
    )
    if rng.random() < 0.4:
        envelope = rng.random(2 + int(length / SAMPLE_RATE * rng.uniform(1, 12))) ** rng.uniform(1, 4)
        samples *= np.interp(np.linspace(0, len(envelope) - 1, length), np.arange(len(envelope)), envelope)
    return samples.astype(np.float32)


def synthesize_tones(rng: Generator, length: int) -> FloatArray:
    """Return `length` samples of mains hum, buzzers, dial tones, beeps or sirens."""
    time = np.arange(length) / SAMPLE_RATE
    samples = np.zeros(length)
    for _ in range(rng.integers(1, 3)):
        pitch_hz = rng.choice([50, 60, 100, 120, rng.uniform(80, 300), rng.uniform(300, 3000)])
        sweep = rng.choice([0, rng.uniform(0, 0.6)]) * np.sin(2 * np.pi * rng.uniform(0.05, 2) * time)
        samples += _run_oscillator(_sample_wavetable(rng), pitch_hz * np.exp(sweep))
    if rng.random() < 0.5:
        samples *= time * rng.uniform(0.5, 7) % 1 < rng.uniform(0.3, 0.8)
    return samples.astype(np.float32)


def synthesize_music(rng: Generator, length: int) -> FloatArray:
    """Return `length` samples of one to four pitched instruments and up to two drums."""
    samples = np.zeros(length)
    beat_samples = int(rng.uniform(0.09, 0.35) * SAMPLE_RATE)
    for _ in range(rng.integers(1, 5)):
        wavetable, base_hz, gain = _sample_wavetable(rng), 55 * 2 ** rng.uniform(0, 4), rng.uniform(0.2, 1)
        attack, decay = 10 ** rng.uniform(-2.7, -1), 10 ** rng.uniform(-1.2, 0.5)
        vibrato, step = rng.choice([0, rng.uniform(0, 0.02)]), beat_samples * rng.choice([1, 1, 2, 4])
        for start in range(0, length, step):
            time = np.arange(min(int(step * rng.uniform(0.7, 2.5)), length - start)) / SAMPLE_RATE
            pitch_hz = base_hz * 2 ** (rng.integers(-6, 7) / 12) * (1 + vibrato * np.sin(35 * time))
            envelope = np.minimum(1, np.minimum(time / attack, time[::-1] / 0.02)) * np.exp(-time / decay)
            samples[start : start + len(time)] += gain * rng.random() * envelope * _run_oscillator(wavetable, pitch_hz)
    for _ in range(rng.integers(0, 3)):
        since_onset = np.arange(length) % (beat_samples * rng.integers(1, 5)) / SAMPLE_RATE
        drum = apply_random_equalizer(rng, rng.normal(size=length), 15) * np.exp(-since_onset / rng.uniform(0.01, 0.12))
        samples += drum * rng.uniform(0.05, 0.6) * samples.std() / drum.std()
    return samples.astype(np.float32)


def _sample_wavetable(rng: Generator) -> FloatArray:
    """Return one period with random harmonics, (WAVETABLE_SIZE,), at unit power."""
    harmonics = np.arange(1, rng.choice([2, 5, 12, 30]))
    amplitudes = rng.lognormal(0, 0.8, len(harmonics)) * harmonics ** -rng.uniform(0.3, 2)
    period = scipy.fft.irfft(np.r_[0, amplitudes * np.exp(2j * np.pi * rng.random(len(harmonics)))], WAVETABLE_SIZE)
    wavetable: FloatArray = period / period.std()
    return wavetable


def _run_oscillator(wavetable: FloatArray, pitch_hz: FloatArray) -> FloatArray:
    """Render `wavetable` at the instantaneous frequencies `pitch_hz`, (samples,)."""
    samples: FloatArray = wavetable[(np.cumsum(pitch_hz) * (WAVETABLE_SIZE / SAMPLE_RATE)).astype(int) % WAVETABLE_SIZE]
    return samples
