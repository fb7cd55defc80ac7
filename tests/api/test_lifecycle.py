"""Opt-out, consent, the event log, and the limits of keys."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import datetime, timedelta
from threading import Event
from unittest.mock import Mock

import numpy as np
import pytest

from app.engine.formats.model_file import dump_model
from app.errors import StorageUnavailableError
from app.services import consent, enrollments
from app.storage import tables
from app.storage.columns import utc_now
from app.storage.repositories import api_keys, events
from tests.api.support import (
    assert_problem,
    build_auth_headers,
    create_key_headers,
    encode_pcm,
    enroll,
    identify,
    list_items,
    load_wav,
    open_stream,
    receive_events,
    reset_server,
    run_test_server,
    verify,
    verify_stream,
    wait_until,
)
from tests.audio.transcoding import example
from tests.golden.support import connect_database
from tests.services.support import with_initial_model, with_thresholds

STRICT_RATE = 1e-4


def build_model():
    """It accepts john at the service's rate, and nobody at `STRICT_RATE`."""
    model = with_thresholds()
    rates, thresholds = np.array([STRICT_RATE, 2 * STRICT_RATE, 1]), np.array([1000.0, 0, 0])
    points = replace(model.rule.operating_points, false_accept_rates=rates, accept_thresholds=thresholds)
    return replace(model, rule=replace(model.rule, operating_points=points))


@pytest.fixture(scope="module")
def server(new_settings):
    with (
        new_settings() as settings,
        run_test_server(with_initial_model(settings, build_model(), max_failures=1)) as api,
    ):
        yield api, settings


@pytest.fixture
def api(server):
    """An admin client of a server that has only the speaker john."""
    api, _ = server
    enroll(api, "john", load_wav("john", "enroll")).raise_for_status()
    yield api
    api.delete("/v1/speakers/john/opt-out").raise_for_status()
    reset_server(api)


def create_key(api, role, **fields):
    key = api.post("/v1/keys", json={"name": role, "role": role, **fields}).raise_for_status().json()
    return key, build_auth_headers(key["key"])


def test_an_opt_out_erases_and_refuses_the_id_until_it_is_lifted(api, server):
    first, second = api.put("/v1/speakers/john/opt-out"), api.put("/v1/speakers/john/opt-out")
    assert first.headers["Opt-Out-Receipt"] == second.headers["Opt-Out-Receipt"]
    assert first.headers["Erasure-Receipt"] == list_items(api, "/v1/erasures")[-1]["receipt"]
    assert_problem(api.get("/v1/speakers/john"), 404, "speaker_not_found")
    for response in enroll(api, "john", load_wav(), force=True, replace=True), verify(api, "john", load_wav()):
        assert_problem(response, 409, "speaker_opted_out")
    assert verify_stream(api, "john", b"")["code"] == "speaker_opted_out"
    with connect_database(server[1]) as connection:
        assert "john" not in str(
            [
                connection.execute(table.select()).all()
                for table in tables.metadata.sorted_tables
                if table is not tables.models
            ]
        )

    assert api.delete("/v1/speakers/john/opt-out").status_code == 204
    assert enroll(api, "john", load_wav()).status_code == 201
    assert [event["type"] for event in list_items(api, "/v1/events", limit=4)] == [
        "speaker.enrolled",
        "speaker.opt_out_lifted",
        "speaker.opted_out",
        "speaker.erased",
    ]


def test_an_opt_out_wins_against_a_concurrent_first_enrollment(api, inject_before_call):
    api.delete("/v1/speakers/john").raise_for_status()
    inject_before_call(enrollments, "estimate_voiceprint", lambda: api.put("/v1/speakers/john/opt-out"))
    assert_problem(enroll(api, "john", load_wav()), 409, "speaker_opted_out")
    api.delete("/v1/speakers/john/opt-out").raise_for_status()

    def start_opt_out():  # inside the enrollment's transaction, after its last check
        futures.append(future := pool.submit(api.put, "/v1/speakers/john/opt-out"))
        future.add_done_callback(lambda _: finished.set())
        finished.wait(0.3)

    futures, finished = [], Event()
    with ThreadPoolExecutor(1) as pool:
        inject_before_call(consent.erasures, "delete_erased_id", start_opt_out)
        enroll(api, "john", load_wav()).raise_for_status()
    assert "Erasure-Receipt" in futures[0].result().headers
    assert list_items(api, "/v1/speakers") == []


def test_an_import_can_refuse_erased_ids_and_validate_without_storing(api):
    def validate(speaker_id, content, **params):
        return api.post(f"/v1/speakers/{speaker_id}/enrollments/validate", content=content, params=params)

    api.delete("/v1/speakers/john").raise_for_status()
    assert_problem(enroll(api, "john", load_wav(), refuse_erased=True), 409, "speaker_erased")
    assert_problem(validate("john", load_wav(), refuse_erased=True), 409, "speaker_erased")
    assert_problem(validate("new", b"not audio"), 415, "audio_undecodable")
    speech_seconds = validate("john", load_wav()).json()["speech_seconds"]
    assert list_items(api, "/v1/speakers") == []
    assert enroll(api, "john", load_wav()).json()["speech_seconds"] == speech_seconds
    assert enroll(api, "john", load_wav(), refuse_erased=True).status_code == 201


