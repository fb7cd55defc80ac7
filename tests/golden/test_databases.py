"""The databases of release 0.1.0 open whole, through the migrations, and new rows keep their format."""

import hashlib
import hmac
import io
import json
from threading import Event
from zipfile import ZipFile

import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from app import resources
from app.audio.decoding import decode
from app.engine.formats.model_file import compute_model_id, dump_model
from app.engine.scoring.decision import Reason, Stage, Verdict
from app.services import exports, rebuilds
from app.services.startup import open_runtime
from app.storage.repositories.api_keys import Role
from app.storage.repositories.speakers import Obstacle
from app.storage.repositories.verifications import Kind
from tests.api.support import (
    build_auth_headers,
    enroll,
    get_speaker_url,
    identify,
    list_items,
    load_wav,
    run_test_server,
    verify,
    wait_until,
)
from tests.engine.neural.support import create_fused_model
from tests.golden.support import connect_database, restore_database

# By the first string of the AES-GCM associated data: the ciphertext, then the other strings.
OF_SPEAKER = "JOIN speakers s ON s.uid = speaker_uid"
CIPHERTEXT_QUERIES = {
    "digest key": "SELECT sealed_digest_key FROM encryption_keys",
    "audio": f"SELECT sealed_audio, s.id, e.id FROM enrollments e {OF_SPEAKER} WHERE sealed_audio IS NOT NULL",
    "statistics": "SELECT sealed_statistics, s.id, e.id, model_id FROM statistics "
    f"JOIN enrollments e ON e.id = enrollment_id {OF_SPEAKER}",
    "voiceprint": f"SELECT sealed_voiceprint, s.id, model_id FROM voiceprints {OF_SPEAKER}",
    "projection": f"SELECT sealed_projection, s.id, model_id FROM voiceprints {OF_SPEAKER}",
    "fingerprint": f"SELECT sealed_fingerprint, s.id, f.id FROM fingerprints f {OF_SPEAKER}",
}


def test_records_scores_and_audio_are_unchanged(settings):
    settings, expected = restore_database(settings, replay_check=False)
    with run_test_server(settings) as api:
        for url, expected_items in expected["lists"].items():
            actual_items = {item.get("id") or item["receipt"]: item for item in list_items(api, url)}
            assert url == "/v1/models" or len(actual_items) == len(expected_items), url  # a newer default is added
            for item in expected_items:
                assert actual_items[item.get("id") or item["receipt"]].items() >= item.items(), url

        for trial in expected["trials"]:
            answer = verify(
                api, trial["speaker_id"], load_wav(trial["voice"]), build_auth_headers(expected["keys"]["client"])
            ).json()
            assert (answer["verdict"], answer["score"]) == (trial["verdict"], pytest.approx(trial["score"], abs=0.03))
        assert identify(api, load_wav("ljspeech"), speaker_id=["john", "ヴォイス"]).json()["speaker_id"] == "ヴォイス"

        for speaker in expected["lists"]["/v1/speakers"]:
            response = api.get(
                f"{get_speaker_url(speaker['id'])}/export", headers=build_auth_headers(expected["keys"]["admin"])
            )
            archive = ZipFile(io.BytesIO(response.raise_for_status().content))
            sample_counts = [len(decode(archive.read(name))) for name in archive.namelist() if name.endswith(".flac")]
            assert sample_counts == expected["audio_sample_counts"].get(speaker["id"], [])

        # This adds to the stored statistics, since the speaker's audio was not kept.
        speech_seconds = api.get(get_speaker_url("ヴォイス")).json()["speech_seconds"]
        response = enroll(
            api, "ヴォイス", load_wav("ljspeech", "probe-5"), headers=build_auth_headers(expected["keys"]["enroller"])
        )
        assert response.raise_for_status().json()["speech_seconds"] > speech_seconds + 2
        assert verify(api, "ヴォイス", load_wav("ljspeech")).json()["verdict"] == "accept"


@pytest.mark.parametrize("model_name", ["fixed", "default"])
def test_activating_a_format_2_model_rebuilds_speakers_with_audio_while_serving(
    settings, model_name, inject_before_call
):
    content = dump_model(create_fused_model()) if model_name == "fixed" else resources.read_model(model_name)
    assert content.startswith(b"voxseal model 2 ")
    settings, expected = restore_database(settings, replay_check=False)
    new_id, may_rebuild = compute_model_id(content), Event()
    inject_before_call(rebuilds, "extract_statistics", lambda: may_rebuild.wait(60))

    def run_trials():
        return [verify(api, each["speaker_id"], load_wav(each["voice"])).json() for each in expected["trials"]]

    def get_progress():
        return next(model["rebuild"] for model in list_items(api, "/v1/models") if model["active"])

    with run_test_server(settings) as api:
        api.post("/v1/models", content=content).raise_for_status()
        api.post(f"/v1/models/{new_id}/activate").raise_for_status()
        during = run_trials()
        may_rebuild.set()
        wait_until(lambda: not get_progress()["pending"])
        after, speakers = run_trials(), list_items(api, "/v1/speakers")

    rebuilt_ids = {speaker["id"] for speaker in speakers if speaker["model"] == new_id}
    assert rebuilt_ids == {speaker_id for speaker_id, counts in expected["audio_sample_counts"].items() if counts}
    assert {speaker["left_behind"] for speaker in speakers if speaker["id"] not in rebuilt_ids} == {"audio_not_kept"}
    for trial, old, new in zip(expected["trials"], during, after, strict=True):
        assert (old["verdict"], old["score"]) == (trial["verdict"], pytest.approx(trial["score"], abs=0.03))
        if trial["speaker_id"] in rebuilt_ids:
            assert (new["model"], new["stage"]) == (new_id, "network")
            assert (new["verdict"] == "accept") == (old["verdict"] == "accept")
        else:
            assert (new["model"], new["score"]) == (old["model"], old["score"])


