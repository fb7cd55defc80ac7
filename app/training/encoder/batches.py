"""Training batches: random crops at several speeds, through simulated channels, computed on the training device.

Shapes: B crops, N samples, T frames, K FFT bins.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from app.training.encoder.network import normalize_bands

# A batch has an equal part for each. Every speed is a class of its own, since it sounds like another speaker.
SPEEDS = (1.0, 1.0, 0.9, 1.1)
DISTINCT_SPEEDS = tuple(dict.fromkeys(SPEEDS))
SAMPLING_EXPONENT, MAX_SAMPLING_SAMPLES = 0.7, 300 * 16_000  # of a speaker's duration
ROOM_PROBABILITY, NOISE_PROBABILITY, TELEPHONE_PROBABILITY = 0.4, 0.55, 0.25
PITCH_SHIFT_STRIDE = 5  # one crop in so many
KEPT_FRAME_SHARE = 0.9
ENVELOPE_CEPSTRA = 28  # below the period of the highest pitch


@dataclass(frozen=True, eq=False)
class Corpus:
    samples: Tensor  # float16: all recordings, concatenated
    starts: NDArray[np.int64]  # (recordings,)
    lengths: NDArray[np.int64]
    labels: NDArray[np.int64]  # speaker index from 0

    @property
    def speaker_count(self) -> int:
        return int(self.labels.max()) + 1


@dataclass(frozen=True, eq=False)
class Spectrogram:
    """The engine's short-time analysis, in PyTorch."""

    taper: Tensor  # (FFT size,)
    step_samples: int
    filter_bank: Tensor  # (K, bands)

    def compute_powers(self, samples: Tensor) -> Tensor:
        """(B, N) samples to (B, T, K) powers."""
        spectra: Tensor = torch.fft.rfft(samples.unfold(-1, len(self.taper), self.step_samples) * self.taper)
        return spectra.real.square() + spectra.imag.square()


@dataclass(frozen=True, eq=False)
class ChannelBank:
    noises: Tensor  # (count, samples), each of unit power
    rooms: Tensor  # (count, taps): impulse responses


def generate_batches(
    corpus: Corpus,
    spectrogram: Spectrogram,
    bank: ChannelBank,
    batch_size: int,
    crop_samples: int,
    rng: np.random.Generator,
) -> Iterator[tuple[Tensor, Tensor]]:
    """Endless (B, T, bands) features with their (B,) classes."""
    device, part_size = corpus.samples.device, batch_size // len(SPEEDS)
    cumulative = _compute_sampling_weights(corpus, round(crop_samples * max(SPEEDS)) + 1).cumsum()
    room_spectra = torch.fft.rfft(bank.rooms, crop_samples)
    responses = _draw_frequency_responses(4096, len(spectrogram.filter_bank), rng).to(device)
    source_samples = np.array([2 * round(crop_samples * speed / 2) for speed in SPEEDS])
    speed_classes = np.repeat([DISTINCT_SPEEDS.index(speed) for speed in SPEEDS], part_size)
    while True:
        chosen = np.searchsorted(cumulative, rng.random(len(speed_classes)) * cumulative[-1], "right")
        starts = corpus.starts[chosen] + rng.integers(corpus.lengths[chosen] - source_samples.repeat(part_size) + 1)
        indices = torch.from_numpy(np.stack([starts, corpus.labels[chosen] * len(DISTINCT_SPEEDS) + speed_classes]))
        indices = indices.to(device)
        spectra = torch.cat(
            [
                _read_spectra(corpus.samples, part, int(count), crop_samples)
                for part, count in zip(torch.split(indices[0], part_size), source_samples, strict=True)
            ]
        )
        samples = _add_room_and_noise(spectra, room_spectra, bank.noises)
        powers = spectrogram.compute_powers(samples)
        powers[::PITCH_SHIFT_STRIDE] = _shift_pitch(powers[::PITCH_SHIFT_STRIDE])
        response = responses[torch.randint(len(responses), (len(powers),), device=device)]
        yield _degrade_bands(powers * response[:, None] @ spectrogram.filter_bank, response, spectrogram), indices[1]


def _compute_sampling_weights(corpus: Corpus, min_length: int) -> NDArray[np.float64]:
    lengths = corpus.lengths * (corpus.lengths >= min_length)
    totals = np.bincount(corpus.labels, lengths)[corpus.labels].clip(1)
    weights: NDArray[np.float64] = lengths / totals * totals.clip(max=MAX_SAMPLING_SAMPLES) ** SAMPLING_EXPONENT
    return weights


