"""What a gateway, a browser and a monitoring system see."""

import json
import logging
import re
from contextlib import closing

import pytest
from prometheus_client.parser import text_string_to_metric_families

from app.server.logs import JsonFormatter
from app.services import speakers, verifications
from app.storage.database import Database
from tests.api.support import (
    assert_problem,
    build_auth_headers,
    enroll,
    get_speaker_url,
    load_wav,
    run_test_server,
    verify,
    wait_until,
)
from tests.services.support import with_initial_model

ORIGIN = "https://app.example.com"
PREFLIGHT = {"Access-Control-Request-Method": "DELETE", "Access-Control-Request-Headers": "authorization"}


@pytest.fixture(scope="module")
def gateway_api(new_settings):
    gateway = {"path_prefix": "/api/voice/", "trusted_proxies": "127.0.0.1, 10.0.0.0/8", "cors_origins": ORIGIN}
    with new_settings() as settings, run_test_server(with_initial_model(settings, **gateway)) as api:
        yield api


@pytest.fixture
def get_log_entries(caplog, monkeypatch):
    """The entries of a request, once it has ended."""
    caplog.set_level(logging.INFO, "app")
    monkeypatch.setattr(caplog.handler, "formatter", JsonFormatter())

    def find_entries(response):
        all_entries = map(json.loads, caplog.text.splitlines())
        return [entry for entry in all_entries if entry.get("request_id") == response.headers["X-Request-ID"]]

    def wait_for_entries(response):
        wait_until(lambda: any("route" in entry for entry in find_entries(response)))
        return find_entries(response)

    return wait_for_entries


@pytest.mark.parametrize("prefix", ["/api/voice", ""], ids=["kept", "stripped"])
def test_the_api_and_its_docs_work_under_a_prefix(gateway_api, get_log_entries, prefix):
    assert (
        gateway_api.post(f"{prefix}/v1/speakers/john/enrollments", content=load_wav("john", "enroll")).status_code
        == 201
    )
    response = gateway_api.post(f"{prefix}/v1/speakers/john/verify", content=load_wav())
    assert response.json()["verdict"] == "accept"
    assert get_log_entries(response)[0]["route"] == "/v1/speakers/{speaker_id}/verify"
    assert gateway_api.put(f"{prefix}/v1/keys").headers["Allow"] == "POST, GET"
    assert gateway_api.get(f"{prefix}/openapi.json").json()["servers"] == [{"url": "/api/voice"}]
    links = re.findall(r"""(?:src=|href=|url: )["']/api/voice([^"']+)""", gateway_api.get(f"{prefix}/docs").text)
    assert [gateway_api.get(prefix + link).status_code for link in links] == [200] * 4


def test_forwarded_headers_count_only_from_trusted_proxies(api, gateway_api, get_log_entries):
    headers = {"X-Forwarded-For": "198.51.100.1, 203.0.113.7, 10.1.2.3", "X-Forwarded-Proto": "https"}
    for server, expected in (gateway_api, ("203.0.113.7", "https")), (api, ("127.0.0.1", "http")):
        [entry] = get_log_entries(server.get("/healthz", headers=headers))
        assert (entry["client"], entry["scheme"]) == expected


def test_only_the_named_origins_may_call(api, gateway_api):
    allowed = gateway_api.options(
        get_speaker_url("john"), headers={"Origin": ORIGIN, **PREFLIGHT, **build_auth_headers("none")}
    )
    assert (allowed.status_code, allowed.headers["Access-Control-Allow-Origin"]) == (200, ORIGIN)
    for server, origin in (gateway_api, f"{ORIGIN}.example.org"), (api, ORIGIN):
        for method in "OPTIONS", "GET":
            response = server.request(method, "/healthz", headers={"Origin": origin, **PREFLIGHT})
            assert "Access-Control-Allow-Origin" not in response.headers