def test_a_consent_reference_can_be_required(settings):
    with run_test_server(with_initial_model(settings, require_consent=True)) as api:
        for params in {"force": True}, {"consent_reference": " "}:
            assert_problem(enroll(api, "john", load_wav(), **params), 422, "consent_required")
        assert list_items(api, "/v1/speakers") == []
        enroll(api, "john", load_wav(), consent_reference="form-1").raise_for_status()
        assert enroll(api, "john", load_wav(), replace=True).json()["consent_reference"] == "form-1"
        assert_problem(api.patch("/v1/speakers/john", json={"consent_reference": None}), 422, "consent_required")


def test_each_change_writes_an_event_that_erasure_anonymizes(api):
    since = utc_now().isoformat()
    key, headers = create_key(api, "admin")
    enroll(api, "john", load_wav("john", "enroll"), headers=headers).raise_for_status()  # a duplicate changes nothing
    enroll(api, "john", load_wav("cori"), headers=headers, force=True).raise_for_status()
    forced_id = list_items(api, "/v1/speakers/john/enrollments")[1]["id"]
    api.delete(f"/v1/speakers/john/enrollments/{forced_id}", headers=headers).raise_for_status()
    enroll(api, "john", load_wav(), headers=headers, replace=True).raise_for_status()
    api.patch("/v1/speakers/john", json={"metadata": {"name": "john"}}, headers=headers).raise_for_status()
    api.post("/v1/speakers/john/unlock", headers=headers).raise_for_status()
    api.get("/v1/speakers/john/export", headers=headers).raise_for_status()

    actual = list_items(api, "/v1/events", speaker_id="john", since=since)[::-1]
    expected = "speaker.enrolled enrollment.deleted speaker.replaced speaker.updated speaker.unlocked speaker.exported"
    assert [event["type"] for event in actual] == expected.split()
    assert {(event["source"], event["key_id"], event["key_name"]) for event in actual} == {("api", key["id"], "admin")}
    assert actual[0]["details"] == {"enrollment_ids": [forced_id], "forced": True}
    assert list_items(api, "/v1/events", speaker_id="john", until=since)[0]["details"]["forced"] is False

    api.delete("/v1/speakers/john").raise_for_status()
    api.delete(f"/v1/keys/{key['id']}").raise_for_status()
    response = api.get("/v1/events", params={"since": since})
    assert "john" not in response.text and key["key"] not in response.text
    expected = f"key.created {expected} speaker.erased key.revoked"
    assert [event["type"] for event in response.json()["items"][::-1]] == expected.split()


def test_a_change_is_rolled_back_if_its_event_cannot_be_written(api, monkeypatch):
    def send_request(method, path, **options):
        return api.request(method, f"/v1/{path}", **options).status_code

    key, _ = create_key(api, "client")
    expected = list_items(api, "/v1/speakers"), len(list_items(api, "/v1/keys"))
    with monkeypatch.context() as patch:
        patch.setattr(events, "insert_event", Mock(side_effect=StorageUnavailableError("The disk is full.")))
        assert {
            send_request("POST", "speakers/new/enrollments", content=load_wav()),
            send_request("PUT", "speakers/john/opt-out"),
            send_request("DELETE", "speakers/john"),
            send_request("GET", "speakers/john/export"),
            send_request("POST", "keys", json={"name": "new", "role": "client"}),
            send_request("DELETE", f"keys/{key['id']}"),
        } == {503}
    assert (list_items(api, "/v1/speakers"), len(list_items(api, "/v1/keys"))) == expected


@pytest.mark.parametrize("code", ["unauthenticated", "speaker_locked"])
def test_an_aborted_stream_writes_an_event(api, code):
    key, headers = create_key(api, "client")
    audio = encode_pcm(example("john", "probe-1"))
    with open_stream(api, "john", headers) as socket:
        socket.send(audio[:32000])
        socket.recv(timeout=30)  # a progress event: the stream has begun
        if code == "unauthenticated":
            api.delete(f"/v1/keys/{key['id']}").raise_for_status()
        else:
            assert verify(api, "john", load_wav("cori")).json()["attempts_remaining"] == 0
        socket.send('{"event": "end"}')
        assert receive_events(socket)[-1]["code"] == code
    [event] = list_items(api, "/v1/events", type="stream.aborted", speaker_id="john")
    assert (event["key_id"], event["details"]) == (key["id"], {"code": code})