def _read_spectra(samples: Tensor, starts: Tensor, source_samples: int, crop_samples: int) -> Tensor:
    """Cutting or padding the spectrum of `source_samples` resamples them to `crop_samples`."""
    spectra: Tensor = torch.fft.rfft(samples.unfold(0, source_samples, 1)[starts].float())
    return torch.nn.functional.pad(spectra, (0, crop_samples // 2 + 1 - spectra.shape[1]))


def _add_room_and_noise(spectra: Tensor, room_spectra: Tensor, noises: Tensor) -> Tensor:
    """The convolution is circular: the tail that wraps around stands for the speech before the crop."""
    count, device = len(spectra), spectra.device
    rooms = room_spectra[torch.randint(len(room_spectra), (count,), device=device)]
    samples: Tensor = torch.fft.irfft(torch.where(_draw_mask(spectra, ROOM_PROBABILITY), spectra * rooms, spectra))
    samples *= samples.shape[1] ** 0.5 / (samples.norm(dim=1, keepdim=True) + 1e-9)
    windows = noises.unfold(1, samples.shape[1], 1)
    noise = windows[tuple(torch.randint(size, (count,), device=device) for size in windows.shape[:2])]
    samples.addcmul_(noise, 10 ** (-_draw_uniform(samples, 2, 25) / 20) * _draw_mask(samples, NOISE_PROBABILITY))
    headroom = torch.where(_draw_mask(samples, 0.04), _draw_uniform(samples, 1.5, 4), torch.inf)
    return samples.clamp_(-headroom, headroom)


def _shift_pitch(powers: Tensor) -> Tensor:
    """Stretch the harmonics under an unchanged envelope, as a speaker's mood and effort do."""
    bins = torch.arange(powers.shape[2], device=powers.device)
    basis = torch.cos(torch.pi * (bins[:, None] + 0.5) * bins[:ENVELOPE_CEPSTRA] / len(bins))
    basis /= basis.norm(dim=0)
    logs = (powers + 1e-6).log()
    envelope = logs @ basis @ basis.T
    factors = (0.02 + 0.13 * torch.randn_like(powers[:, :1, :1])).exp()
    sources = (bins / factors).round().long()
    sources = torch.where(sources < len(bins), sources, bins)
    return (envelope + (logs - envelope).gather(2, sources.expand_as(logs))).exp()


def _degrade_bands(bands: Tensor, response: Tensor, spectrogram: Spectrogram) -> Tensor:
    """Quantization noise, codec errors, gain control, noise suppression, the VAD's choice of frames, and masks."""
    _, frame_count, band_count = bands.shape
    levels = bands.mean(2, keepdim=True)
    passband = ((response > 0).float() @ spectrogram.filter_bank)[:, None]
    quantization = (
        10 ** _draw_uniform(bands, -5, -3) * _draw_mask(bands, 0.3) * passband / passband.mean(2, keepdim=True)
    )
    bands = bands + levels * quantization * 2 * torch.rand_like(bands)
    bands = bands * (torch.randn_like(bands) * _draw_uniform(bands, 0, 0.5) * _draw_mask(bands, 0.2)).exp()
    relative_levels = levels / (levels.mean(1, keepdim=True) + 1e-20)
    bands = bands * (relative_levels + 0.01) ** (-_draw_uniform(bands, 0, 0.4) * _draw_mask(bands, 0.1))
    background = (
        (bands + 1e-20).log().mean(1, keepdim=True).exp() * _draw_uniform(bands, 0, 0.7) * _draw_mask(bands, 0.12)
    )
    bands = bands * (bands / (bands + background + 1e-20)).square().clamp(min=0.02)

    times = torch.arange(frame_count, device=bands.device)
    priorities = torch.where(_draw_mask(levels, 0.6), levels, times[:, None].float())[..., 0]
    kept = priorities.topk(int(KEPT_FRAME_SHARE * frame_count), sorted=False).indices.sort().values
    features = normalize_bands(bands.gather(1, kept[..., None].expand(-1, -1, band_count)))
    distances = (torch.arange(band_count, device=bands.device) - _draw_uniform(bands, 0, band_count)).abs()
    return features.masked_fill((distances < _draw_uniform(bands, 0, 4)) & _draw_mask(bands, 0.4), 0)


def _draw_frequency_responses(count: int, bin_count: int, rng: np.random.Generator) -> Tensor:
    """(count, K) power gains of microphones, low-pass filters and telephone lines. Zero is beyond the sample rate."""
    hz = np.linspace(1, 8000, bin_count)
    responses = []
    for _ in range(count):
        gains = 10 ** (np.interp(hz, 8000 * np.sort(rng.random(8)) ** 2, rng.normal(0, 5, 8)) / 10)
        if rng.random() < TELEPHONE_PROBABILITY:
            low_hz, order = rng.uniform(200, 350) if rng.random() < 0.7 else 60, 2 * rng.integers(2, 7)
            gains *= (hz < rng.uniform(3600, 4000)) / (
                1 + (low_hz / hz) ** order + (hz / rng.uniform(3300, 3900)) ** (2 * order)
            )
        else:
            gains *= hz < (rng.uniform(4000, 8000) if rng.random() < 0.12 else np.inf)
            gains /= 1 + (rng.uniform(60, 400) * (rng.random() < 0.15) / hz) ** (2 * rng.integers(1, 5))
        responses.append(gains)
    return torch.tensor(np.array(responses), dtype=torch.float32)


def _draw_uniform(like: Tensor, low: float, high: float) -> Tensor:
    """One value for each crop, broadcastable to `like`."""
    return low + (high - low) * torch.rand((len(like), *[1] * (like.dim() - 1)), device=like.device)


def _draw_mask(like: Tensor, probability: float) -> Tensor:
    return _draw_uniform(like, 0, 1) < probability
