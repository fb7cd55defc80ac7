"""`voxseal experiment`, on voices made from the three examples."""

import csv

import numpy as np
import pytest
import soundfile
from typer.testing import CliRunner

from app import resources
from app.cli.main import cli
from app.datasets.effects import change_speed
from app.engine import SAMPLE_RATE
from app.engine.formats.model_file import load_model
from app.engine.scoring.rules import count_votes
from app.engine.scoring.scorer import compute_lower_median
from app.evaluation.experiments.adaptation import run_experiment
from app.training.jobs.context import open_job_context
from tests.audio.transcoding import EXAMPLES, example


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """Two women and two men, each with a minute in one recording and 15 s in another."""
    directory, rows = tmp_path_factory.mktemp("corpus"), ["speaker\tsex"]
    for voice, speed, sex in [("cori", 0.9, "f"), ("ljspeech", 0.9, "f"), ("john", 0.9, "m"), ("john", 0.75, "m")]:
        clips = [example(voice, clip) for clip in ("enroll", *(f"probe-{n}" for n in range(1, 6)))]
        samples = change_speed(np.concatenate(clips), speed)
        (speaker := directory / f"{voice}-{speed}").mkdir()
        soundfile.write(speaker / "long.wav", samples, SAMPLE_RATE)
        soundfile.write(speaker / "short.wav", samples[-15 * SAMPLE_RATE :], SAMPLE_RATE)
        rows.append(f"{speaker.name}\t{sex}")
    (directory / "speakers.tsv").write_text("\n".join(rows))
    return directory


def run_cli(*arguments):
    return CliRunner().invoke(cli, ["experiment", *map(str, arguments)], catch_exceptions=False)


def read_results(directory):
    header, *rows = csv.reader((directory / "results.csv").read_text().splitlines())
    return ",".join(header), {(first, method, int(amount)): float(eer) for first, method, amount, eer in rows}


def test_background_models_fills_the_papers_table(corpus, tmp_path):
    assert "4 speakers" in run_cli("background-models", corpus, "--out", tmp_path).output
    header, rates = read_results(tmp_path)
    assert header == "experiment,method,frames,eer_percent"
    methods = "average", "frame_max", "utterance_max"
    assert rates.keys() == {(n, method, frames) for n in "1234" for method in methods for frames in range(15, 151, 15)}
    assert max(rates["1", method, 150] for method in methods) == 0
    # A UBM of two speakers models the unseen impostors of the second experiment poorly.
    assert all(0 < rates["2", method, 150] < 25 for method in methods)
    assert "Table 2" in (tmp_path / "tables.md").read_text()
    assert (tmp_path / "figure1.png").read_bytes().startswith(b"\x89PNG")


def test_adaptation_evaluates_both_methods_at_each_length(corpus, tmp_path):
    assert "4 speakers, 4 target and 17 non-target trials" in run_cli("adaptation", corpus, "--out", tmp_path).output
    header, rates = read_results(tmp_path)
    assert header == "experiment,method,enrollment_seconds,eer_percent"
    assert rates == {("adaptation", method, seconds): 0 for method in ("em", "map") for seconds in (60, 30, 10)}
    assert (tmp_path / "det.png").read_bytes().startswith(b"\x89PNG")


def test_em_has_lower_nontarget_scores_than_map_and_target_scores_rise_with_enrollment_length(corpus):
    with open_job_context(seed=0) as job:
        curves = run_experiment(load_model(resources.read_model("paper")), [corpus], job).curves
    lowest = {key: curve.thresholds[0] for key, curve in curves.items()}
    highest = {key: curve.thresholds[-2] for key, curve in curves.items()}
    assert all(lowest[seconds, "em"] < lowest[seconds, "map"] - 1 for seconds in (10, 30, 60))
    assert all(highest[10, method] < highest[30, method] < highest[60, method] for method in ("em", "map"))


@pytest.mark.parametrize(("name", "requirement"), [("background-models", "2 women and 2 men"), ("adaptation", "60 s")])
def test_too_small_corpus_is_rejected_with_the_requirement(tmp_path, name, requirement):
    result = run_cli(name, EXAMPLES, "--out", tmp_path / "out")
    assert result.exit_code == 1
    assert requirement in result.output
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("frames", [15, 30])
def test_score_is_the_highest_frame_threshold_at_which_the_vote_accepts(frames):
    ratios = np.random.default_rng(0).normal(size=frames)
    threshold = compute_lower_median(ratios)
    assert count_votes(ratios, threshold).sum > 0 >= count_votes(ratios, threshold + 1e-9).sum
