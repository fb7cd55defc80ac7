"""`voxseal train` and `voxseal calibrate`, on twelve voices made from the three examples."""

import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pytest
from distributed import Client
from numpy.testing import assert_allclose
from typer.testing import CliRunner

from app import resources
from app.cli.main import cli
from app.engine.formats.model_file import dump_model, load_model
from app.engine.gmm.em import EmTraining
from app.engine.model import SpeakerDigests
from app.settings import Settings
from app.training.jobs import workers
from tests.api.support import load_wav, run_test_server
from tests.cli.support import PROGRAM
from tests.engine.neural.support import create_fused_model
from tests.golden.support import FIXED_MODEL
from tests.services.support import load_tiny_model

RECIPE = """
vad_steps = 500
gaussians = 18
em_passes = 2
scenes = 23
window.step_milliseconds = 20
streams = [{low_hz = 0, high_hz = 8000, cepstra = 16, deltas = 8}]
"""
VOTE = """
rule = "vote"
background = "frame_max"
augment = false
voiceprints = {method = "em", gaussians = 8}
"""
MEAN = """
rule = "mean"
background = "utterance_max"
submodels = "Source"
augment = false
frame_threshold = 0.25
voiceprints = {method = "map", adapt = ["weights", "means", "variances"]}
"""
CALIBRATED = """
rule = "calibrated"
background = "pooled"
submodels = ""
voiceprints = {method = "compensated", directions = 48}
"""


def run_cli(*arguments):
    return CliRunner().invoke(cli, [str(argument) for argument in arguments], catch_exceptions=False)


def make_train_arguments(corpus, directory, recipe):
    (directory / "recipe.toml").write_text(RECIPE + recipe)
    return ["train", corpus, "--recipe", directory / "recipe.toml", "--out", directory / "model"]


def run_training(corpus, directory, recipe):
    result = run_cli(*make_train_arguments(corpus, directory, recipe))
    assert result.exit_code == 0, result.output
    assert {path.name for path in directory.iterdir()} == {"model", "recipe.toml"}
    return directory / "model"


def run_calibration(corpus, model_path, output_path):
    result = run_cli("calibrate", corpus, "--model", model_path, "--scenes", 23, "--out", output_path)
    assert result.exit_code == 0, result.output
    return result


def get_verdicts(model, directory):
    """Run one target and one non-target trial over HTTP."""
    settings = Settings(data_dir=directory / "data", admin_key="k" * 12 + "0123456789abcdef", model=str(model))
    with run_test_server(settings.model_copy(update={"false_accept_rate": 0.3})) as api:
        api.post("/v1/speakers/john/enrollments", content=load_wav("john", "enroll")).raise_for_status()
        responses = [api.post("/v1/speakers/john/verify", content=load_wav(voice)).json() for voice in ("john", "cori")]
    return [response["verdict"] for response in responses]


def wait_for_file(directory, pattern, process):
    while not list(directory.glob(pattern)):
        assert process.poll() is None, "the process exited early"
        time.sleep(0.002)


def format_encoder_section(initial_model, steps):
    return f"encoder = {{initial_model = '{initial_model}', steps = {steps}}}\n"


@pytest.fixture(autouse=True)
def _hide_train_extra(monkeypatch):
    for name in "onnxscript", "app.training.encoder.training":
        monkeypatch.setitem(sys.modules, name, None)


@pytest.fixture(scope="module")
def vote_model(twelve_voices, tmp_path_factory):
    return run_training(twelve_voices, tmp_path_factory.mktemp("vote_model"), VOTE)


@pytest.fixture
def reuse_vad(vote_model, monkeypatch):
    """Skip the slowest stage, which `vote_model` covers."""
    network = load_model(vote_model.read_bytes()).scorer.front_end.vad.network
    monkeypatch.setattr("app.training.pipeline.train_vad", lambda *_: network)


@pytest.fixture
def initial_model(vote_model, tmp_path_factory):
    """A model with an encoder, and the window of RECIPE."""
    scorer, speakers = load_model(vote_model.read_bytes()).scorer, SpeakerDigests.from_names(["earlier", "cori-1"])
    model = replace(create_fused_model(), scorer=scorer, training_speakers=speakers)
    (path := tmp_path_factory.mktemp("initial") / "model").write_bytes(dump_model(model))
    return path


