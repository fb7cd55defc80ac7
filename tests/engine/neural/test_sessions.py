"""A graph in an uploaded model runs in the server, so it must not reach the server's files."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnx
import pytest
from onnx import helper

from app.engine.formats.model_file import dump_model
from app.engine.neural import frame_encoder
from app.engine.neural.frame_encoder import FrameEncoder
from app.errors import InvalidModelError
from app.services.model_validation import load_validated_model
from tests.api.support import assert_problem, enroll, identify, load_wav, run_test_server, verify
from tests.engine.neural.support import create_frame_encoder, create_fused_model
from tests.services.support import with_initial_model


def create_encoder_with_weights(storage, external_path=None):
    """The tiny encoder, whose matrix is stored as `storage`, and in `external_path` if that is given."""
    model = onnx.load_from_string(create_frame_encoder().graph.tobytes())
    matrix = model.graph.initializer.pop()
    shape = list(matrix.dims)
    if external_path:
        external_path.write_bytes(matrix.raw_data)
        onnx.external_data_helper.set_external_data(matrix, external_path.name)
        matrix.ClearField("raw_data")
    match storage:
        case "initializer":
            model.graph.initializer.append(matrix)
        case "constant":
            model.graph.node.insert(0, helper.make_node("Constant", [], ["mixing"], value=matrix))
        case "sparse":
            matrix.dims[:] = [np.prod(shape)]
            indices = onnx.numpy_helper.from_array(np.arange(np.prod(shape)), "indices")
            model.graph.sparse_initializer.append(helper.make_sparse_tensor(matrix, indices, shape))
        case "subgraph":
            matrix.name, output = "inner", helper.make_tensor_value_info("copy", matrix.data_type, shape)
            branch = helper.make_graph([helper.make_node("Identity", ["inner"], ["copy"])], "b", [], [output], [matrix])
            model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(True), "condition"))
            node = helper.make_node("If", ["condition"], ["mixing"], then_branch=branch, else_branch=branch)
            model.graph.node.insert(0, node)
    return FrameEncoder(np.frombuffer(model.SerializeToString(), np.uint8))


@pytest.mark.parametrize("storage", ["initializer", "constant", "sparse", "subgraph"])
def test_graph_cannot_read_external_data(tmp_path, monkeypatch, storage):
    monkeypatch.chdir(tmp_path)
    create_encoder_with_weights(storage).load_session()
    model = create_fused_model(create_encoder_with_weights(storage, tmp_path / "weights.bin"))
    with pytest.raises(InvalidModelError, match="without external data"):
        load_validated_model(dump_model(model))


def test_broken_encoder_is_not_stored(settings):
    model = create_fused_model()
    short_cohort = replace(model.fusion.cohort, mean=model.fusion.cohort.mean[1:])
    broken_models = [
        ("encoder cannot be loaded", create_fused_model(FrameEncoder(np.zeros(9, np.uint8)))),
        ("don't fit", create_fused_model(create_frame_encoder(band_count=40))),
        ("don't fit", replace(model, fusion=replace(model.fusion, cohort=short_cohort))),
    ]
    with run_test_server(settings) as api:
        for cause, broken in broken_models:
            assert cause in assert_problem(api.post("/v1/models", content=dump_model(broken)), 422, "invalid_model")


def test_server_creates_the_session_before_the_first_request(settings, monkeypatch):
    with run_test_server(with_initial_model(settings, create_fused_model())) as api:
        monkeypatch.delattr(frame_encoder, "create_session")
        for voice in "john", "cori":
            enroll(api, voice, load_wav(voice, "enroll")).raise_for_status()
        monkeypatch.setattr("app.engine.identification.SHORTLIST_SIZE", 1)
        for result in verify(api, "john", load_wav()).json(), identify(api, load_wav()).json():
            assert (result["verdict"], result["speaker_id"], result["stage"]) == ("accept", "john", "network")


def test_telemetry_is_disabled_before_onnxruntime_is_imported():
    program = """
import os, sys
def check_import(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        if os.environ["ORT_DISABLE_TELEMETRY"] != "1":
            sys.exit("telemetry is enabled")
        sys.exit(print("disabled"))
sys.addaudithook(check_import)
from app.engine.neural.sessions import create_session
create_session(b"")
"""
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "0"}
    assert subprocess.check_output([sys.executable, "-c", program], env=environment, text=True) == "disabled\n"
