"""Channel selection.

One is chosen and none are mixed: an average cancels channels of opposite polarity, colors a voice that reaches
two microphones at different times, and adds the noise of a channel without speech.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter1d

from app.audio.blocks import Block
from app.errors import AmbiguousChannelsError, InvalidRequestError

_WINDOWS_PER_SECOND = 10


def choose_channel(blocks: Iterable[Block], *, single_party: bool) -> int:
    """Return the index of the channel with the most activity above its noise floor."""
    measured = [_compute_levels(block) for block in blocks if len(block.samples) > 1]
    if not any(part.size for part in measured):
        return 0
    count = max(len(part) for part in measured)
    levels = np.hstack([part[np.minimum(np.arange(count), len(part) - 1)] for part in measured])
    noise_floor = np.sort(levels)[:, levels.shape[1] // 10, None]
    activity = np.maximum(levels - 2 * noise_floor, 0)
    # The level breaks the tie when no channel exceeds its noise floor.
    best = int(np.argmax((activity + levels / 1000).sum(axis=1)))
    if single_party:
        for other in range(count):
            if _has_exclusive_activity(activity[other], activity[best]) and _has_exclusive_activity(
                activity[best], activity[other]
            ):
                raise AmbiguousChannelsError(
                    f"Channels {min(best, other)} and {max(best, other)} take turns, like the two sides of a call. "
                    f"Choose the speaker's own with ?channel={min(best, other)} or ?channel={max(best, other)}."
                )
    return best


def take_channel(blocks: Iterable[Block], channel: int) -> Iterator[Block]:
    """Yield `channel` as mono blocks. A block with fewer channels contributes its last one."""
    count = 0
    for samples, rate in blocks:
        count = max(count, len(samples))
        if len(samples) > 1:
            samples = samples[[min(channel, len(samples) - 1)]]  # A copy: a view would keep every channel alive.
        yield Block(samples, rate)
    if channel >= count:
        raise InvalidRequestError(
            f"There is no channel {channel}: the audio has {count}, numbered from 0. Choose one of them, or omit it."
        )


def _compute_levels(block: Block) -> NDArray[np.float32]:
    """The RMS of each window, as (channels, windows), around 200 to 500 Hz, where speech has the highest SNR."""
    # A crude band-pass: sums over 1 ms cut the highs, and their differences cut DC, hum and rumble.
    samples, step = block.samples, block.rate // 1000
    steps = samples.shape[1] // step
    slopes = np.diff(np.einsum("cts->ct", samples[:, : steps * step].reshape(len(samples), steps, step)) / step)
    width = 1000 // _WINDOWS_PER_SECOND
    count = slopes.shape[1] // width
    windows = slopes[:, : count * width].reshape(len(slopes), count, width)
    levels: NDArray[np.float32] = np.sqrt(np.vecdot(windows, windows) / width)
    return levels


def _has_exclusive_activity(own: NDArray[np.float32], other: NDArray[np.float32]) -> bool:
    """Whether a channel is active for a second or more, and mostly, while the other is quiet."""
    own_peak, other_peak = (np.sort(activity)[-_WINDOWS_PER_SECOND // 2 :].min() for activity in (own, other))
    if own_peak <= other_peak / 30:  # 30 dB down is an unused channel, not a quiet party.
        return False
    active = own > own_peak / 10
    # Channels are normalized by their peaks, since gains differ. Adjacent windows allow for delay and reverberation.
    alone = active & (own * other_peak > 3 * maximum_filter1d(other, size=3) * own_peak)
    return bool(alone.sum() >= max(_WINDOWS_PER_SECOND, active.sum() / 2))