def test_model_with_the_papers_methods_can_be_served(vote_model, tmp_path):
    model = load_model(vote_model.read_bytes())
    assert isinstance(model.scorer.voiceprint_method, EmTraining)
    assert (model.rule.name, model.scorer.ubms[0].submodel_count) == ("vote", 2)
    assert model.training_speakers.find_known(["John-1", "john-2"]) == {"John-1"}
    assert get_verdicts(vote_model, tmp_path) == ["accept", "reject"]


def test_mean_rule_separates_target_from_nontarget(twelve_voices, tmp_path, reuse_vad):
    model = load_model((file := run_training(twelve_voices, tmp_path, MEAN)).read_bytes())
    assert (model.rule.name, model.scorer.ubms[0].submodel_count, model.rule.frame_threshold) == ("mean", 3, 0.25)
    assert model.fusion is None
    target, nontarget = get_verdicts(file, tmp_path)
    assert target != "reject" == nontarget  # so small a model may not reach the accept threshold


def test_zero_steps_keep_the_initial_encoder_and_need_no_pytorch(
    twelve_voices, tmp_path, initial_model, reuse_vad, caplog
):
    file = run_training(twelve_voices, tmp_path, CALIBRATED + format_encoder_section(initial_model, steps=0))
    model, initial = load_model(file.read_bytes()), load_model(initial_model.read_bytes())
    assert (model.rule.name, model.scorer.ubms[0].submodel_count) == ("calibrated", 1)
    assert np.array_equal(model.get_encoder().graph, initial.get_encoder().graph)
    assert model.training_speakers.find_known(["earlier", "john-0.8", "other"]) == {"earlier", "john-0.8"}
    assert "1 of the 12 speakers, such as cori-1, trained encoder.initial_model" in caplog.text
    assert not np.array_equal(model.fusion.cohort.whitening, initial.fusion.cohort.whitening)
    target, nontarget = get_verdicts(file, tmp_path)
    assert target != "reject" == nontarget


def test_training_an_encoder_without_the_extra_says_how_to_install_it(twelve_voices, tmp_path):
    result = run_cli("train", twelve_voices, "--out", tmp_path / "model")
    assert (result.exit_code, list(tmp_path.iterdir())) == (1, [])
    assert "--extra train" in result.output and "--recipe gmm" in result.output


def test_unsuitable_initial_model_is_rejected_with_the_cause(twelve_voices, tmp_path):
    (other_window := tmp_path / "initial").write_bytes(dump_model(create_fused_model()))
    for path, cause in (FIXED_MODEL, "contains no encoder"), (other_window, "step_milliseconds = 16"):
        result = run_cli(*make_train_arguments(twelve_voices, tmp_path, CALIBRATED + format_encoder_section(path, 0)))
        assert (result.exit_code, cause in " ".join(result.output.split())) == (1, True), result.output


def test_killed_run_writes_no_model_and_resumes_to_an_identical_one(twelve_voices, vote_model, tmp_path):
    arguments = make_train_arguments(twelve_voices, tmp_path, VOTE)
    with subprocess.Popen([PROGRAM, *arguments], stderr=subprocess.DEVNULL) as process:
        wait_for_file(tmp_path, "*.work/scene-*", process)
        process.kill()
    assert not (tmp_path / "model").exists()
    (vad,) = tmp_path.glob("*.work/vad")
    assert vad.parent.stat().st_mode & 0o077 == 0

    with pytest.MonkeyPatch.context() as patch:
        patch.delattr("app.training.pipeline.train_vad")  # a checkpointed step must not run again
        assert "Resuming" in run_cli(*arguments).output
    assert (tmp_path / "model").read_bytes() == vote_model.read_bytes()
    assert not vad.parent.exists()


