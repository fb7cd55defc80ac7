from dataclasses import replace

import pytest
from numpy.testing import assert_allclose

from app.engine.enrollment import estimate_voiceprint, extract_statistics
from app.engine.formats.speaker_data import dump_statistics, dump_voiceprint, load_statistics, load_voiceprint
from app.engine.gmm.em import EmTraining
from app.engine.gmm.map_adaptation import MapAdaptation
from app.engine.gmm.mixture import AdaptedMeans, DiagonalGmm
from tests.audio.transcoding import example

PARAMETERS = ("weights", "means", "variances")


@pytest.mark.parametrize("method", [MapAdaptation(), MapAdaptation(4, PARAMETERS), EmTraining(8)], ids=repr)
def test_each_method_round_trips_and_discriminates_speakers(model, method):
    scorer = replace(model.scorer, voiceprint_method=method)
    model = replace(model, scorer=scorer, fusion=None)
    parts = [extract_statistics(model, example("john", name)) for name in ("enroll", "probe-2")]
    first, second = (load_statistics(dump_statistics(part)) for part in parts)
    fresh = estimate_voiceprint(model, first + second)
    stored = load_voiceprint(dump_voiceprint(fresh))
    assert {type(mixture) for mixture in stored.gmms} == {AdaptedMeans if method == MapAdaptation() else DiagonalGmm}
    target, nontarget = (
        scorer.analyze_probe(scorer.front_end.extract_features(example(voice, "probe-1"))) for voice in ("john", "cori")
    )
    assert_allclose(
        scorer.compute_evidence(stored, target).frame_llrs, scorer.compute_evidence(fresh, target).frame_llrs, atol=0.2
    )
    assert (
        scorer.compute_evidence(stored, target).raw_scores[0]
        > scorer.compute_evidence(stored, nontarget).raw_scores[0] + 1
    )
