"""Model files, statistics and voiceprints of release 0.1.0 give the scores that they gave then."""

from dataclasses import asdict, is_dataclass
from functools import cache

import pytest

from app.engine.enrollment import estimate_voiceprint, extract_statistics
from app.engine.formats.model_file import compute_model_id, load_model
from app.engine.formats.speaker_data import dump_statistics, dump_voiceprint, load_statistics, load_voiceprint
from app.engine.identification import compute_search_vector
from app.engine.verification import verify_samples
from app.network_loader import attach_network
from tests.audio.transcoding import example
from tests.golden.support import NETWORK, read_expected, read_golden

EXPECTED = read_expected("models")
# EM depends on the order of the frames, which follows their lowest bits and so the processor.
EM_MODELS = {"paper", "em-mean"}

pytestmark = pytest.mark.parametrize("name", EXPECTED)


@cache
def load_golden_model(name):
    return attach_network(load_model(read_golden(name)), [str(NETWORK)])


def assert_expected_decisions(name, voiceprint, tolerance):
    """`tolerance` bounds the error of the mean log-likelihood ratio; the other bounds are multiples of it."""
    model = load_golden_model(name)
    thresholds = model.get_thresholds(EXPECTED[name]["false_accept_rate"])
    assert asdict(thresholds) == EXPECTED[name]["thresholds"]
    for voice, expected in EXPECTED[name]["decisions"].items():
        decision = verify_samples(model, voiceprint, example(voice, "probe-1"), thresholds)
        assert (decision.verdict, decision.stage) == (expected["verdict"], expected["stage"])
        assert decision.speech_seconds == expected["speech_seconds"]
        assert asdict(decision.quality) == pytest.approx(expected["quality"], abs=0.11)
        assert decision.mean_ratio == pytest.approx(expected["mean_ratio"], abs=tolerance)
        assert decision.votes.accepted == pytest.approx(expected["votes"]["accepted"], abs=1000 * tolerance)
        score_tolerance = (2000 if model.rule.name == "vote" else 10) * tolerance
        assert decision.score == pytest.approx(expected["score"], abs=score_tolerance)


def test_stored_voiceprint_gives_the_expected_scores(name):
    voiceprint = load_voiceprint(read_golden(name, "voiceprint"))
    assert_expected_decisions(name, voiceprint, tolerance=0.002)
    assert compute_search_vector(load_golden_model(name), voiceprint)[-4:] == pytest.approx(
        EXPECTED[name]["projection_tail"], abs=1e-4
    )


def test_stored_statistics_give_the_expected_scores(name):
    voiceprint = estimate_voiceprint(load_golden_model(name), load_statistics(read_golden(name, "statistics")))
    assert_expected_decisions(name, load_voiceprint(dump_voiceprint(voiceprint)), tolerance=0.003)


def test_new_enrollment_matches_the_stored_statistics(name):
    model, stored = load_golden_model(name), load_statistics(read_golden(name, "statistics"))
    statistics = load_statistics(dump_statistics(extract_statistics(model, example("john", "enroll"))))
    assert statistics.speech_seconds == stored.speech_seconds
    assert statistics.embedding == pytest.approx(stored.embedding, abs=0.01)
    if name in EM_MODELS:
        (frames,), (stored_frames,) = statistics.subbands, stored.subbands
        assert frames.frames.mean(axis=1) == pytest.approx(stored_frames.frames.mean(axis=1), abs=0.01)
    else:
        assert_expected_decisions(
            name, load_voiceprint(dump_voiceprint(estimate_voiceprint(model, statistics))), tolerance=0.003
        )


def test_model_id_and_reserialized_speaker_data_are_unchanged(name):
    content, statistics, voiceprint = (read_golden(name, suffix) for suffix in ("voxseal", "statistics", "voiceprint"))
    assert compute_model_id(content) == EXPECTED[name]["id"]
    assert dump_statistics(load_statistics(statistics)) == statistics
    assert dump_voiceprint(load_voiceprint(voiceprint)) == voiceprint


def find_dataclass_types(value):
    if is_dataclass(value):
        return {type(value)} | find_dataclass_types(list(vars(value).values()))
    return set().union(*map(find_dataclass_types, value)) if isinstance(value, tuple | list) else set()


def test_loading_uses_no_default_of_a_runtime_class(name, monkeypatch):
    """So changing a default for new models cannot change the scores of a stored one."""
    model = load_model(read_golden(name))
    for runtime_type in find_dataclass_types(model) - {type(model)}:
        monkeypatch.setattr(runtime_type.__init__, "__defaults__", None)
    assert load_model(read_golden(name)).rule.name == model.rule.name
