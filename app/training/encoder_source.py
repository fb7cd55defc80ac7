"""Where a recipe's encoder comes from: training, fine-tuning, or another model as it is."""

from collections.abc import Sequence
from importlib.util import find_spec

import numpy as np

from app import resources
from app.datasets.augmentation import Augmenter
from app.engine.formats.model_file import load_model
from app.engine.model import SpeakerDigests
from app.engine.neural.frame_encoder import FrameEncoder
from app.errors import InvalidRecipeError
from app.training.calibration import warn_of_training_speakers
from app.training.jobs.context import JobContext
from app.training.recipe import Recipe
from app.training.recordings import Recording

TRAINING_PACKAGES = ("torch", "onnx", "onnxscript")


def validate_encoder_recipe(recipe: Recipe) -> None:
    """Raise InvalidRecipeError before any work is done, if the encoder could not be made."""
    _load_initial_encoder(recipe)
    if recipe.encoder and recipe.encoder.steps and not all(map(find_spec, TRAINING_PACKAGES)):
        raise InvalidRecipeError(
            "Training an encoder needs the extra `train`, which installs PyTorch. In a clone, use "
            "`uv run --extra train voxseal train`. `--recipe gmm` trains a model without an encoder."
        )


def read_initial_model(recipe: Recipe) -> bytes | None:
    name = recipe.encoder.initial_model if recipe.encoder else None
    return None if name is None else resources.read_model(name)


def list_inherited_speakers(recipe: Recipe, calibration_speakers: set[str]) -> SpeakerDigests:
    """Return the training speakers of `encoder.initial_model`. Warn if `calibration_speakers` include any."""
    if (content := read_initial_model(recipe)) is None:
        return SpeakerDigests(())
    warn_of_training_speakers(model := load_model(content), calibration_speakers, "encoder.initial_model")
    return model.training_speakers


def prepare_encoder(
    recordings: Sequence[Recording], augmenter: Augmenter, recipe: Recipe, job: JobContext
) -> FrameEncoder | None:
    initial_encoder = _load_initial_encoder(recipe)
    if not (section := recipe.encoder) or not section.steps:
        return initial_encoder

    def train_graph() -> bytes:
        from app.training.encoder.training import train_encoder  # imports PyTorch

        return train_encoder(recordings, augmenter, recipe.window.to_runtime(), section, initial_encoder, job)

    return FrameEncoder(np.fromfile(job.cache_file("encoder", train_graph), np.uint8))


def _load_initial_encoder(recipe: Recipe) -> FrameEncoder | None:
    if not recipe.encoder or (content := read_initial_model(recipe)) is None:
        return None
    name, model = recipe.encoder.initial_model, load_model(content)
    if not model.fusion or not isinstance(model.fusion.network, FrameEncoder):
        raise InvalidRecipeError(f"encoder.initial_model is {name!r}, which contains no encoder.")
    if (expected := model.scorer.front_end.spectrum_config) != recipe.window.to_runtime():
        raise InvalidRecipeError(
            f"The encoder of {name!r} needs the window shape = {expected.window_type!r}, milliseconds = "
            f"{expected.frame_length_ms} and step_milliseconds = {expected.frame_shift_ms:g}."
        )
    return model.fusion.network
