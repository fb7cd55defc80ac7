"""A tiny model and its variants, and pairs of replicas. Tests that use them don't depend on the shipped model."""

from contextlib import contextmanager
from dataclasses import replace
from functools import cache

import numpy as np

from app.engine.formats.model_file import dump_model, load_model
from app.errors import VoxsealError
from app.services.verification_commits import PendingVerification, commit_verification
from app.services.verifications import verify_batch
from app.settings import Settings
from tests.api.support import run_test_server
from tests.golden.support import read_golden


@cache
def load_tiny_model():
    """Its calibration is too small to support the default false-accept rate."""
    return load_model(read_golden("compensated-calibrated"))


def with_thresholds(accept=0.0, reject=0.0, lowest_rate=1e-4):
    model = load_tiny_model()
    points = replace(
        model.rule.operating_points,
        false_accept_rates=np.array([lowest_rate, 1.0]),
        accept_thresholds=np.full(2, float(accept)),
        reject_threshold=float(reject),
    )
    return replace(model, rule=replace(model.rule, operating_points=points))


def update_settings(settings, **changes):
    return Settings(**{**settings.model_dump(), **changes})


def with_initial_model(settings, model=None, **changes):
    (file := settings.data_dir / "first.voxseal").write_bytes(dump_model(model or with_thresholds()))
    return update_settings(settings, model=str(file), **changes)


@contextmanager
def run_replicas(settings):
    with run_test_server(settings) as first, run_test_server(settings) as second:
        yield first, second


def verify_and_commit(runtime, requests):
    """Return a verification or an error for each request. Like the route, commit those that the batch left pending."""

    def commit_result(result):
        if isinstance(result, Exception):
            return result
        if not isinstance(result.verification, PendingVerification):
            return result.verification
        try:
            return commit_verification(runtime, result.verification)
        except VoxsealError as error:
            return error

    results = []
    while remaining := requests[len(results) :]:
        results += map(commit_result, verify_batch(runtime, remaining))
    return results
