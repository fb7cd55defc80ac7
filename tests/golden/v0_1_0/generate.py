"""The record of how this directory was written. It runs against the code of release 0.1.0 only: see ../README.md."""

import gzip
import json
import os
import re
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from app import shipped
from app.audio.decoding import decode
from app.engine.adaptation import MapAdaptation
from app.engine.calibrator import Calibrator
from app.engine.cohort import Cohort, centered
from app.engine.decision import Thresholds
from app.engine.em import EmTraining
from app.engine.enrollment import SpeakerStatistics, adapt, collect
from app.engine.identification import project
from app.engine.model_file import dump_model, load_model, model_id
from app.engine.network import Layer, Network
from app.engine.rules import CalibratedRule, MeanRule, OperatingPoints, VoteRule
from app.engine.second_opinion import SecondOpinion
from app.engine.verification import verify as verify_samples
from app.engine.voiceprint import Voiceprint
from app.neural.sources import open_network, with_network
from app.services.backup import back_up
from app.settings import Settings
from tests.api.support import bearer, clip, enroll, identify, items, path, pcm, serving, stream, verify, wait_until
from tests.audio.transcoding import example
from tests.conftest import _postgres_database
from tests.neural.support import network
from tests.services.support import tiny_model, with_thresholds

DIRECTORY = Path(__file__).parent
NETWORK = DIRECTORY / "network.onnx"
VOICES = {"john": "john", "cori@example.com": "cori", "ヴォイス": "ljspeech"}
SETTINGS = {"admin_key": "golden-database-test-admin-key", "encryption_key": "golden-database-test-encryption-key"}
RNG = np.random.default_rng(0)


def create_network(input_count, *biases):
    weights = RNG.normal(0, 0.005, (len(biases), input_count)).astype(np.float32)
    return Network((Layer(weights, np.array(biases, np.float32)[:, None]),))


def create_calibrator(context_size, *biases):
    bound, spreads = np.full((context_size, 1), 9, np.float32), RNG.uniform(0.8, 1.2, (len(biases) - 1, 1))
    return Calibrator(-bound, bound, spreads.astype(np.float32), create_network(context_size, *biases), 1.1, -0.2)


def create_second_opinion_model():
    NETWORK.write_bytes(network())
    (name, embed), model = open_network(str(NETWORK)), with_thresholds(accept=3, reject=-1)
    embeddings = np.array([embed(part) for voice in VOICES.values() for part in split_enrollment(voice)])
    center = embeddings.mean(axis=0)
    opinion = SecondOpinion(
        replace(name, source=NETWORK.name),
        create_network(len(model.rule.calibrator.lowest), -2),
        Thresholds(5, -9),
        Cohort(center, centered(embeddings, center)),
        create_calibrator(3, 0, 1, 0, 0),
        fused_context=[0, 7],
        lead=0.5,
    )
    return replace(model, second_opinion=opinion)


def split_enrollment(voice):
    return np.array_split(example(voice, "enroll"), 10)


def write_models():
    paper = load_model(shipped.read_model("paper"))
    points = OperatingPoints(np.array([0.001, 1]), np.array([0.6, 0.1]), -0.1, 5000)

    def derive_model(background, method, rule):
        return dump_model(
            replace(paper, scorer=replace(paper.scorer, background=background, voiceprints=method), rule=rule)
        )

    contents = {
        "default": shipped.read_model("default"),
        "paper": shipped.read_model("paper"),
        "compensated-calibrated": dump_model(tiny_model()),
        "map-means-calibrated": derive_model(
            "average", MapAdaptation(), CalibratedRule(0.1, points, create_calibrator(14, 0, 0, 0, 0, 0.2))
        ),
        "map-all-vote": derive_model("pooled", MapAdaptation(4, ("weights", "means", "variances")), VoteRule(-0.5)),
        "em-mean": derive_model("utterance_max", EmTraining(8, 3), MeanRule(-1, points)),
        "second-opinion": dump_model(create_second_opinion_model()),
    }
    (DIRECTORY / "models").mkdir(exist_ok=True)
    expected = {name: write_model(DIRECTORY / "models" / name, content) for name, content in contents.items()}
    write_json("models.json", expected)


def write_model(stem, content):
    stem.with_suffix(".voxseal").write_bytes(content)
    model = with_network(load_model(content), [str(NETWORK)])
    stem.with_suffix(".statistics").write_bytes(statistics := collect(model, example("john", "enroll")).to_bytes())
    stem.with_suffix(".voiceprint").write_bytes(
        data := adapt(model, SpeakerStatistics.from_bytes(statistics)).to_bytes()
    )
    voiceprint, thresholds = Voiceprint.from_bytes(data), model.thresholds(0.3)
    decisions = {
        voice: asdict(verify_samples(model, voiceprint, example(voice, "probe-1"), thresholds))
        for voice in VOICES.values()
    }
    return {
        "id": model_id(content),
        "false_accept_rate": 0.3,
        "thresholds": asdict(thresholds),
        "projection_tail": project(model, voiceprint)[-4:].tolist(),
        "decisions": decisions,
    }


