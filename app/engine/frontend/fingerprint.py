"""Audio fingerprints for replay detection, robust to re-encoding, resampling, gain changes and trimming.

After Haitsma and Kalker, each frame has 32 bits: the sign of the change over time of the difference between adjacent
bands. The bits follow the fine timing of the harmonics, which no speaker reproduces, and contain no levels.
They do not depend on a model, so they survive upgrades. `compute_fingerprint` therefore defines a stored format.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter1d

from app.engine.arrays import IntArray
from app.engine.frontend.spectrum import SpectrumConfig
from app.engine.frontend.waveform import Waveform

type Fingerprint = NDArray[np.uint32]  # (T,): 0 for an inactive frame
FRAME_DTYPE, BITS_PER_FRAME = np.dtype("<u4"), 32

SPECTRUM_CONFIG = SpectrumConfig("hann", 32, 16, mel_band_count=64, mel_low_hz=20, mel_high_hz=7600, preemphasis=0.97)
BANDS = slice(8, 41)  # about 300 to 3,000 Hz, which every telephone channel and codec preserves
LAG_FRAMES = 3
ACTIVITY_FLOOR = 0.001  # relative to the local peak power; weaker frames are dominated by codec noise
PEAK_WINDOW_FRAMES = 63

KEY_BITS, KEY_SHIFTS = 11, np.array([[0], [11], [21]], FRAME_DTYPE)  # a frame is indexed by three bit ranges
MAX_FRAMES_PER_KEY = 16  # bounds the work for periodic audio
CANDIDATE_OFFSET_COUNT = 12
# The maximum bit error rate of a replay, by the number of consecutive active frames. Unrelated audio has 0.5.
REPLAY_BIT_ERROR_RATES = {32: 0.24, 64: 0.33, 128: 0.385}
DUPLICATE_COVERAGE, DUPLICATE_BIT_ERROR_RATE = 0.8, 0.3


def compute_fingerprint(waveform: Waveform) -> Fingerprint:
    if waveform.is_silent:
        return np.zeros(0, FRAME_DTYPE)
    mel_power = waveform.get_spectrum(SPECTRUM_CONFIG).mel_power[BANDS]
    padded = np.concatenate([mel_power[:, :1], mel_power, mel_power[:, -1:]], axis=1)
    smoothed = padded[:, :-2] + mel_power + padded[:, 2:] + 1e-20
    log_power = np.log(smoothed)
    slopes = log_power[1:] - log_power[:-1]
    bits = np.ascontiguousarray((slopes[:, LAG_FRAMES:] > slopes[:, :-LAG_FRAMES]).T)
    frame_power = smoothed.sum(axis=0)
    is_active = frame_power > ACTIVITY_FLOOR * maximum_filter1d(frame_power, PEAK_WINDOW_FRAMES)
    frames = np.packbits(bits, axis=1).view(FRAME_DTYPE)[:, 0]
    fingerprint: Fingerprint = frames * (is_active[LAG_FRAMES:] & is_active[:-LAG_FRAMES])
    return fingerprint


def contains_replay(fingerprint: Fingerprint, references: Sequence[Fingerprint]) -> bool:
    """Whether any segment of at least half a second occurs in one of `references`."""
    bit_errors, offset_indices = _count_bit_errors(fingerprint, references)
    # The jump between offsets keeps a segment from spanning two of them.
    cumulative = bit_errors.cumsum(dtype=int) + offset_indices * BITS_PER_FRAME * max(REPLAY_BIT_ERROR_RATES)
    return any(
        (cumulative[length:] - cumulative[:-length] < BITS_PER_FRAME * length * max_rate).any()
        for length, max_rate in REPLAY_BIT_ERROR_RATES.items()
    )


def is_duplicate(fingerprint: Fingerprint, references: Sequence[Fingerprint]) -> bool:
    """Whether at least DUPLICATE_COVERAGE of the active frames occur in one of `references`."""
    bit_errors, offset_indices = _count_bit_errors(fingerprint, references)
    min_frame_count = max(min(REPLAY_BIT_ERROR_RATES), DUPLICATE_COVERAGE * np.count_nonzero(fingerprint))
    frame_counts, error_counts = np.bincount(offset_indices), np.bincount(offset_indices, bit_errors)
    is_match = error_counts < BITS_PER_FRAME * DUPLICATE_BIT_ERROR_RATE * frame_counts
    return bool(((frame_counts >= min_frame_count) & is_match).any())


def _count_bit_errors(query: Fingerprint, references: Sequence[Fingerprint]) -> tuple[IntArray, IntArray]:
    """For each candidate offset and each frame that is active on both sides: the bit errors, and the offset's index."""
    padding, active_indices = np.zeros(1, FRAME_DTYPE), np.flatnonzero(query)
    reference = np.concatenate([padding, *references, padding])
    aligned = reference.take(_find_candidate_offsets(query, reference)[:, None] + active_indices, mode="clip")
    both_active = np.flatnonzero(aligned != 0)
    return np.bitwise_count(aligned ^ query[active_indices]).take(both_active), both_active // len(active_indices)


def _find_candidate_offsets(query: Fingerprint, reference: Fingerprint) -> IntArray:
    """Return the offsets of `query` in `reference` at which the most keys match, through an inverted index."""
    (query_keys, query_frames), (reference_keys, reference_frames) = _compute_keys(query), _compute_keys(reference)
    key_counts = np.bincount(query_keys, minlength=len(KEY_SHIFTS) << KEY_BITS)
    postings, posting_starts = query_frames.take(query_keys.argsort(), mode="wrap"), key_counts.cumsum() - key_counts
    matches = np.flatnonzero(key_counts.astype(bool).take(reference_keys))
    matched_keys = reference_keys[matches].astype(np.intp)
    hits = np.minimum(key_counts[matched_keys], MAX_FRAMES_PER_KEY)
    posting_indices = (posting_starts[matched_keys] - hits.cumsum() + hits).repeat(hits) + np.arange(hits.sum())
    offsets = np.tile(reference_frames + len(query), len(KEY_SHIFTS))[matches].repeat(hits) - postings[posting_indices]
    histogram = np.bincount(offsets, minlength=CANDIDATE_OFFSET_COUNT + 1)
    return np.argpartition(-histogram, CANDIDATE_OFFSET_COUNT)[:CANDIDATE_OFFSET_COUNT] - len(query)


def _compute_keys(fingerprint: Fingerprint) -> tuple[IntArray, IntArray]:
    """Return the (3 * A,) index keys of the A active frames, ordered by bit range, and their (A,) frame indices."""
    active_indices = np.flatnonzero(fingerprint)
    keys = (fingerprint[active_indices] >> KEY_SHIFTS) & (2**KEY_BITS - 1)
    return (keys | np.arange(len(KEY_SHIFTS), dtype=FRAME_DTYPE)[:, None] << KEY_BITS).ravel(), active_indices
