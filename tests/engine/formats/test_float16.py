import numpy as np
from numpy.testing import assert_array_equal

from app.engine.formats.float16 import to_float16, to_float32


def test_values_beyond_float16_range_are_stored_as_float32():
    assert_array_equal(to_float32(to_float16(np.array([[3.0, 1e6]]))), [[3, 1e6]])


def test_every_finite_float16_round_trips():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    values = halves[np.isfinite(halves)].astype(np.float32)
    assert to_float32(to_float16(values)).tobytes() == values.tobytes()
