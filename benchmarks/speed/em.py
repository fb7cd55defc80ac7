"""One EM iteration, sharded as in training, against scikit-learn on the same frames and cores.

voxseal computes in float32. scikit-learn keeps the input dtype, so it is timed with both dtypes. Only its E and M steps
are timed: `fit` would add input validation and a second E step. Requires about 10 GB of memory.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial, reduce
from operator import add

import numpy as np
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

from app.engine.arrays import FloatArray
from app.engine.gmm import em
from app.engine.gmm.mixture import DiagonalGmm
from app.engine.gmm.statistics import accumulate_statistics
from app.training.ubm import FRAMES_PER_SHARD
from benchmarks.speed.context import BenchmarkContext
from benchmarks.speed.timing import format_ratio, limit_cpu_affinity, measure_interleaved, measure_seconds, print_table

COMPONENT_COUNT = 256
FEATURE_COUNTS = (13, 44)  # the paper model, and the default model's widest subband
DTYPES = ("float64", "float32")


def run_benchmark(context: BenchmarkContext) -> None:
    frame_count, round_count = context.select_size((1_000_000, 3), (20_000, 1))
    rows = []
    for core_count in sorted({1, len(os.sched_getaffinity(0))}):
        with limit_cpu_affinity(core_count):
            rows += [
                row
                for feature_count in FEATURE_COUNTS
                for row in _compare_implementations(frame_count, feature_count, core_count, round_count)
            ]
    print_table(
        f"One EM iteration: {COMPONENT_COUNT} Gaussians, {frame_count:,} frames, median of {round_count} rounds.",
        ["Cores", "Features", "voxseal", "scikit-learn", "dtype", "voxseal's speedup", "Max difference in means"],
        rows,
    )


def _compare_implementations(
    frame_count: int, feature_count: int, core_count: int, round_count: int
) -> list[list[object]]:
    rng = np.random.default_rng(0)
    centers = rng.normal(0, 0.5, (COMPONENT_COUNT, feature_count))  # overlapping components, as in speech
    rows = rng.normal(centers[rng.integers(COMPONENT_COUNT, size=frame_count)]).astype(np.float32)
    initial_gmm = DiagonalGmm.from_floored(
        np.full(COMPONENT_COUNT, 1 / COMPONENT_COUNT), rows[:COMPONENT_COUNT] / 2, np.ones_like(centers)
    )
    frames = np.ascontiguousarray(rows.T)
    shards = [frames[:, offset : offset + FRAMES_PER_SHARD] for offset in range(0, frame_count, FRAMES_PER_SHARD)]
    floor, means = em.compute_variance_floor(frames), {}

    def run_voxseal_iteration() -> None:
        with ThreadPoolExecutor(core_count) as pool:
            means["voxseal"] = em.estimate_parameters(
                reduce(add, pool.map(partial(accumulate_statistics, initial_gmm), shards)), floor
            ).means

    def run_sklearn_iteration(inputs: FloatArray) -> None:
        with threadpool_limits(core_count):
            (mixture := _convert_to_sklearn(initial_gmm, inputs.dtype.name))._m_step(inputs, mixture._e_step(inputs)[1])
        means[inputs.dtype.name] = mixture.means_

    iterations = {"voxseal": run_voxseal_iteration} | {
        dtype: partial(run_sklearn_iteration, rows.astype(dtype)) for dtype in DTYPES
    }
    durations = measure_interleaved(
        {name: lambda _, function=function: measure_seconds(function) for name, function in iterations.items()},
        round_count,
        warm_up=False,
    )
    return [
        [
            *(core_count, feature_count, f"{durations['voxseal']:.2f} s", f"{durations[dtype]:.2f} s", dtype),
            *(
                format_ratio(durations[dtype] / durations["voxseal"]),
                f"{np.abs(means[dtype] - means['voxseal']).max():.0e}",
            ),
        ]
        for dtype in DTYPES
    ]


def _convert_to_sklearn(initial_gmm: DiagonalGmm, dtype: str) -> GaussianMixture:
    mixture = GaussianMixture(COMPONENT_COUNT, covariance_type="diag")
    mixture.weights_, mixture.means_ = initial_gmm.weights.astype(dtype), initial_gmm.means.astype(dtype)
    mixture.precisions_cholesky_ = initial_gmm.variances.astype(dtype) ** -0.5
    return mixture
