from dataclasses import replace

import numpy as np
import pytest
import soxr
from numpy.testing import assert_allclose

from app.engine import SAMPLE_RATE
from app.engine.arrays import normalize_length
from app.engine.enrollment import estimate_voiceprint, extract_statistics
from app.engine.formats.model_file import load_model
from app.engine.gmm.compensation import (
    CHANNEL_FACTOR_COUNT,
    LEADING_DIRECTION_COUNT,
    AffineProjection,
    ChannelCompensation,
)
from app.engine.gmm.supervector import Supervector
from tests.audio.transcoding import example
from tests.engine.support import to_full_gmm
from tests.golden.support import read_golden


def test_similarity_equals_the_inner_product_of_fully_attenuated_supervectors():
    rng, count, size = np.random.default_rng(0), LEADING_DIRECTION_COUNT + 20, 200
    attenuation = np.linspace(0.9, 0.1, count)
    compensation = ChannelCompensation(
        relevance_factor=2,
        mean=rng.normal(size=size),
        directions=100 * np.eye(count, size, dtype=np.int8),
        attenuation=attenuation,
        speaker_projection=AffineProjection(np.eye(LEADING_DIRECTION_COUNT), np.zeros(LEADING_DIRECTION_COUNT)),
        channel_projection=AffineProjection(np.eye(CHANNEL_FACTOR_COUNT, count), np.zeros(CHANNEL_FACTOR_COUNT)),
    )
    enrolled, probe = (Supervector(values, [0, 30], np.ones(2), 0) for values in rng.normal(size=(2, size)))
    retained = np.r_[1 - attenuation, np.ones(size - count)]
    first, second = (retained * (each.values - compensation.mean) for each in (enrolled, probe))
    (compensated, enrollment_factors), probe_factors = (
        compensation.compensate_enrollment(enrolled),
        compensation.extract_factors(probe),
    )
    assert_allclose(compensated.values, first, atol=1e-5)
    by_subband = np.add.reduceat(normalize_length(first) * second, [0, 30])
    assert_allclose(
        enrollment_factors.compute_similarities(probe_factors)[:2] * probe_factors.norm, by_subband, rtol=1e-4
    )
    assert probe_factors.norm == pytest.approx(np.linalg.norm(second), rel=0.05)


def test_zero_attenuation_reduces_to_map_adaptation_of_the_means(model):
    method = model.scorer.voiceprint_method
    scorer = replace(
        model.scorer, voiceprint_method=replace(method, mean=0 * method.mean, attenuation=0 * method.attenuation)
    )
    statistics = extract_statistics(model, example("john", "enroll"))
    voiceprint = estimate_voiceprint(replace(model, scorer=scorer), statistics)
    for ubm, subband, means in zip(scorer.ubms, statistics.subbands, voiceprint.gmms, strict=True):
        expected = (subband.moments[:, 1:] + method.relevance_factor * ubm.pooled.means) / (
            subband.occupancies + method.relevance_factor
        )
        assert_allclose(to_full_gmm(ubm.pooled, means).means, expected, atol=1e-4)


def test_channel_overlap_detects_a_shared_device_rather_than_a_shared_speaker():
    model = load_model(read_golden("default"))  # fixed, since the margin depends on the trained factors

    def extract_factors(samples):
        return model.scorer.analyze_probe(model.scorer.front_end.extract_features(samples)).factors

    def band_limit(samples):
        return soxr.resample(soxr.resample(samples, SAMPLE_RATE, 7000), 7000, SAMPLE_RATE)

    john, john_again, cori = example("john", "probe-1"), example("john", "probe-2"), example("cori", "probe-1")
    method = model.scorer.voiceprint_method
    same_device = method.compute_channel_overlap(extract_factors(band_limit(john)), extract_factors(band_limit(cori)))[
        0
    ]
    assert same_device > method.compute_channel_overlap(extract_factors(john), extract_factors(john_again))[0] + 1
