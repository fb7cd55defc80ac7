"""Export, receipts and key rotation while servers are running."""

import csv
import io
import json
from zipfile import ZipFile

import numpy as np
import pytest
from typer.testing import CliRunner

from app import errors
from app.audio.decoding import decode
from app.cli.main import cli
from app.datasets import corpus, speaker_labels
from app.services import enrollments, key_rotation
from app.services.startup import initialize_database
from app.settings import Settings
from tests.api.support import assert_problem, enroll, get_speaker_url, list_items, load_wav, run_test_server, verify
from tests.services.support import update_settings, with_initial_model

NEW_KEY = "0123456789abcdef" * 2


def run_cli(settings, *arguments, expected_exit_code=0):
    variables = {
        "VOXSEAL_DATA_DIR": str(settings.data_dir),
        "VOXSEAL_DATABASE_URL": settings.database.render_as_string(hide_password=False),
        "VOXSEAL_ENCRYPTION_KEY": ",".join(key.get_secret_value() for key in settings.encryption_key) or None,
    }
    result = CliRunner().invoke(cli, list(map(str, arguments)), env=variables, catch_exceptions=False)
    assert result.exit_code == expected_exit_code, result.output
    return result.output


def test_exports_contain_audio_for_any_speaker_id(settings, tmp_path):
    ids = ["john", "JOHN", "=1+1", "007", "..\\up", 'a,"b";c', "line\u2028break", "声" * 128]
    with run_test_server(with_initial_model(settings)) as api:
        for speaker_id in ids:
            enroll(api, speaker_id, load_wav(), consent_reference="+47").raise_for_status()
        enroll(api, "john", load_wav("john", "enroll"), force=True).raise_for_status()
        api.patch(get_speaker_url("john"), json={"metadata": {"sex": "Male"}})
        verify(api, "john", load_wav(), reference="login-1")
        archive = ZipFile(io.BytesIO(api.get(f"{get_speaker_url('john')}/export").content))
        record = json.loads(archive.read("speaker.json"))
        assert record == {
            "speaker": api.get(get_speaker_url("john")).json(),
            "enrollments": list_items(api, f"{get_speaker_url('john')}/enrollments"),
            "verifications": list_items(api, "/v1/verifications"),
            "events": list_items(api, "/v1/events", speaker_id="john"),
        }
        audio = archive.read(f"audio/{record['enrollments'][0]['id']}.flac")
        assert np.corrcoef(decode(audio), decode(load_wav()))[0, 1] > 0.999
        assert len(archive.namelist()) == 4
        output_directory = tmp_path / "corpus"
        assert "Speakers: 8. Recordings: 9." in run_cli(settings, "export", output_directory)
        [event] = list_items(api, "/v1/events", speaker_id="007", type="speaker.exported")
        assert (event["source"], event["key_id"], event["details"]) == ("command_line", None, {"format": "corpus"})

    with (output_directory / "ids.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [(row["id"], row["consent_reference"]) for row in rows] == [(f"'{item}", "'+47") for item in ids]
    sessions, labels = corpus.find_sessions([output_directory]), speaker_labels.read_labels(output_directory)
    assert {item.speaker for item in sessions} == {row["speaker"] for row in rows} == labels.keys()
    assert all(corpus.decode_clips(item.clips).any() for item in sessions)
    assert labels[rows[0]["speaker"]]["sex"] == "m"
    assert output_directory.stat().st_mode & 0o777 == 0o700
    assert "not empty" in run_cli(settings, "export", output_directory, expected_exit_code=1)


def test_key_rotation_with_running_replicas(settings, inject_before_call):
    def raise_storage_error():
        raise errors.StorageUnavailableError("lost")

    old = with_initial_model(settings)
    both, new = (
        update_settings(old, encryption_key=[NEW_KEY, *old.encryption_key]),
        update_settings(old, encryption_key=NEW_KEY),
    )
    with run_test_server(old) as outdated, run_test_server(both) as api:
        enroll(api, "john", load_wav("john", "enroll")).raise_for_status()
        score = verify(outdated, "john", load_wav()).json()["score"]
        api.put("/v1/speakers/objector/opt-out").raise_for_status()

        def interrupt_rotation():
            inject_before_call(key_rotation, "reencrypt_speaker", raise_storage_error)
            run_cli(both, "rotate-key", expected_exit_code=1)

        inject_before_call(enrollments, "estimate_voiceprint", interrupt_rotation)
        enroll(api, "cori", load_wav("cori", "enroll")).raise_for_status()  # started under the old key
        with pytest.raises(errors.EncryptionKeyError):
            initialize_database(new)
        assert "Values encrypted again: 5. Keys retired: 1." in run_cli(both, "rotate-key")
        assert verify(api, "john", load_wav()).json()["score"] == score
        for response in outdated.get("/readyz"), enroll(outdated, "ljspeech", load_wav("ljspeech")):
            assert_problem(response, 503, "wrong_encryption_key")

    with pytest.raises(errors.EncryptionKeyError):
        initialize_database(old)
    with run_test_server(new) as api:
        assert_problem(enroll(api, "objector", load_wav()), 409, "speaker_opted_out")
        assert list_items(api, "/v1/events", type="encryption_key.rotated")
        assert verify(api, "john", load_wav()).json()["score"] == score
        # the first is detected as a duplicate
        enroll(api, "john", load_wav("john", "enroll"), load_wav()).raise_for_status()
        assert len(list_items(api, f"{get_speaker_url('john')}/enrollments")) == 2
        assert [api.get(f"{get_speaker_url(voice)}/export").status_code for voice in ("john", "cori")] == [200, 200]


def test_invalid_arguments_are_reported(tmp_path):
    settings = Settings(data_dir=tmp_path / "data")
    (tmp_path / "log").write_text("nothing")
    assert "exists" in run_cli(settings, "backup", tmp_path / "log", expected_exit_code=1)
    assert "does not exist" in run_cli(settings, "backup", tmp_path / "missing/file", expected_exit_code=1)
    assert "empty" in run_cli(settings, "backup", tmp_path / "file", expected_exit_code=1)
    assert "No receipt" in run_cli(settings, "apply-erasures", tmp_path / "log", expected_exit_code=1)
    assert "VOXSEAL_DATA_DIR" in run_cli(settings, "export", tmp_path / "corpus", expected_exit_code=1)
    assert {path.name for path in tmp_path.iterdir()} == {"data", "log"}


def test_partial_receipts_and_empty_database_cause_warnings(settings, tmp_path):
    with run_test_server(settings := with_initial_model(settings)) as api:
        for speaker_id in "ab":
            enroll(api, speaker_id, load_wav()).raise_for_status()
            api.delete(get_speaker_url(speaker_id)).raise_for_status()
        for name, limit in ("part", 1), ("all", 5):
            (tmp_path / name).write_bytes(api.get("/v1/erasures", params={"limit": limit}).content)
    partial_output, complete_output = (run_cli(settings, "apply-erasures", tmp_path / name) for name in ("part", "all"))
    assert ("next_cursor" in partial_output, "next_cursor" in complete_output) == (True, False)
    assert "The database held 0.\nWarning" in complete_output
    (tmp_path / "utf-16").write_text((tmp_path / "part").read_text() + "\r\n", "utf-16")
    assert "next_cursor" in run_cli(settings, "apply-erasures", tmp_path / "utf-16")
