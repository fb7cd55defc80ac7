"""Half-precision storage. Its three significant digits suffice for features and for averages of them."""

import numpy as np

from app.engine.arrays import FloatArray

FLOAT16_MAX = np.finfo(np.float16).max
MIN_VECTORIZED_SIZE = 1000  # below this, the overhead of the extra NumPy calls dominates


def to_float16(array: FloatArray) -> FloatArray:
    """Fall back to float32 if a value would overflow."""
    return array.astype(np.float16 if np.abs(array).max(initial=0) <= FLOAT16_MAX else np.float32)


def to_float32(array: FloatArray) -> FloatArray:
    """Convert finite float16 values by bit manipulation, which is faster than NumPy's element-wise cast."""
    if array.dtype != np.float16 or array.size < MIN_VECTORIZED_SIZE:
        return array.astype(np.float32, copy=False)
    bits = array.view(np.int16).astype(np.int32)
    bits <<= 13
    bits &= ~0x70000000  # the sign extension
    floats = bits.view(np.float32)
    floats *= np.float32(2**112)  # the difference between the exponent biases
    return floats