def test_support_sees_the_lock_and_the_audit_log_without_evidence(api):
    support = create_key_headers(api, "support", evidence=True)
    assert api.get("/v1/speakers/john", headers=support).json()["locked_until"] is None
    verification = verify(api, "john", load_wav("cori")).json()
    [speaker] = api.get("/v1/speakers", headers=support).json()["items"]
    lock_duration = datetime.fromisoformat(speaker["locked_until"]) - datetime.fromisoformat(verification["created_at"])
    assert lock_duration.total_seconds() == pytest.approx(30, abs=5)

    [admin_entry] = list_items(api, "/v1/verifications", speaker_id="john")
    entry = api.get(f"/v1/verifications/{verification['id']}", headers=support).json()
    assert api.get("/v1/verifications?speaker_id=john", headers=support).json()["items"] == [entry]
    assert admin_entry.keys() - entry.keys() == {"score", "thresholds", "frames", "mean_log_likelihood_ratio"}
    assert api.post("/v1/speakers/john/unlock", headers=support).json()["locked_until"] is None


def test_a_key_expires_and_its_last_use_is_written_once_a_minute(api, server, monkeypatch):
    def read_last_use():
        with connect_database(server[1]) as connection:
            return api_keys.find_key(connection, key["id"]).last_used_at

    key, headers = create_key(api, "support", expires_at=(utc_now() + timedelta(hours=1)).isoformat())
    assert key["last_used_at"] is None
    api.get("/v1/speakers", headers=headers).raise_for_status()
    last_use = datetime.fromisoformat(list_items(api, "/v1/keys")[-1]["last_used_at"])
    wait_until(lambda: read_last_use() == last_use)
    api.get("/v1/speakers", headers=headers).raise_for_status()
    assert datetime.fromisoformat(list_items(api, "/v1/keys")[-1]["last_used_at"]) == last_use

    monkeypatch.setattr(api_keys, "utc_now", lambda: utc_now() + timedelta(hours=2))
    assert "expired" in assert_problem(api.get("/v1/speakers", headers=headers), 401, "unauthenticated")


def test_a_stricter_rate_applies_to_uploads_streams_and_identification(api):
    strict, audio = create_key_headers(api, "admin", false_accept_rate=STRICT_RATE), example("john", "probe-1")

    def get_results(headers):
        for send_request in (
            lambda: verify(api, "john", load_wav(), headers).json(),
            lambda: verify_stream(api, "john", encode_pcm(audio), chunk_bytes=32000, headers=headers),
            lambda: identify(api, load_wav(), headers).json(),
        ):
            api.post("/v1/speakers/john/unlock").raise_for_status()
            yield (result := send_request())["verdict"], result["thresholds"]["accept"] >= 1000

    assert list(get_results(None)) == [("accept", False)] * 3
    assert list(get_results(strict)) == [("undecided", True)] * 3

    response = api.post("/v1/keys", json={"name": "a", "role": "client", "false_accept_rate": STRICT_RATE / 10})
    assert "rates of 0.0001 and higher" in assert_problem(response, 409, "unsupported_false_accept_rate")
    model_id = api.post("/v1/models", content=dump_model(with_thresholds(lowest_rate=5e-4))).json()["id"]
    assert "0.0005" in assert_problem(api.post(f"/v1/models/{model_id}/activate"), 409, "unsupported_false_accept_rate")


def test_only_an_unused_model_can_be_deleted(settings):
    with run_test_server(with_initial_model(settings, keep_audio=False)) as api:
        old_id = enroll(api, "john", load_wav("john", "enroll")).json()["model"]
        new_id = api.post("/v1/models", content=dump_model(build_model())).json()["id"]
        api.post(f"/v1/models/{new_id}/activate").raise_for_status()
        assert "active" in assert_problem(api.delete(f"/v1/models/{new_id}"), 409, "model_in_use")
        assert "verifies" in assert_problem(api.delete(f"/v1/models/{old_id}"), 409, "model_in_use")

        # The new recording has statistics for both models, so the rebuild keeps the old voiceprint for a rollback.
        [first] = list_items(api, "/v1/speakers/john/enrollments")
        enroll(api, "john", load_wav(), force=True).raise_for_status()
        api.delete(f"/v1/speakers/john/enrollments/{first['id']}").raise_for_status()
        api.post(f"/v1/models/{new_id}/activate").raise_for_status()
        wait_until(lambda: api.get("/v1/speakers/john").json()["model"] == new_id)
        assert api.delete(f"/v1/models/{old_id}").status_code == 204

        assert_problem(api.post(f"/v1/models/{old_id}/activate"), 404, "model_not_found")
        assert enroll(api, "john", load_wav("john", "enroll"), force=True).json()["status"] == "enrolled"
        model_events = [event for event in list_items(api, "/v1/events") if event["type"].startswith("model.")]
        assert [(event["type"], event["source"], event["details"]["id"]) for event in model_events[::-1]] == [
            ("model.added", "command_line", old_id),
            ("model.activated", "command_line", old_id),
            ("model.added", "api", new_id),
            *[("model.activated", "api", new_id)] * 2,
            ("model.deleted", "api", old_id),
        ]