def test_a_500_has_cors_headers(gateway_api, monkeypatch):
    monkeypatch.setattr(speakers, "get_speaker", lambda *_: 1 / 0)
    response = gateway_api.get(get_speaker_url("john"), headers={"Origin": ORIGIN})
    assert (response.status_code, response.headers["Access-Control-Allow-Origin"]) == (500, ORIGIN)
    expected_headers = "Erasure-Receipt, Opt-Out-Receipt, Retry-After, X-Request-ID"
    assert response.headers["Access-Control-Expose-Headers"] == expected_headers


def test_a_request_id_is_kept_if_it_is_well_formed(api):
    def get_request_id(given):
        return api.get("/missing", headers={"X-Request-ID": given}).headers["X-Request-ID"]

    assert get_request_id("0af76519-16cd-43dd") == "0af76519-16cd-43dd"
    made = {get_request_id(given) for given in ("", "a" * 129, '", "level": "', "vxs_key", b"\xff")}
    assert [bool(re.fullmatch("[0-9a-f]{32}", each)) for each in made] == [True] * 5


def test_an_unknown_path_is_logged_without_the_path(api, get_log_entries):
    [entry] = get_log_entries(api.get("/v1/speakers/john/unknown?reference=john"))
    assert (entry["route"], entry["status"], entry["code"]) == ("-", 404, "not_found")
    assert "john" not in str(entry)


def test_a_traceback_names_types_and_locations_but_no_values(api, john, get_log_entries, monkeypatch):
    def insert_again(runtime, pending, *_, **__):
        with runtime.database.begin() as connection:
            try:
                connection.exec_driver_sql("INSERT INTO speakers SELECT * FROM speakers")
            except Exception as error:
                raise KeyError(pending.speaker.id) from error

    monkeypatch.setattr(verifications, "check_replay", insert_again)
    failure, access = get_log_entries(verify(api, "john", load_wav()))
    assert re.search(r"(?s)in insert_again.*sqlalchemy.exc.IntegrityError\n.*\nKeyError$", failure["traceback"])
    assert (access["status"], access["code"]) == (500, "internal_error")
    assert "john" not in str(failure)


def test_a_database_error_is_logged_without_the_row(settings, get_log_entries):
    if settings.database.get_backend_name() == "sqlite":
        trigger = """CREATE TRIGGER t AFTER INSERT ON speakers
            BEGIN UPDATE speakers SET consent_reference = NEW.id || x'ff'; END"""
    else:
        trigger = """CREATE FUNCTION t() RETURNS trigger AS $$ BEGIN RAISE disk_full USING DETAIL = NEW.id; END $$
            LANGUAGE plpgsql; CREATE TRIGGER t BEFORE INSERT ON speakers FOR EACH ROW EXECUTE FUNCTION t()"""
    with run_test_server(with_initial_model(settings)) as api, closing(Database(settings.database)) as database:
        with database.connect() as connection:
            connection.exec_driver_sql(trigger)
        response = enroll(api, "john", load_wav())
    assert_problem(response, 503, "storage_unavailable")
    error, _ = get_log_entries(response)
    assert re.fullmatch(
        "Database error: (disk_full|Could not decode to UTF-8 column 'consent_reference')", error["message"]
    )


def test_metrics_count_requests_and_verdicts(api, john):
    def get_counts():
        text = api.get("/metrics").raise_for_status().text
        assert "john" not in text
        samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
        expected = [
            ("voxseal_verdicts_total", {"verdict": "accept", "reason": "match"}),
            ("voxseal_requests_total", {"route": "/v1/speakers/{speaker_id}/verify", "code": "audio_undecodable"}),
            ("voxseal_request_duration_seconds_count", {"route": "/v1/speakers/{speaker_id}/verify"}),
        ]
        return [
            sum(each.value for each in samples if each.name == name and labels.items() <= each.labels.items())
            for name, labels in expected
        ]

    before = get_counts()
    for recording in load_wav(), load_wav(), b"text":
        verify(api, "john", recording)
    assert [now - then for now, then in zip(get_counts(), before, strict=True)] == [2, 1, 3]
