"""`voxseal train` with a tiny encoder. These tests need the extra `train`."""

import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

from app.cli.main import cli
from app.engine.enrollment import estimate_voiceprint, extract_statistics
from app.engine.formats.model_file import dump_model
from app.engine.frontend.spectrum import SpectrumConfig, build_mel_filter_bank, build_window, compute_spectrum
from app.engine.verification import verify_samples
from app.services.model_validation import load_validated_model
from tests.audio.transcoding import example
from tests.cli.voices import write_twelve_voices
from tests.services.support import load_tiny_model

torch = pytest.importorskip("torch")

from app.training.encoder import optimization  # noqa: E402
from app.training.encoder.batches import Spectrogram  # noqa: E402
from app.training.encoder.network import normalize_bands  # noqa: E402
from app.training.encoder.onnx_io import import_network  # noqa: E402

STEP_COUNT, CHECKPOINT_STEPS, INTERRUPTED_STEP = 60, 20, 25
BAND_COUNT = SpectrumConfig().mel_band_count
RECIPE = """
vad_steps = 500
gaussians = 18
em_passes = 2
scenes = 23
window.step_milliseconds = 20
streams = [{low_hz = 0, high_hz = 8000, cepstra = 16, deltas = 8}]
rule = "calibrated"
background = "pooled"
submodels = ""
voiceprints = {method = "map"}
[encoder]
batch_size = 16
"""
NEW_ENCODER = f"""
steps = {STEP_COUNT}
learning_rate = 0.02
[encoder.architecture]
channels = [4]
time_strides = [3]
residual_blocks = [1]
width = 16
temporal_blocks = 1
pooling_width = 32
embedding_size = 16
"""


@pytest.fixture(scope="module")
def run_training(tmp_path_factory):
    """A function that trains an encoder on four speakers and calibrates it on eight. The VAD is a fixed one."""
    calibration = write_twelve_voices(tmp_path_factory.mktemp("calibration"))
    shutil.copy(calibration / "speakers.tsv", corpus := tmp_path_factory.mktemp("corpus"))
    for speaker in "cori-1", "john-1", "ljspeech-1", "john-0.8":
        shutil.move(calibration / speaker, corpus)

    def run(directory, encoder_section):
        (recipe_path := directory / "recipe.toml").write_text(RECIPE + encoder_section)
        arguments = "train", corpus, "--calibration", calibration, "--recipe", recipe_path, "--out", directory / "model"
        return CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("app.training.pipeline.train_vad", lambda *_: load_tiny_model().scorer.front_end.vad.network)
        yield run


@pytest.fixture(scope="module")
def resumed_run(run_training, tmp_path_factory):
    """A run that is interrupted once. `losses` has each step's loss, without the margin, which grows."""
    directory, losses, compute_loss = tmp_path_factory.mktemp("run"), [], optimization._compute_margin_loss

    def record_loss(embeddings, directions, classes, margin):
        losses.append(compute_loss(embeddings, directions, classes, 0).item())
        if len(losses) == INTERRUPTED_STEP:
            raise KeyboardInterrupt
        return compute_loss(embeddings, directions, classes, margin)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(optimization, "CHECKPOINT_STEPS", CHECKPOINT_STEPS)
        patch.setattr(optimization, "_compute_margin_loss", record_loss)
        assert run_training(directory, NEW_ENCODER).exit_code != 0
        assert not (directory / "model").exists()
        result = run_training(directory, NEW_ENCODER)
    assert result.exit_code == 0, result.output
    model = load_validated_model((directory / "model").read_bytes())
    return SimpleNamespace(model=model, losses=losses, output=result.output)


def load_network(model):
    return import_network(model.get_encoder().graph.tobytes(), BAND_COUNT).eval()


def test_loss_falls(resumed_run):
    assert np.mean(resumed_run.losses[-10:]) < 0.5 * np.mean(resumed_run.losses[:3])


def test_interrupted_run_resumes_from_its_checkpoint(resumed_run):
    losses = resumed_run.losses
    assert "Resuming" in resumed_run.output
    assert len(losses) == INTERRUPTED_STEP + STEP_COUNT - CHECKPOINT_STEPS
    assert np.mean(losses[INTERRUPTED_STEP:][:3]) < 0.6 * np.mean(losses[:3])


def test_trained_model_separates_target_from_nontarget(resumed_run):
    model = resumed_run.model
    voiceprint = estimate_voiceprint(model, extract_statistics(model, example("john", "enroll")))
    target, nontarget = (
        verify_samples(model, voiceprint, example(voice), model.get_thresholds(1)) for voice in ("john", "cori")
    )
    assert target.stage == nontarget.stage == "network"
    assert target.score > nontarget.score + 1


@pytest.mark.parametrize("frame_count", [1, 50, 301])
def test_exported_graph_matches_the_network(resumed_run, frame_count):
    mel_power = np.random.default_rng(0).lognormal(size=(frame_count, BAND_COUNT)).astype(np.float32)
    with torch.no_grad():
        expected = load_network(resumed_run.model)(normalize_bands(torch.tensor(mel_power)[None]))[0]
    assert_allclose(resumed_run.model.get_encoder().encode_chunk(mel_power).mean(axis=0), expected, atol=1e-3)


def test_training_features_match_the_front_end():
    config, samples = SpectrumConfig(), example()
    filter_bank = torch.tensor(build_mel_filter_bank(config).T)
    spectrogram = Spectrogram(torch.tensor(build_window(config)), config.frame_shift_samples, filter_bank)
    actual = normalize_bands(spectrogram.compute_powers(torch.tensor(samples)[None]) @ filter_bank)
    expected = normalize_bands(torch.tensor(compute_spectrum(samples, config).mel_power.T)[None])
    assert_allclose(actual, expected, atol=1e-3)


def test_fine_tuning_starts_from_the_initial_weights(resumed_run, run_training, tmp_path):
    (initial_path := tmp_path / "initial").write_bytes(dump_model(resumed_run.model))
    result = run_training(tmp_path, f"initial_model = '{initial_path}'\nsteps = 3\nlearning_rate = 0.001\n")
    assert result.exit_code == 0, result.output
    models = resumed_run.model, load_validated_model((tmp_path / "model").read_bytes())
    initial, tuned = (torch.nn.utils.parameters_to_vector(load_network(model).parameters()) for model in models)
    assert 0 < (tuned - initial).abs().max() < 0.01
