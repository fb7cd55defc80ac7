"""Speaker verification on arrays, from mono samples to a verdict, with no I/O.

The modules here are the entry points; the subpackages are the stages. Array shapes use T for frames, D for feature
dimensions, M for Gaussian components and N for trials. Time is the last axis, so reductions run on contiguous rows.
"""

SAMPLE_RATE = 16_000
DEFAULT_FALSE_ACCEPT_RATE = 0.002
