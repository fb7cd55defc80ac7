"""Array types and length normalization."""

import math

import numpy as np
from numpy.typing import NDArray

type FloatArray = NDArray[np.floating]
type IntArray = NDArray[np.integer]
type BoolArray = NDArray[np.bool_]


def normalize_length(vector: FloatArray) -> FloatArray:
    """Scale `vector` to unit L2 norm. A zero vector stays zero."""
    return vector / max(math.sqrt(vector @ vector), 1e-12)
