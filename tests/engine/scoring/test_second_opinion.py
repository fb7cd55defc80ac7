import csv
import json
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
from typer.testing import CliRunner

from app.cli.main import cli
from app.engine import SAMPLE_RATE, identification
from app.engine.enrollment import estimate_voiceprint, extract_statistics
from app.engine.formats.model_file import dump_model, load_model
from app.engine.frontend.waveform import Waveform
from app.engine.probe import Probe
from app.engine.scoring.decision import Thresholds
from app.engine.scoring.fusion import CascadeGate
from app.engine.scoring.scorer import label_side_info
from app.engine.timeline import build_timeline
from app.engine.verification import verify_samples
from app.errors import NetworkUnavailableError
from app.services.startup import initialize_database
from tests.api.support import (
    assert_problem,
    encode_pcm,
    enroll,
    get_speaker_url,
    identify,
    list_items,
    load_wav,
    run_test_server,
    verify,
    verify_stream,
    wait_until,
)
from tests.audio.transcoding import example
from tests.cli.voices import write_twelve_voices
from tests.engine.neural.support import create_constant_network, create_onnx_network, create_second_opinion_model
from tests.services.support import load_tiny_model, update_settings, with_initial_model

THRESHOLDS = Thresholds(3, -3)


def spy_on_encoder(model):
    return replace(model, attached_encoder=Mock(wraps=model.attached_encoder))


@pytest.mark.parametrize(
    ("voice", "is_clean", "gmm_thresholds", "thresholds", "stage"),
    [
        ("john", True, (5, -5), THRESHOLDS, "gmm"),
        ("john", False, (5, -5), THRESHOLDS, "network"),
        ("john", True, (99, -5), THRESHOLDS, "network"),
        ("john", True, (5, -5), Thresholds(99, -3), "network"),
        ("cori", False, (5, -5), THRESHOLDS, "gmm"),
        ("cori", True, (5, -99), THRESHOLDS, "network"),
        ("cori", True, (5, -5), Thresholds(3, -99), "network"),
    ],
)
def test_format_1_gate_skips_the_network_only_for_a_decisive_and_reliable_gmm_score(
    tmp_path, voice, is_clean, gmm_thresholds, thresholds, stage
):
    model = create_second_opinion_model(tmp_path / "net.onnx")
    detector = create_constant_network(1 if is_clean else -1, input_count=len(model.rule.calibrator.side_info_min))
    gate = CascadeGate(detector, Thresholds(*gmm_thresholds), accept_margin=0)
    voiceprint = estimate_voiceprint(model, extract_statistics(model, example("john", "enroll")))
    gated = spy_on_encoder(replace(model, fusion=replace(model.fusion, side_info_rows=[], gate=gate)))
    samples = example(voice, "probe-1")
    decision = verify_samples(gated, voiceprint, samples, thresholds)
    timeline = build_timeline(Probe(gated, Waveform(samples)), voiceprint)
    assert (decision.stage, gated.attached_encoder.encode_chunk.call_count) == (stage, stage == "network")
    expected_model = model if stage == "network" else replace(model, fusion=None)
    assert decision.score == verify_samples(expected_model, voiceprint, samples, thresholds).score
    assert timeline.votes.count(1) == decision.votes.accepted


def test_embeddings_use_bounded_speech_chunks_and_are_additive(tmp_path):
    model = spy_on_encoder(create_second_opinion_model(tmp_path / "net.onnx"))
    short = extract_statistics(model, np.pad(example("john", "probe-1"), 20 * SAMPLE_RATE))
    long = extract_statistics(model, np.tile(example("john", "enroll"), 4))
    chunk_seconds = [len(call.args[0]) / SAMPLE_RATE for call in model.attached_encoder.encode_chunk.call_args_list]
    assert chunk_seconds == [pytest.approx(short.speech_seconds, abs=0.01), 10, 10, 10]
    assert np.linalg.norm(long.embedding) == pytest.approx(long.speech_seconds)
    np.testing.assert_allclose(estimate_voiceprint(model, short + long).embedding, short.embedding + long.embedding)


