"""The storage format of enrollment audio."""

import io
import math

import numpy as np
import soundfile
from numpy.typing import NDArray

from app.engine import SAMPLE_RATE


def compress(samples: NDArray[np.float32]) -> bytes:
    """Mono 16 kHz samples as a 16-bit FLAC file, which `decode` reads back.

    Audio that would clip, or be lost to quantization, is first scaled by a power of two. That changes nothing but the
    level, which says nothing about the speaker.
    """
    peak = float(np.abs(samples).max(initial=0))
    if not 0.25 <= peak <= 1:
        samples = np.ldexp(samples, -math.frexp(peak)[1])
    file = io.BytesIO()
    soundfile.write(file, samples, SAMPLE_RATE, "PCM_16", format="FLAC")
    return file.getvalue()
