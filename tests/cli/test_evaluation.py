"""`voxseal evaluate`, on the three example voices."""

import csv
import json
import shutil
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
import soundfile
from sklearn.metrics import log_loss
from typer.testing import CliRunner

from app import resources
from app.audio.decoding import decode
from app.cli.main import cli
from app.datasets.synthesis import synthesize_impulse_response, synthesize_noise
from app.engine import SAMPLE_RATE
from app.engine.enrollment import estimate_voiceprint, extract_statistics
from app.engine.formats.model_file import dump_model, load_model
from app.engine.formats.speaker_data import dump_voiceprint, load_voiceprint
from app.engine.model import SpeakerDigests
from app.engine.verification import verify_samples
from app.evaluation import scoring
from tests.audio.transcoding import EXAMPLES

FORMULA_NAME = "=john&amp"
TRIAL_LIST = """\
1 cori/enroll.opus cori/probe-1.opus
0 cori/enroll.opus ljspeech/probe-1.opus
1 cori/probe-2.opus cori/probe-1.opus
1 cori/enroll.opus cori/silence.wav
0 cori/silence.wav ljspeech/probe-1.opus
1 cori/enroll.opus cori/broken.wav
0 <script>.wav cori/probe-1.opus
"""


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    directory = tmp_path_factory.mktemp("corpus")
    for voice, name in [("cori", "cori"), ("ljspeech", "ljspeech"), ("john", FORMULA_NAME)]:
        shutil.copytree(EXAMPLES / voice, directory / name, ignore=shutil.ignore_patterns("probe-[3-5]*"))
    soundfile.write(directory / "cori/silence.wav", np.zeros(SAMPLE_RATE), SAMPLE_RATE)
    (directory / "cori/broken.wav").write_text("not audio")
    (directory / "speakers.tsv").write_text(f"speaker\tsex\ncori\tf\nljspeech\tf\n{FORMULA_NAME}\tm\n")
    (directory / "trials.txt").write_text(TRIAL_LIST)
    return directory


def run_cli(*arguments):
    return CliRunner().invoke(cli, ["evaluate", *map(str, arguments)], catch_exceptions=False)


def run_evaluation(corpus, output_directory, *options):
    result = run_cli(corpus, "--out", output_directory, *options)
    assert result.exit_code == 0, result.output
    rows = list(csv.DictReader((output_directory / "scores.csv").read_text("utf-8").splitlines()))
    return (
        result.output,
        json.loads((output_directory / "report.json").read_text()),
        (output_directory / "report.html").read_text("utf-8"),
        rows,
    )


def test_corpus_trials_are_cross_session_and_same_sex(corpus, tmp_path):
    _, report, html, rows = run_evaluation(corpus, tmp_path / "new/directory")
    assert (report["false_claims"]["count"], report["false_claims"]["rates"]["accept"]) == (13, 0)
    assert not any(row["probe"].startswith(row["enrollment"]) for row in rows)
    assert {row["label"] for row in rows if "john" in row["probe"]} == {"target"}
    assert {row["enrollment"] for row in rows if "john" in row["probe"]} == {f"'{FORMULA_NAME}/enroll.opus"}
    rates = {"accept": 6 / 7, "reject": 0, "undecided": 0, "unscored": 1 / 7}
    assert report["true_claims"] == {"count": 7, "rates": pytest.approx(rates), "second_opinions": pytest.approx(6 / 7)}
    assert (report["eer"], report["min_cllr"]) == pytest.approx((1 / 7, 0))
    assert (report["warnings"], report["unscored"]) == ([], {"probe: no_speech": 2})

    is_target, scores = np.array([(row["label"] == "target", float(row["score"])) for row in rows if row["score"]]).T
    weights = np.where(is_target, 1 / is_target.sum(), 1 / (1 - is_target).sum())
    assert report["cllr"] == pytest.approx(
        log_loss(is_target, 1 / (1 + np.exp(-scores)), sample_weight=weights) / np.log(2)
    )
    assert html.count("src=") == html.count('src="data:image/png') == 4


def test_trial_list_scores_match_the_service(corpus, tmp_path, caplog):
    output, report, html, rows = run_evaluation(corpus, tmp_path, "--trials", corpus / "trials.txt")
    model = load_model(resources.read_model("default"))
    enrollment, probe = (decode((corpus / f"cori/{name}.opus").read_bytes()) for name in ("enroll", "probe-1"))
    voiceprint = load_voiceprint(dump_voiceprint(estimate_voiceprint(model, extract_statistics(model, enrollment))))
    expected = verify_samples(model, voiceprint, probe, model.get_thresholds(0.002)).score
    assert float(rows[0]["score"]) == pytest.approx(expected, abs=0.002)
    assert [row["cause"] for row in rows] == ["", "", "", "probe: no_speech", "enrollment: no_speech"]
    for text in (output, str(report["warnings"]), html):
        assert "1 of the 3 scored trials have an enrollment with under 10 s" in text
        assert "2 of the 7 trials are excluded" in text
    for text in (caplog.text, str(report["skipped_clips"]), html):
        assert "broken.wav" in text
    assert "&lt;script&gt;.wav" in html
    assert "<script" not in html