def test_stored_fingerprints_detect_replays(settings):
    settings, _ = restore_database(settings, replay_check=True)
    with run_test_server(settings) as api:
        reasons = [verify(api, "john", load_wav("john", f"probe-{number}")).json()["reason"] for number in (1, 2, 5)]
    assert reasons == ["replayed_audio", "replayed_audio", "match"]  # accepted, enrolled and new


def test_released_keys_and_speakers_gain_the_fields_of_revision_0002(settings):
    settings, expected = restore_database(settings, replay_check=False)
    with run_test_server(settings) as api:
        assert {(key["expires_at"], key["false_accept_rate"]) for key in list_items(api, "/v1/keys")} == {(None, None)}
        assert list_items(api, "/v1/events", speaker_id="john") == []
        enroller = build_auth_headers(expected["keys"]["enroller"])
        api.put("/v1/speakers/john/opt-out", headers=enroller).raise_for_status()
        assert verify(api, "john", load_wav()).json()["code"] == "speaker_opted_out"
        assert [event["type"] for event in list_items(api, "/v1/events", limit=2)] == [
            "speaker.opted_out",
            "speaker.erased",
        ]


def query_rows(settings, statement):
    with connect_database(settings) as connection:
        return connection.exec_driver_sql(statement).all()


def decrypt_reference(settings, ciphertext, *context):
    """The stored layout, implemented independently: key id, nonce, then AES-256-GCM ciphertext and tag."""
    key = settings.encryption_key[0].get_secret_value().encode()
    assert ciphertext[:8] == HKDF(SHA256(), 8, b"voxseal", b"id").derive(key)
    cipher = AESGCM(HKDF(SHA256(), 32, b"voxseal", b"cipher").derive(key))
    return cipher.decrypt(ciphertext[8:20], ciphertext[20:], json.dumps(context).encode())


def test_old_and_new_rows_use_the_released_encryption_and_digest_contexts(settings, tmp_path):
    settings, expected = restore_database(settings, replay_check=True)
    [(encrypted_digest_key,)] = query_rows(settings, CIPHERTEXT_QUERIES["digest key"])
    digest_key = decrypt_reference(settings, encrypted_digest_key, "digest key")

    def compute_digest(data, *context):
        return hmac.digest(digest_key, json.dumps(context).encode() + data, "sha256")

    with run_test_server(settings) as api:
        enroll(api, "né", load_wav("cori", "enroll")).raise_for_status()
        verify(
            api, "né", load_wav("cori"), build_auth_headers(expected["keys"]["client"]), reference="new"
        ).raise_for_status()
        for purpose, statement in CIPHERTEXT_QUERIES.items():
            rows = query_rows(settings, statement)
            assert rows
            for ciphertext, *context in rows:
                decrypt_reference(settings, ciphertext, purpose, *context)

        [(uid, digest)] = query_rows(settings, f"SELECT uid, digest FROM enrollments {OF_SPEAKER} WHERE s.id = 'né'")
        assert digest == compute_digest(decode(load_wav("cori", "enroll")).tobytes(), "enrollment", "né")
        [(key_id, key_digest)] = query_rows(settings, "SELECT id, digest FROM api_keys WHERE role = 'client'")
        assert key_digest == hashlib.sha256(expected["keys"]["client"].encode()).digest()
        [(digest,)] = query_rows(settings, "SELECT request_digest FROM verifications WHERE reference = 'new'")
        assert digest == compute_digest(decode(load_wav("cori")).tobytes(), "upload", key_id, uid, "new")

        api.delete(get_speaker_url("né")).raise_for_status()
        assert (
            list_items(api, "/v1/erasures")[-1]["receipt"]
            == f"vxe_{compute_digest(b'', 'erasure', uid, 'né')[:16].hex()}"
        )
    with open_runtime(settings) as runtime:
        exports.export_corpus(runtime, tmp_path / "corpus")
    assert (tmp_path / "corpus" / f"speaker-{compute_digest(b'', 'corpus', 'john')[:10].hex()}").is_dir()


@pytest.mark.parametrize(
    ("enum_type", "stored_values"),
    [
        (Verdict, "accept reject undecided"),
        (Reason, "match mismatch inconclusive no_speech not_enough_speech poor_audio replayed_audio"),
        (Reason, "no_speakers too_many_speakers ambiguous speaker_locked"),
        (Stage, "gmm network"),
        (Kind, "upload stream search"),
        (Role, "client enroller support admin"),
        (Obstacle, "audio_not_kept audio_refused not_enough_speech rebuild_failed"),
    ],
)
def test_stored_enum_values_are_still_defined(enum_type, stored_values):
    assert set(stored_values.split()) <= set(enum_type)
