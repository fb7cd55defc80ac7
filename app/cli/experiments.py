"""`voxseal experiment`: replications of the papers' experiments. Imports are deferred, to keep startup fast."""

from typing import TYPE_CHECKING

import typer

from app.cli.evaluation import OutputDirectory, Seed, print_warnings
from app.cli.training import Corpora

if TYPE_CHECKING:
    from app.engine.model import Model

commands = typer.Typer(help="Replicate the experiments of the two papers on your recordings.", no_args_is_help=True)


@commands.command("background-models")
def compare_background_models(corpora: Corpora, output_directory: OutputDirectory, seed: Seed = 0) -> None:
    """Padrta and Radová's Tables 2 and 3 and Figure 1: three ways to combine background submodels."""
    from app.evaluation.experiments.background_data import load_speaker_features
    from app.evaluation.experiments.background_models import run_experiment
    from app.evaluation.experiments.background_report import write_report
    from app.training.jobs.context import open_job_context

    front_end = _load_paper_model().scorer.front_end
    with open_job_context(seed) as job:
        results = run_experiment(load_speaker_features(corpora, front_end, job), job)
    output_directory.mkdir(parents=True, exist_ok=True)
    summary = write_report(results, output_directory)
    typer.echo(f"{summary}\n\nWrote results.csv, tables.md and figure1.png to {output_directory}.")


@commands.command("adaptation")
def compare_adaptation_methods(corpora: Corpora, output_directory: OutputDirectory, seed: Seed = 0) -> None:
    """Ma and Li's DET curves: voiceprints by EM against MAP, from 60, 30 and 10 s of enrollment."""
    from app.evaluation.experiments.adaptation import run_experiment, write_report
    from app.training.jobs.context import open_job_context

    model = _load_paper_model()
    with open_job_context(seed) as job:
        results = run_experiment(model, corpora, job)
    output_directory.mkdir(parents=True, exist_ok=True)
    print_warnings(results.warnings)
    typer.echo(f"{write_report(results, output_directory)}\nWrote results.csv and det.png to {output_directory}.")


def _load_paper_model() -> Model:
    from app import resources
    from app.engine.formats.model_file import load_model

    return load_model(resources.read_model("paper"))