def test_activation_requires_the_exact_network_and_every_endpoint_uses_it(settings, tmp_path, monkeypatch):
    model = create_second_opinion_model(file := tmp_path / "net.onnx")
    with run_test_server(settings) as api:
        for voice in "john", "cori":
            enroll(api, voice, load_wav(voice, "enroll")).raise_for_status()
        before = verify(api, "john", load_wav()).json()
        file.unlink()
        activate = f"/v1/models/{api.post('/v1/models', content=dump_model(model)).json()['id']}/activate"
        assert "neither a file" in assert_problem(api.post(activate), 409, "network_unavailable")
        file.write_bytes(create_onnx_network(seed=1))
        assert "a different network" in assert_problem(api.post(activate), 409, "network_unavailable")
        assert verify(api, "john", load_wav()).json()["model"] == before["model"]

        file.write_bytes(create_onnx_network())
        active = api.post(activate).raise_for_status().json()["id"]
        wait_until(lambda: {api.get(get_speaker_url(voice)).json()["model"] for voice in ("john", "cori")} == {active})
        monkeypatch.setattr(identification, "SHORTLIST_SIZE", 1)
        answers = verify(api, "john", load_wav()).json(), identify(api, load_wav()).json()
        for answer in *answers, verify_stream(api, "john", encode_pcm(example("john", "probe-1"))):
            assert (answer["verdict"], answer["speaker_id"], answer["stage"]) == ("accept", "john", "network")
        assert before["score"] + 2 < answers[0]["score"] == answers[1]["score"]
        assert [entry["stage"] for entry in list_items(api, "/v1/verifications", limit=4)] == [*["network"] * 3, "gmm"]


def test_startup_requires_the_network_and_accepts_a_new_location(settings, tmp_path):
    settings = with_initial_model(settings, create_second_opinion_model(tmp_path / "net.onnx"))
    (other := tmp_path / "other.onnx").write_bytes(create_onnx_network(seed=1))
    with pytest.raises(NetworkUnavailableError, match=r"other\.onnx is a different network"):
        initialize_database(update_settings(settings, networks=str(other)))
    moved = (tmp_path / "net.onnx").rename(tmp_path / "moved.onnx")
    with pytest.raises(NetworkUnavailableError, match="VOXSEAL_NETWORKS"):
        initialize_database(settings)
    with run_test_server(update_settings(settings, networks=f"{other}, {moved}")) as api:
        assert enroll(api, "john", load_wav("john", "enroll")).json()["status"] == "enrolled"


def test_calibrate_adds_a_second_opinion_that_evaluate_reports(tmp_path):
    def run(*arguments):
        return CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)

    corpus, net, first, out = write_twelve_voices(tmp_path / "corpus"), *(tmp_path / name for name in "abc")
    net.write_bytes(create_onnx_network())
    first.write_bytes(dump_model(load_tiny_model()))
    calibrate = "calibrate", corpus, "--out", out, "--scenes", 23, "--second-opinion", net, "--model"
    assert "calibrated rule" in run(*calibrate, "paper").output
    assert run(*calibrate, first).exit_code == 0
    assert load_model(out.read_bytes()).second_opinion.source == str(net)

    moved = net.rename(tmp_path / "moved.onnx")
    evaluate = "evaluate", corpus, "--model", out, "--out", tmp_path, "--enrollment-seconds", 15
    assert "needs the network" in run(*evaluate).output
    assert "the network decided" in run(*evaluate, "--second-opinion", moved).output
    report = json.loads((tmp_path / "report.json").read_text())
    rows = csv.DictReader((tmp_path / "scores.csv").read_text().splitlines())
    stages = [row["stage"] for row in rows if row["label"] == "nontarget"]
    assert report["false_claims"]["second_opinions"] == pytest.approx(stages.count("network") / len(stages))
    assert report["eer"] < 0.25


def test_side_info_labels_match_the_elements(tmp_path):
    model = create_second_opinion_model(tmp_path / "net.onnx")
    voiceprint, probe = (
        estimate_voiceprint(model, extract_statistics(model, example("john", "enroll"))),
        Probe(model, Waveform(example("cori", "probe-1"))).analysis,
    )
    perturbed = replace(probe, factors=replace(probe.factors, channel_factors=2 * probe.factors.channel_factors))
    original, other = (model.scorer.compute_evidence(voiceprint, each).side_info for each in (probe, perturbed))
    labels = np.array(label_side_info(len(original)))
    assert original[labels == "length"] == pytest.approx(
        [each.acoustics.speech_seconds**-0.5 for each in (voiceprint, probe)]
    )
    assert set(labels[~np.isclose(original, other)]) == {"channel_factors"}


def test_a_replica_without_the_network_is_unavailable_and_names_no_file(settings, tmp_path):
    model = create_second_opinion_model(tmp_path / "net.onnx")
    with (
        run_test_server(settings) as api,
        run_test_server(update_settings(settings, networks="/private.onnx")) as replica,
    ):
        stored = api.post("/v1/models", content=dump_model(model)).json()["id"]
        api.post(f"/v1/models/{stored}/activate").raise_for_status()
        enroll(api, "john", load_wav("john", "enroll")).raise_for_status()
        for response in replica.get("/readyz"), verify(replica, "john", load_wav()):
            assert "onnx" not in assert_problem(response, 503, "model_unavailable")
