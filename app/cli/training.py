"""`voxseal train` and `voxseal calibrate`. Imports are deferred, which keeps `voxseal --help` fast."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from app.engine.model import Model
    from app.training.jobs.context import JobContext


def _validate_output_path(path: Path) -> Path:
    """Fail before training rather than after it."""
    if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise typer.BadParameter(f"{path.parent} is not a writable directory.")
    return path


EXISTING_DIRECTORY: dict[str, Any] = {"exists": True, "file_okay": False, "resolve_path": True}
Corpora = Annotated[
    list[Path],
    typer.Argument(**EXISTING_DIRECTORY, metavar="CORPUS...", help="Directories of <speaker>/<recording>/<clip>."),
]
OutputPath = Annotated[
    Path, typer.Option("--out", dir_okay=False, callback=_validate_output_path, help="The model file to write.")
]
NoiseDirectory = Annotated[
    Path | None, typer.Option("--noises", **EXISTING_DIRECTORY, help="Noise recordings, added to the synthetic ones.")
]
RoomDirectory = Annotated[
    Path | None,
    typer.Option("--rooms", **EXISTING_DIRECTORY, help="Room impulse responses, added to the synthetic ones."),
]


def train(
    corpora: Corpora,
    output_path: OutputPath,
    recipe_name: Annotated[str, typer.Option("--recipe", help="A bundled recipe's name, or a TOML file.")] = "default",
    noise_directory: NoiseDirectory = None,
    room_directory: RoomDirectory = None,
    calibration_corpora: Annotated[
        list[Path] | None,
        typer.Option(
            "--calibration",
            **EXISTING_DIRECTORY,
            metavar="CORPUS",
            help="A further corpus, whose speakers calibrate the model. Repeatable.",
        ),
    ] = None,
    cluster: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler, to run feature extraction and EM on.")
    ] = None,
) -> None:
    """Train and calibrate a model on your own recordings. If interrupted, the same command resumes."""
    from app.datasets.augmentation import Augmenter
    from app.engine.formats.model_file import compute_model_id
    from app.training.encoder_source import read_initial_model, validate_encoder_recipe
    from app.training.folds import find_calibration_speakers
    from app.training.pipeline import train_model
    from app.training.recipe import read_recipe
    from app.training.recordings import load_recordings

    validate_encoder_recipe(recipe := read_recipe(recipe_name))
    calibration_corpora = calibration_corpora or []
    directories = [*corpora, *calibration_corpora, noise_directory, room_directory]
    job_key = f"{recipe!r} {calibration_corpora} {compute_model_id(read_initial_model(recipe) or b'')}"
    with _open_resumable_job(output_path, job_key, recipe.seed, directories, cluster) as job:
        recordings = load_recordings([*corpora, *calibration_corpora], job)
        speakers = find_calibration_speakers(recordings, calibration_corpora)
        augmenter = Augmenter.load(noise_directory, room_directory, recipe.scenes, job.make_rng("noises"))
        summary = _save_model(train_model(recordings, augmenter, recipe, job, speakers), output_path)
    typer.echo(summary)


def calibrate(
    corpora: Corpora,
    output_path: OutputPath,
    model_name: Annotated[str, typer.Option("--model", help="A bundled model's name, or a model file.")] = "default",
    scene_count: Annotated[
        int, typer.Option("--scenes", min=20, help="The number of speaker groups to simulate trials for.")
    ] = 460,
    noise_directory: NoiseDirectory = None,
    room_directory: RoomDirectory = None,
    second_opinion: Annotated[
        str | None,
        typer.Option(metavar="NETWORK", help="A speaker-embedding network: an ONNX file, or its Hugging Face name."),
    ] = None,
) -> None:
    """Fit a model's scores and thresholds to speakers that it was not trained on. It resumes like `train`."""
    from dataclasses import replace

    from app import resources
    from app.datasets.augmentation import Augmenter
    from app.engine.formats.model_file import compute_model_id, load_model
    from app.network_loader import attach_network, load_network
    from app.training.calibration import calibrate_model
    from app.training.recordings import load_recordings

    model = load_model(content := resources.read_model(model_name))
    if second_opinion is None:
        model = attach_network(model)
        network = model.second_opinion
    elif model.rule.name == "calibrated":
        network, encoder = load_network(second_opinion)
        model = replace(model, attached_encoder=encoder)
    else:
        raise typer.BadParameter(f"--second-opinion needs a model with the calibrated rule, not {model.rule.name}.")
    job_key = f"{compute_model_id(content)} {scene_count} {network and network.sha256}"
    with _open_resumable_job(output_path, job_key, 0, [*corpora, noise_directory, room_directory]) as job:
        recordings = load_recordings(corpora, job)
        augmenter = Augmenter.load(noise_directory, room_directory, scene_count, job.make_rng("noises"))
        summary = _save_model(calibrate_model(model, recordings, augmenter, scene_count, job, network), output_path)
    typer.echo(summary)


@contextmanager
def _open_resumable_job(
    output_path: Path, job_key: str, seed: int, input_directories: list[Path | None], cluster: str | None = None
) -> Iterator[JobContext]:
    """`job_key` must describe every option that affects the output, other than `input_directories`."""
    from app.datasets.corpus import list_input_files
    from app.training.jobs.checkpoints import open_checkpoint_directory
    from app.training.jobs.context import open_job_context
    from app.training.jobs.workers import connect_workers

    input_files = list_input_files(filter(None, input_directories))
    with (
        connect_workers(cluster) as workers,
        open_checkpoint_directory(output_path, f"{job_key} {input_directories}", input_files) as directory,
    ):
        if any(directory.iterdir()):
            typer.echo(f"Resuming from {directory}.", err=True)
        with open_job_context(seed, directory, workers) as job:
            yield job


def _save_model(model: Model, output_path: Path) -> str:
    """Write the model file, and return a summary for the terminal."""
    from app.engine.formats.model_file import compute_model_id, dump_model
    from app.engine.scoring.rules import VoteRule
    from app.training.jobs.checkpoints import write_atomically

    write_atomically(output_path, data := dump_model(model))
    summary = f"Wrote model {compute_model_id(data)} to {output_path} ({len(data) / 1e6:.1f} MB)."
    summary += f" Its frame threshold is {model.rule.frame_threshold:.3g}."
    if isinstance(model.rule, VoteRule):
        return f"{summary}\nIts rule is the vote, which has no target false-accept rate."
    return f"{summary}\nIt supports false-accept rates down to {model.rule.operating_points.false_accept_rates[0]:g}."
