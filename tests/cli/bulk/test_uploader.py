"""`voxseal enroll --from`."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest

from app.engine import SAMPLE_RATE
from tests.api.support import encode_wav, enroll, get_speaker_url, list_items, load_wav, run_test_server, verify
from tests.audio.transcoding import EXAMPLES, example
from tests.cli.client_support import (
    build_service_settings,
    get_error_line,
    run_cli,
    run_cli_json,
    run_stub_server,
)


def write_corpus(clips):
    for name, original in clips.items():
        Path("corpus", name).parent.mkdir(parents=True, exist_ok=True)
        Path("corpus", name).write_bytes(load_wav(*original.split("/")))


def run_bulk_enrollment(source="corpus", *options, **variables):
    report = run_cli_json("enroll", "--from", source, *options, **variables)
    return (
        report["recordings_sent"],
        report["recordings_done_before"],
        [failure["code"] for failure in report["failures"]],
    )


def test_example_manifest_is_enrolled(api):
    result = run_cli("enroll", "--from", EXAMPLES / "speakers.csv")
    summary = "Speakers enrolled: 3. Recordings sent: 4. Done before: 0. Failures: 0.\n"
    assert (result.exit_code, result.stdout) == (0, summary)
    assert api.get(get_speaker_url("cori")).json()["consent_reference"] == "form-2292"
    assert not Path("enroll-failures.csv").exists()


def test_invalid_key_or_source_aborts_run(api):
    assert "rejected the API key" in get_error_line(
        run_cli("enroll", "--from", EXAMPLES / "speakers.csv", VOXSEAL_API_KEY="wrong")
    )
    assert "gone.csv does not exist" in get_error_line(run_cli("enroll", "--from", "gone.csv"))


def test_failures_are_reported_and_other_entries_enrolled(api):
    write_corpus({"john/monday/1.wav": "john/enroll", "=1+1/1.wav": "cori/probe-1"})
    Path("corpus/john/\x1b[2J.wav").write_text("not audio")
    result = run_cli("enroll", "--from", "corpus")
    assert result.exit_code == 1 and r"Failed: john, corpus/john/\x1b[2J.wav: " in result.stdout
    with Path("enroll-failures.csv").open() as file:
        failures = [(row["speaker_id"], row["code"]) for row in csv.DictReader(file)]
    assert failures == [("john", "audio_undecodable"), ("'=1+1", "speaker_not_enrolled")]

    Path("corpus/john/\x1b[2J.wav").unlink()
    shutil.rmtree("corpus/=1+1")
    assert run_cli("enroll", "--from", "corpus").exit_code == 0
    assert len(Path("enroll-failures.csv").read_text().splitlines()) == 1


def test_rerun_skips_only_existing_enrollments(api, tmp_path):
    write_corpus({"john/1.wav": "john/probe-1", "john/2.wav": "john/probe-2", "john/3.wav": "john/probe-3"})
    assert run_bulk_enrollment() == (3, 0, [])
    assert run_bulk_enrollment(VOXSEAL_URL=str(api.base_url)) == (0, 3, [])  # the same service at a different URL
    write_corpus({"john/3.wav": "john/probe-4"})
    assert run_bulk_enrollment() == (1, 2, [])
    api.delete(
        f"{get_speaker_url('john')}/enrollments/{list_items(api, get_speaker_url('john') + '/enrollments')[0]['id']}"
    ).raise_for_status()
    assert run_bulk_enrollment() == (3, 0, [])
    with run_test_server(build_service_settings(tmp_path / "other")) as other:
        enroll(other, "john", load_wav("john", "probe-5")).raise_for_status()
        assert run_bulk_enrollment(VOXSEAL_URL=str(other.base_url)) == (3, 0, [])
    api.delete(get_speaker_url("john")).raise_for_status()
    assert run_bulk_enrollment("corpus", "--reenroll-erased") == (3, 0, [])
    assert run_bulk_enrollment("corpus", "--consent", "form-1") == (3, 0, [])
    assert not any("john" in file.name + file.read_text() for file in Path("data/enroll-journal").iterdir())


def test_erased_and_opted_out_speakers_are_not_enrolled_again(api):
    write_corpus({"john/1.wav": "john/enroll", "objector/1.wav": "cori/probe-1"})
    run_bulk_enrollment()
    api.delete(get_speaker_url("john")).raise_for_status()
    api.put("/v1/speakers/objector/opt-out").raise_for_status()
    codes = ["speaker_erased", "speaker_opted_out"]
    assert run_bulk_enrollment(VOXSEAL_DATA_DIR="another-machine") == (0, 0, codes)
    assert run_bulk_enrollment("corpus", "--dry-run") == (0, 0, codes)
    assert run_bulk_enrollment("corpus", "--reenroll-erased") == (1, 0, codes[1:])
    api.delete(get_speaker_url("john")).raise_for_status()
    assert run_bulk_enrollment() == (0, 0, codes)


def test_dry_run_checks_every_row_and_stores_nothing(api):
    write_corpus({"john.wav": "john/enroll", "short.wav": "cori/probe-1"})
    Path("corpus/text.wav").write_text("not audio")
    Path("corpus/silence.wav").write_bytes(encode_wav(np.zeros(SAMPLE_RATE)))
    rows = ["john,john.wav", "a,text.wav", "b,silence.wav", "c,gone.wav", "d,john.wav,yes", "e,short.wav"]
    Path("corpus/list.csv").write_text("\n".join(["id,file,opt_out", *rows]))
    events = list_items(api, "/v1/events")
    report = run_cli_json("enroll", "--from", "corpus/list.csv", "--dry-run")
    assert (report["speakers_valid"], report["recordings_valid"], report["recordings_sent"]) == (1, 2, 0)
    assert (list_items(api, "/v1/speakers"), list_items(api, "/v1/events"), Path("data").exists()) == (
        [],
        events,
        False,
    )
    codes = ["audio_undecodable", "no_speech", "file_unreadable", "no_consent", "speaker_not_enrolled"]
    assert [failure["code"] for failure in report["failures"]] == codes
    assert run_cli_json("enroll", "--from", "corpus/list.csv")["failures"] == report["failures"]
    assert run_cli("enroll", "john", "corpus/john.wav", "--dry-run").exit_code == 2


def test_voice_mismatches_do_not_cause_lockout(api):
    write_corpus({"john/0.wav": "john/enroll", **{f"john/{n}.wav": f"cori/probe-{n}" for n in range(1, 5)}})
    codes = ["voice_mismatch"] * 3 + ["held_back"]
    assert run_bulk_enrollment() == (1, 0, codes)
    assert run_bulk_enrollment("corpus", "--consent", "form-1") == (1, 0, codes)
    assert run_bulk_enrollment() == (0, 1, codes)
    assert verify(api, "john", encode_wav(np.zeros(SAMPLE_RATE))).json()["attempts_remaining"] == 2

    Path("corpus/john/0.wav").unlink()
    enroll(api, "john", load_wav("cori", "enroll"), replace=True).raise_for_status()
    assert run_bulk_enrollment("corpus", "--retry-mismatches") == (4, 0, [])


def test_manifest_selects_segments_and_channels(api):
    john, cori = (example(voice, "enroll")[: 20 * SAMPLE_RATE] for voice in ("john", "cori"))
    call = np.zeros((340 * SAMPLE_RATE, 2), np.float32)
    call[-2 * len(john) : -len(john), 0], call[-len(cori) :, 1] = john, cori
    Path("lists").mkdir()
    Path("lists/call.wav").write_bytes(encode_wav(call))
    rows = ["john,call.wav,0,5:00", "cori,call.wav,,320,340.4", "a,call.wav,,300", "b,call.wav,0,300,320000"]
    Path("lists/calls.csv").write_text("\n".join([*rows, "c,gone.wav", "d/e,call.wav", "f,call.wav,left"]))
    codes = ["ambiguous_channels", "invalid_request", "file_unreadable", "invalid_request", "invalid_row"]
    assert run_bulk_enrollment("lists/calls.csv") == (2, 0, codes)
    assert [verify(api, voice, load_wav(voice)).json()["verdict"] for voice in ("john", "cori")] == ["accept", "accept"]


@pytest.fixture
def gateway(api):
    """A proxy that responds to uploads from the `responses` queue first. A None entry forwards the request."""
    responses = []

    def handle_request(request, body):
        if request.command == "POST" and responses and (stub_response := responses.pop(0)):
            return stub_response
        response = api.request(request.command, request.path, content=body, headers=dict(request.headers))
        return response.status_code, {}, response.content

    with run_stub_server(handle_request) as url:
        yield url, responses


def test_overload_is_retried_but_lockout_is_not(gateway, monkeypatch):
    url, responses = gateway
    delays = []
    monkeypatch.setattr("app.cli.client.sleep", delays.append)
    write_corpus({"john/1.wav": "john/enroll", "john/2.wav": "john/probe-1"})
    responses += [(503, {"Retry-After": "7"}, b'{"code": "overloaded", "detail": "Busy."}'), (429, {}, b"<html>"), None]
    responses += [(429, {"Retry-After": "30"}, b'{"code": "speaker_locked", "detail": "Locked."}')]
    assert run_bulk_enrollment(VOXSEAL_URL=url) == (1, 0, ["speaker_locked"])
    assert delays == [7, 5]


def test_outage_aborts_run_and_rerun_resumes(gateway):
    url, responses = gateway
    write_corpus({f"john/{n}.wav": f"john/probe-{n}" for n in (1, 2, 3)})
    responses += [None, (502, {}, b"")]
    result = run_cli("enroll", "--from", "corpus", VOXSEAL_URL=url)
    assert result.exit_code == 1 and "Recordings sent: 1." in result.stdout and "502" in result.stderr
    assert run_bulk_enrollment(VOXSEAL_URL=url) == (2, 1, [])
