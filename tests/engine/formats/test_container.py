"""Stored keys are explicit: none is optional, none is ignored, and none follows a runtime name."""

import json
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy

from app.engine.formats.container import deserialize, serialize
from app.engine.formats.model_file import load_model
from app.engine.formats.v1.model import ModelV1
from app.engine.formats.v1.speaker_data import StatisticsV1, VoiceprintV1
from app.engine.formats.v2.model import ModelV2
from app.engine.frontend.narrowband import NarrowbandFilter
from app.engine.scoring.fusion import NetworkReference
from app.engine.scoring.normalization import Cohort
from tests.engine.neural.support import create_frame_encoder, create_fused_model
from tests.golden.support import read_golden
from tests.services.support import load_tiny_model

SCHEMAS = {"voxseal": ModelV1, "statistics": StatisticsV1, "voiceprint": VoiceprintV1}
OPTIONAL_KEYS = {"second_opinion", "signature"}


def iterate_objects(value):
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for child in list(value.values() if isinstance(value, dict) else value):
            yield from iterate_objects(child)


def assert_keys_are_exact(schema_type, data):
    arrays = safetensors.numpy.load(data)
    description = json.loads(arrays.pop("json").tobytes())

    def load_modified(arrays):
        entry = np.frombuffer(json.dumps(description).encode(), np.uint8)
        return deserialize(schema_type, safetensors.numpy.save({**arrays, "json": entry}))

    for json_object in iterate_objects(description):
        for key in list(json_object):
            value = json_object.pop(key)
            with pytest.raises(ValueError, match="are unknown" if key in OPTIONAL_KEYS else key):
                load_modified(arrays)
            json_object[key] = value
        json_object["surplus"] = 1
        with pytest.raises(ValueError, match="surplus"):
            load_modified(arrays)
        del json_object["surplus"]
    for array_name in arrays:
        with pytest.raises(ValueError, match=f"the array '{array_name}' is missing"):
            load_modified({key: array for key, array in arrays.items() if key != array_name})
    with pytest.raises(ValueError, match="surplus"):
        load_modified({**arrays, "surplus": np.zeros(1)})
    load_modified(arrays)


@pytest.mark.parametrize("suffix", SCHEMAS)
@pytest.mark.parametrize("name", ["second-opinion", "map-all-vote", "em-mean"])
def test_version_1_refuses_missing_and_unknown_keys_and_arrays(name, suffix):
    data = read_golden(name, suffix)
    assert_keys_are_exact(SCHEMAS[suffix], data.partition(b"\n")[2] if suffix == "voxseal" else data)


@pytest.mark.parametrize(
    "network", [create_frame_encoder(), NetworkReference("0", "net.onnx")], ids=["own", "external"]
)
def test_version_2_refuses_missing_and_unknown_keys_and_arrays(network):
    model, fusion = load_tiny_model(), create_fused_model(network).fusion
    scorer = replace(model.scorer, front_end=replace(model.scorer.front_end, narrowband=NarrowbandFilter()))
    fusion = replace(fusion, cohort=Cohort(np.zeros(2), np.eye(2), np.eye(2), top_count=1))
    assert_keys_are_exact(ModelV2, serialize(ModelV2, replace(model, scorer=scorer, fusion=fusion)))


def test_a_value_that_the_version_cannot_store_is_refused():
    model = load_model(read_golden("second-opinion"))
    cohort = replace(model.fusion.cohort, whitening=np.eye(len(model.fusion.cohort.mean)))
    with pytest.raises(ValueError, match=r"cannot store Model\.fusion\.gate = CascadeGate"):
        serialize(ModelV2, replace(model, fusion=replace(model.fusion, cohort=cohort)))
