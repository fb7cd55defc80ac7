import hashlib
import pickle
from dataclasses import replace

import pytest

from app import resources
from app.engine.formats.model_file import compute_model_id, dump_model, load_model
from app.errors import InvalidModelError
from tests.engine.neural.support import create_fused_model, create_second_opinion_model
from tests.golden.support import read_golden
from tests.services.support import load_tiny_model

DEFAULT = resources.read_model("default")
CONTENT = dump_model(load_tiny_model())


def test_default_model_round_trips_byte_for_byte():
    assert compute_model_id(dump_model(load_model(DEFAULT))) == compute_model_id(DEFAULT)


def test_encoder_and_second_opinion_round_trip(tmp_path):
    bundled, external = create_fused_model(), create_second_opinion_model(tmp_path / "net.onnx")
    for model in bundled, external:
        content = dump_model(model)
        assert content.startswith(b"voxseal model 2 ")
        assert compute_model_id(dump_model(restored := load_model(content))) == compute_model_id(content)
        assert (restored.second_opinion, restored.attached_encoder) == (model.second_opinion, None)
    assert load_model(dump_model(bundled)).get_encoder().graph.tobytes() == bundled.get_encoder().graph.tobytes()


def test_fusion_without_the_calibrated_rule_is_refused():
    with pytest.raises(ValueError, match="fusion needs the calibrated rule"):
        dump_model(replace(load_model(read_golden("paper")), fusion=create_fused_model().fusion))


def test_default_model_is_within_the_size_limit_and_matches_its_model_card():
    assert len(DEFAULT) <= 15_000_000
    assert compute_model_id(DEFAULT) in (resources.MODELS_DIRECTORY / "default.md").read_text()


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "not a voxseal model"),
        (pickle.dumps({"means": [0]}), "not a voxseal model"),
        (CONTENT[:-1], "damaged or truncated"),
        (CONTENT[:100_000] + bytes([CONTENT[100_000] ^ 1]) + CONTENT[100_001:], "damaged or truncated"),
        (CONTENT.replace(b"model 2", b"model 3", 1), "needs a newer voxseal"),
        (f"voxseal model 1 {hashlib.sha256(b'junk').hexdigest()}\njunk".encode(), "not written by voxseal"),
    ],
    ids=["empty", "pickle", "cut", "one bit", "newer", "junk"],
)
def test_invalid_file_is_rejected_with_the_cause(data, cause):
    with pytest.raises(InvalidModelError, match=cause):
        load_model(data)