def test_speaker_overlap_and_an_unsupported_far_cause_warnings(corpus, tmp_path):
    model = load_model(resources.read_model("default"))
    points = replace(
        model.rule.operating_points,
        false_accept_rates=np.geomspace(0.03, 0.5, len(model.rule.operating_points.accept_thresholds)),
    )
    speaker_sets = {
        "training_speakers": SpeakerDigests.from_names(["Cori"]),
        "calibration_speakers": SpeakerDigests.from_names(["cori", "ljspeech"]),
    }
    (tmp_path / "model").write_bytes(
        dump_model(replace(model, rule=replace(model.rule, operating_points=points), **speaker_sets))
    )
    output, report, html, _ = run_evaluation(corpus, tmp_path, "--model", tmp_path / "model")
    assert report["false_accept_rate"] == pytest.approx(0.03)
    for text in (output, str(report["warnings"]), html):
        assert "1 of the 3 speakers, such as cori, trained" in text
        assert "2 of the 3 speakers, such as cori, calibrated" in text
        assert "support a false-accept rate of 0.002" in text


def test_all_conditions_are_reported_by_sex_and_analyze_audio_once_per_channel(corpus, tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    for name, samples in {"noises": synthesize_noise(rng, 50_000), "rooms": synthesize_impulse_response(rng)}.items():
        (tmp_path / name).mkdir()
        soundfile.write(tmp_path / name / "1.wav", samples / np.abs(samples).max(), SAMPLE_RATE, "FLOAT")
    clean_rows = run_evaluation(corpus, tmp_path / "clean")[3]
    monkeypatch.setattr(scoring, "Probe", analyze_probe := Mock(wraps=scoring.Probe))
    monkeypatch.setattr(scoring, "extract_statistics", analyze_enrollment := Mock(wraps=scoring.extract_statistics))
    options = "--condition", "all", "--noises", tmp_path / "noises", "--rooms", tmp_path / "rooms"
    output, report, html, rows = run_evaluation(corpus, tmp_path / "all", *options)

    assert report["conditions"] == ["clean", "phone", "noise", "room", "both-phone", "both-office"]
    assert [row for row in rows if row["condition"] == "clean"] == clean_rows
    assert len({row["score"] for row in rows[:: len(clean_rows)]}) == 6
    assert analyze_probe.call_count == 5 * len({row["probe"] for row in rows})
    assert analyze_enrollment.call_count == 3 * len({row["enrollment"] for row in rows})
    # The only male speaker has no non-target trials, and so no group.
    assert [group["sex"] for group in report["groups"]] == ["all", "female"] * 6
    for group in report["groups"]:
        selected = [
            r for r in rows if r["condition"] == group["condition"] and (group["sex"] == "all" or r["sex"] == "f")
        ]
        far, true_accept_rate = (
            np.mean([row["outcome"] == "accept" for row in selected if row["label"] == label])
            for label in ("nontarget", "target")
        )
        assert (group["far"], group["frr"]) == pytest.approx((far, 1 - true_accept_rate))
        assert group["intervals"]["frr"][0] - 1e-9 <= group["frr"] <= group["intervals"]["frr"][1] + 1e-9
    assert report["mean_eer"] == pytest.approx(np.mean([group["eer"] for group in report["groups"][::2]]))
    assert "both-office" in output
    assert "both-office" in html


def test_sampling_is_bounded_and_follows_the_seed(corpus, tmp_path):
    options = "--model", "paper", "--max-false-claims", 5, "--enrollment-seconds", 4, "--max-recordings", 8
    _, report, _, rows = run_evaluation(corpus, tmp_path, *options)
    assert run_evaluation(corpus, tmp_path, *options)[3] == rows
    assert 0 < report["false_claims"]["count"] <= 5
    assert "from 6 of the 11 recordings" in report["claims"]
    assert max(float(row["enrollment_speech_seconds"]) for row in rows) <= 4
    assert (report["rule"], report["cllr"], report["false_accept_rate"]) == ("vote", None, None)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--false-accept-rate", "2"], "0.002"),
        (["--probe-seconds", "nan"], "--probe-seconds"),
        (["--trials", __file__, "--probe-seconds", "3"], "--probe-seconds can't"),
        (["--condition", "noise"], "needs --noises"),
        (["--condition", "both-office", "--office-noise", __file__], "can't be decoded"),
        (["--condition", "outdoors"], "Invalid value"),
        (["--office-snr-db", "nan"], "--office-snr-db"),
        (["--model", "best"], "default, paper"),
        (["--out", f"{__file__}/report"], "Invalid value"),
    ],
)
def test_invalid_options_are_rejected(corpus, tmp_path, options, cause):
    result = run_cli(corpus, "--out", tmp_path / "out", *options)
    assert result.exit_code
    assert cause in result.output
    assert not list(tmp_path.iterdir())


def test_single_speaker_corpus_is_rejected_with_the_requirement(corpus, tmp_path):
    shutil.copytree(corpus / "ljspeech", tmp_path / "ljspeech")
    assert "at least 2 speakers" in run_cli(tmp_path, "--out", tmp_path / "out").output
