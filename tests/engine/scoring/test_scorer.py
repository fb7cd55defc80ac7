from dataclasses import replace

import numpy as np
from numpy.testing import assert_allclose

from tests.audio.transcoding import example
from tests.engine.support import compute_reference_log_likelihoods, to_full_gmm


def test_frame_llrs_match_the_reference(model, voiceprints):
    scorer, voiceprint = replace(model.scorer, background_method="pooled"), voiceprints["john"]
    utterance = scorer.front_end.extract_features(example("john", "probe-1"))
    ratios = [
        compute_reference_log_likelihoods(to_full_gmm(ubm.pooled, means), frames)
        - compute_reference_log_likelihoods(ubm.pooled, frames)
        for ubm, means, frames in zip(scorer.ubms, voiceprint.gmms, utterance.features, strict=True)
    ]
    expected = np.average(ratios, axis=0, weights=[stream.weight for stream in scorer.front_end.subbands])
    assert_allclose(
        scorer.compute_evidence(voiceprint, scorer.analyze_probe(utterance)).frame_llrs, expected, atol=1e-2
    )