def test_a_cluster_that_loses_a_worker_trains_the_same_model(twelve_voices, vote_model, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"tcp://127.0.0.1:{listener.getsockname()[1]}"
    with ExitStack() as stack:

        def start_process(*command):
            process = stack.enter_context(subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process

        dask, no_dashboard = [sys.executable, "-m", "dask"], ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        start_process(*dask, "scheduler", "--host", address, *no_dashboard)
        worker = [*dask, "worker", address, "--host", "127.0.0.1", "--nthreads", "1", "--no-nanny", *no_dashboard]
        killed = start_process(*worker, "--name", "killed")
        start_process(*worker)
        client = stack.enter_context(Client(address, timeout=60, set_as_default=False))
        client.wait_for_workers(2, timeout=60)
        trainer = start_process(PROGRAM, *make_train_arguments(twelve_voices, tmp_path, VOTE), "--cluster", address)
        wait_for_file(tmp_path, "*.work/segment-*", trainer)
        killed.send_signal(signal.SIGKILL)
        assert not list(tmp_path.glob("*.work/scorer")), "the worker was killed too late"
        assert trainer.wait(120) == 0
        (task_keys,) = client.run(lambda dask_worker: [key for key, *_ in dask_worker.state.log]).values()
    assert {"accumulate_statistics", "initialize_by_splitting"} <= {str(key).split("-")[0] for key in task_keys}

    local, remote = (load_model(file.read_bytes()) for file in (vote_model, tmp_path / "model"))
    for name in ("weights", "means", "variances"):
        expected, actual = (getattr(model.scorer.ubms[0].pooled, name) for model in (local, remote))
        assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)
    assert remote.rule.frame_threshold == pytest.approx(local.rule.frame_threshold, abs=1e-3)


def test_unreachable_scheduler_is_reported(twelve_voices, tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "CONNECT_TIMEOUT_SECONDS", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        result = run_cli(*make_train_arguments(twelve_voices, tmp_path, VOTE), "--cluster", address)
    assert (result.exit_code, f"connect to a Dask scheduler at {address}" in result.output) == (1, True)


def test_calibrating_refits_the_rule_and_keeps_the_rest(twelve_voices, tmp_path, caplog):
    before = replace(load_tiny_model(), training_speakers=SpeakerDigests.from_names(["another"]))
    (tmp_path / "initial").write_bytes(dump_model(before))
    result = run_calibration(twelve_voices, tmp_path / "initial", tmp_path / "model")
    after = load_model((tmp_path / "model").read_bytes())
    min_far = after.rule.operating_points.false_accept_rates[0]
    assert min_far > 0.05  # twelve speakers have few pairs
    assert f"down to {min_far:g}" in result.output
    assert "trained this model" not in caplog.text
    assert after.rule.calibrator.shift != before.rule.calibrator.shift
    assert np.array_equal(after.scorer.voiceprint_method.directions, before.scorer.voiceprint_method.directions)
    assert (after.training_speakers, len(after.calibration_speakers.digests)) == (before.training_speakers, 12)


def test_calibrating_a_model_with_an_encoder_refits_only_the_fusion(twelve_voices, tmp_path):
    (tmp_path / "initial").write_bytes(dump_model(before := create_fused_model()))
    run_calibration(twelve_voices, tmp_path / "initial", tmp_path / "model")
    after = load_model((tmp_path / "model").read_bytes())
    assert after.fusion.calibrator.shift != before.fusion.calibrator.shift
    assert after.rule.calibrator.shift == before.rule.calibrator.shift
    assert after.rule.operating_points.false_accept_rates[0] > 0.05
    assert np.array_equal(after.fusion.cohort.whitening, before.fusion.cohort.whitening)
    assert np.array_equal(after.get_encoder().graph, before.get_encoder().graph)
    assert get_verdicts(tmp_path / "model", tmp_path) == ["accept", "reject"]


def test_calibrating_on_training_speakers_causes_a_warning(twelve_voices, vote_model, tmp_path, caplog):
    run_calibration(twelve_voices, vote_model, tmp_path / "model")
    assert "12 of the 12 speakers" in caplog.text


def test_missing_submodel_column_is_rejected(twelve_voices, tmp_path):
    result = run_cli(*make_train_arguments(twelve_voices, tmp_path, VOTE + 'submodels = "accent"'))
    assert (result.exit_code, "'accent'" in result.output) == (1, True)


def test_a_given_frame_threshold_needs_no_calibration_but_still_enough_audio(tmp_path):
    result = run_cli(
        *make_train_arguments(resources.MODELS_DIRECTORY.parent / "examples", tmp_path, VOTE + "frame_threshold = 0")
    )
    assert result.exit_code == 1
    assert "at least 240 s of recordings. There are" in result.output


@pytest.mark.parametrize("command", [["train", "--recipe", "gmm"], ["calibrate"]], ids=["train", "calibrate"])
def test_too_small_corpus_is_rejected_with_the_minimum(tmp_path, command):
    result = run_cli(*command, resources.MODELS_DIRECTORY.parent / "examples", "--out", tmp_path / "model")
    assert result.exit_code == 1
    assert "at least 8 speakers" in result.output
    assert not list(tmp_path.iterdir())