def populate_database(settings):
    """Start with the second-opinion model and upgrade to the default. Only john's audio is kept."""
    kept_clips = [clip("john", f"probe-{number}") for number in (2, 3, 4)]
    with serving(settings) as api, serving(settings.model_copy(update={"keep_audio": False})) as api_without_audio:
        keys = {
            role: api.post("/v1/keys", json={"name": f"{role} key", "role": role, "evidence": True}).json()["key"]
            for role in ("client", "enroller", "admin")
        }
        enroll(api, "john", *kept_clips, consent_reference="form-1", force=True).raise_for_status()
        api.patch(path("john"), json={"metadata": {"language": "en"}}).raise_for_status()
        enroll(api_without_audio, "cori@example.com", clip("cori", "enroll")).raise_for_status()
        default_id = api.post("/v1/models", content=shipped.read_model("default")).json()["id"]
        api.post(f"/v1/models/{default_id}/activate").raise_for_status()
        wait_until(lambda: api.get(path("john")).json()["model"] == default_id)
        wait_until(lambda: "audio_not_kept" in api.get(path("cori@example.com")).text)
        enroll(api_without_audio, "ヴォイス", clip("ljspeech", "enroll")).raise_for_status()
        enroll(api_without_audio, "incomplete", clip("cori", "probe-2")).raise_for_status()
        enroll(api_without_audio, "erased", clip("cori", "enroll")).raise_for_status()
        verify(api, "erased", clip("cori"), reference="erased too").raise_for_status()
        api.delete(path("erased")).raise_for_status()

        trials = []
        for speaker_id, own_voice in VOICES.items():
            for voice in VOICES.values():
                response = verify(api, speaker_id, clip(voice), bearer(keys["client"]), reference=f"call-{len(trials)}")
                answer = response.raise_for_status().json()
                assert (answer["verdict"] == "accept") == (voice == own_voice), answer
                trials.append({"voice": voice} | {key: answer[key] for key in ("speaker_id", "verdict", "score")})
        assert verify(api, "john", clip()).json()["reason"] == "replayed_audio"
        answer = identify(api, clip("ljspeech", "probe-2"), speaker_id=["john", "ヴォイス"]).json()
        assert answer["speaker_id"] == "ヴォイス", answer
        assert stream(api, "ヴォイス", pcm(example("ljspeech", "probe-3")))["verdict"] == "accept"

        urls = [f"/v1/{name}" for name in ("speakers", "keys", "models", "verifications", "erasures")]
        lists = {url: items(api, url) for url in [*urls, *(f"{path(each)}/enrollments" for each in VOICES)]}
    return {
        "settings": SETTINGS,
        "keys": keys,
        "trials": trials,
        "audio_sample_counts": {"john": [len(decode(data)) for data in kept_clips]},
        "lists": lists,
    }


def dump_sqlite(settings):
    (file := DIRECTORY / "sqlite.db").unlink(missing_ok=True)
    back_up(settings, file)
    with closing(sqlite3.connect(file, autocommit=True)) as connection:
        connection.executescript("UPDATE models SET content = x''; PRAGMA journal_mode = DELETE; VACUUM")


def dump_postgresql(settings):
    url = settings.database_url.get_secret_value()
    subprocess.run(["psql", "--quiet", url, "--command", "UPDATE models SET content = ''"], check=True)
    script = subprocess.check_output(["pg_dump", "--column-inserts", "--no-owner", "--no-privileges", url], text=True)
    # Without comments, psql commands and session settings, any driver can run it on any server version.
    script = re.sub(r"^(--|\\|SET |SELECT pg_catalog\.set_config).*\n", "", script, flags=re.MULTILINE)
    (DIRECTORY / "postgresql.sql.gz").write_bytes(gzip.compress(script.encode(), mtime=0))


def write_database(backend, database_url, dump_database):
    data_directory = tempfile.mkdtemp()
    model = str(DIRECTORY / "models/second-opinion.voxseal")
    options = {"database_url": database_url, "model": model, "networks": str(NETWORK)}
    settings = Settings(data_dir=data_directory, **options, **SETTINGS)
    expected = populate_database(settings)
    dump_database(settings)
    write_json(f"{backend}.json", expected)
    shutil.rmtree(data_directory)


def write_json(name, value):
    (DIRECTORY / name).write_text(json.dumps(value, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")


if __name__ == "__main__":
    assert os.environ["VOXSEAL_TEST_POSTGRES_URL"]
    write_models()
    write_database("sqlite", None, dump_sqlite)
    with _postgres_database() as postgres_url:
        write_database("postgresql", postgres_url, dump_postgresql)
