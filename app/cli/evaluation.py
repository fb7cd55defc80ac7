"""`voxseal evaluate`. Imports are deferred, which keeps `voxseal --help` fast."""

import os
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from app.cli.terminal import format_table, print_line
from app.cli.training import EXISTING_DIRECTORY
from app.engine import DEFAULT_FALSE_ACCEPT_RATE
from app.evaluation.condition_names import CHANNELS_BY_CONDITION


def _validate_output_directory(directory: Path) -> Path:
    """Fail before scoring rather than after it."""
    ancestor = next(path for path in (directory, *directory.absolute().parents) if path.exists())
    if not ancestor.is_dir() or not os.access(ancestor, os.W_OK):
        raise typer.BadParameter(f"{ancestor} is not a writable directory.")
    return directory


def _validate_far(far: float) -> float:
    if not 0 < far <= 0.5:
        raise typer.BadParameter(f"{far:g} is not above 0 and at most 0.5. For 0.2%, give 0.002.")
    return far


OutputDirectory = Annotated[
    Path, typer.Option("--out", file_okay=False, callback=_validate_output_directory, help="The output directory.")
]
Seed = Annotated[int, typer.Option(min=0, help="The seed of all random choices.")]
ConditionName = StrEnum("ConditionName", ["all", *CHANNELS_BY_CONDITION])  # type: ignore[misc]
EXISTING_FILE: dict[str, Any] = {"exists": True, "dir_okay": False}


def evaluate(
    corpora: Annotated[
        list[Path],
        typer.Argument(
            exists=True, file_okay=False, metavar="CORPUS...", help="Directories of <speaker>/<recording>/<clip>."
        ),
    ],
    output_directory: OutputDirectory,
    model_name: Annotated[str, typer.Option("--model", help="A bundled model's name, or a model file.")] = "default",
    false_accept_rate: Annotated[
        float, typer.Option(callback=_validate_far, help="The target FAR, which sets the thresholds.")
    ] = DEFAULT_FALSE_ACCEPT_RATE,
    trial_file: Annotated[
        Path | None, typer.Option("--trials", **EXISTING_FILE, help="A VoxCeleb- or Kaldi-style trial list.")
    ] = None,
    enrollment_seconds: Annotated[
        float | None, typer.Option(min=2, max=180, show_default="30", help="The length of an enrollment's audio.")
    ] = None,
    probe_seconds: Annotated[
        float | None, typer.Option(min=1, max=180, show_default="5", help="The length of a probe's audio.")
    ] = None,
    exact_lengths: Annotated[
        bool, typer.Option("--exact-lengths", help="Drop enrollments and probes that are shorter than requested.")
    ] = False,
    max_recordings: Annotated[
        int | None, typer.Option(min=4, show_default="500", help="A larger corpus is subsampled.")
    ] = None,
    max_false_claims: Annotated[
        int | None, typer.Option(min=1, show_default="50000", help="The most non-target trials in each condition.")
    ] = None,
    condition_names: Annotated[
        list[ConditionName] | None,
        typer.Option("--condition", show_default="clean", help="A simulated channel condition. May be repeated."),
    ] = None,
    noise_directory: Annotated[
        Path | None, typer.Option("--noises", **EXISTING_DIRECTORY, help="Noise recordings, for noise and both-office.")
    ] = None,
    room_directory: Annotated[
        Path | None, typer.Option("--rooms", **EXISTING_DIRECTORY, help="Impulse responses, for room and both-office.")
    ] = None,
    office_noise: Annotated[
        Path | None,
        typer.Option(**EXISTING_FILE, show_default="the last of --noises", help="The noise of both-office."),
    ] = None,
    office_room: Annotated[
        Path | None, typer.Option(**EXISTING_FILE, show_default="the last of --rooms", help="The room of both-office.")
    ] = None,
    office_snr_db: Annotated[float, typer.Option(min=-20, max=100, help="The SNR of both-office, in dB.")] = 20,
    second_opinion: Annotated[
        str | None, typer.Option(metavar="NETWORK", help="The location of the model's network, if it has moved.")
    ] = None,
    seed: Seed = 0,
) -> None:
    """Measure a model's error rates on your recordings, and write a report with plots."""
    from app import resources
    from app.engine.formats.model_file import compute_model_id, load_model
    from app.engine.verification import compute_score
    from app.evaluation import report
    from app.evaluation.conditions import ChannelConfig, build_conditions
    from app.evaluation.corpus_trials import SamplingConfig, build_trials
    from app.evaluation.results import EvaluationSetup, compute_results
    from app.evaluation.scoring import score_trials
    from app.evaluation.skipped_clips import collect_skipped_clips
    from app.evaluation.trial_list import read_trial_list
    from app.network_loader import attach_network
    from app.training.jobs.context import open_job_context

    sampling_options: list[tuple[str, str, Any]] = [  # flag, field of SamplingConfig, value
        ("--enrollment-seconds", "enrollment_seconds", enrollment_seconds),
        ("--exact-lengths", "exact_lengths", exact_lengths),
        ("--max-false-claims", "max_nontarget_trials", max_false_claims),
        ("--max-recordings", "max_recordings", max_recordings),
        ("--probe-seconds", "probe_seconds", probe_seconds),
    ]
    if trial_file and (flags := [flag for flag, _, value in sampling_options if value]):
        raise typer.BadParameter(f"{flags[0]} can't be combined with --trials, which defines the trials.")
    if trial_file and len(corpora) > 1:
        raise typer.BadParameter(f"--trials needs exactly one corpus, not {len(corpora)}.")
    sampling = SamplingConfig(**{field: value for _, field, value in sampling_options if value})
    model = load_model(content := resources.read_model(model_name))
    if second_opinion and not model.second_opinion:
        raise typer.BadParameter("This model has no second opinion. `voxseal calibrate --second-opinion` adds one.")
    model = attach_network(model, [second_opinion] if second_opinion else [])
    corpus_name = ", ".join(map(str, corpora))
    setup = EvaluationSetup(corpus_name, model_name, compute_model_id(content), model, false_accept_rate)
    names = [str(name) for name in condition_names] if condition_names else ["clean"]
    channels = ChannelConfig(noise_directory, room_directory, office_noise, office_room, office_snr_db)

    with open_job_context(seed) as job, collect_skipped_clips() as skipped_clips:
        conditions = build_conditions(CHANNELS_BY_CONDITION if "all" in names else names, channels)
        trials = read_trial_list(trial_file, corpora[0]) if trial_file else build_trials(corpora, sampling, job)
        scored = score_trials(model, trials, partial(compute_score, thresholds=setup.thresholds), job, conditions)
    results = compute_results(setup, trials, scored, sorted(skipped_clips))
    output_directory.mkdir(parents=True, exist_ok=True)
    report.write_report(results, trials, scored, output_directory)
    print_warnings(results.warnings)
    table = format_table([report.GROUP_COLUMNS, *map(report.format_group, results.groups)])
    for line in (*report.format_summary(results), "", *table, ""):
        print_line(line)
    print_line(f"Wrote report.html, report.json and scores.csv to {output_directory}.")


def print_warnings(warnings: list[str]) -> None:
    for warning in warnings:
        print_line(f"Warning: {warning}", err=True)
