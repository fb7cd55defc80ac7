"""The service as a whole: restarts, health, logs, errors and documentation."""

import re

import httpx
from sqlalchemy import exc
from sqlalchemy.pool import QueuePool

from app.services import speakers
from tests.api.support import (
    assert_problem,
    create_key_headers,
    enroll,
    get_speaker_url,
    list_items,
    load_wav,
    run_test_server,
    verify,
)


def test_a_restart_keeps_everything(settings):
    lists = "/v1/speakers", "/v1/speakers/john/enrollments", "/v1/keys", "/v1/verifications"
    with run_test_server(settings) as api:
        key = create_key_headers(api, "client", evidence=True)
        enroll(api, "john", load_wav("john", "enroll"), consent_reference="form-1").raise_for_status()
        result = verify(api, "john", load_wav(), key, reference="login-1").json()
        before = [list_items(api, url) for url in lists]
    with run_test_server(settings) as api:
        assert [list_items(api, url) for url in lists] == before
        assert verify(api, "john", load_wav(), key, reference="login-1").json() == result
        assert verify(api, "john", load_wav(), key).json()["score"] == result["score"]
        assert (
            enroll(api, "john", load_wav("john", "enroll")).json()["speech_seconds"] == before[0][0]["speech_seconds"]
        )


def test_health_and_documentation_need_no_key(api):
    with httpx.Client(base_url=api.base_url, trust_env=False) as anyone:
        for url in "/healthz", "/readyz":
            assert anyone.get(url).json() == {"status": "ok"}
        page = anyone.get("/docs").text
        assert "//" not in page
        links = re.findall(r"""(?:src=|href=|url: )["']([^"']+)""", page)
        assert len(links) == 4
        assert [anyone.get(link).status_code for link in links] == [200] * 4


def test_openapi_describes_bodies_and_problems(api):
    response = api.get("/openapi.json")
    schema = response.json()
    assert set(re.findall(r"#/components/schemas/(\w+)", response.text)) == schema["components"]["schemas"].keys()
    for url, methods in schema["paths"].items():
        for method, operation in methods.items():
            takes_body = method in ("post", "patch") and not url.endswith(("/unlock", "/activate"))
            assert ("requestBody" in operation) == takes_body, (method, url)
            assert ("security" in operation) == url.startswith(("/v1/", "/metrics"))
            for status, described in operation["responses"].items():
                assert status < "400" or list(described["content"]) == ["application/problem+json"]


def test_routing_errors_are_problems(api):
    assert_problem(api.get("/v2/speakers"), 404, "not_found")
    assert_problem(api.get("/v1/speakers/"), 404, "not_found")
    assert_problem(api.get("/docs/static/missing.js"), 404, "not_found")
    for url, allowed in {
        "/v1/speakers/john/verify": "POST",
        get_speaker_url("john"): "GET, PATCH, DELETE",
        "/docs": "GET",
    }.items():
        response = api.put(url)
        assert allowed in assert_problem(response, 405, "method_not_allowed")
        assert response.headers["Allow"] == allowed


def test_a_failure_is_a_problem_that_keeps_its_cause_in_the_log(api, monkeypatch):
    monkeypatch.setattr(speakers, "get_speaker", lambda *_: 1 / 0)
    response = api.get(get_speaker_url("john"), headers={"Connection": "close"})
    assert "division" not in assert_problem(response, 500, "internal_error")


def test_without_the_database_the_service_is_alive_but_not_ready(api, monkeypatch):
    def time_out(_):
        raise exc.TimeoutError("no connection is free")

    with monkeypatch.context() as patch:
        patch.setattr(QueuePool, "connect", time_out)
        for response in api.get("/readyz"), verify(api, "john", load_wav()):
            assert_problem(response, 503, "storage_unavailable")
            assert int(response.headers["Retry-After"]) > 0
        assert api.get("/healthz").status_code == 200
    assert api.get("/readyz").status_code == 200
