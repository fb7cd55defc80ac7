import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.api.support import (
    assert_problem,
    begin_request,
    build_auth_headers,
    create_key_headers,
    enroll,
    list_items,
    load_wav,
    verify,
)

PERMISSIONS = {
    "client": {"client"},
    "enroller": {"client", "enroller"},
    "support": {"support"},
    "admin": {"client", "enroller", "support", "admin"},
}
MINIMUM_ROLES = {
    "POST /v1/speakers/{speaker_id}/enrollments": "enroller",
    "GET /v1/speakers/{speaker_id}/enrollments": "admin",
    "DELETE /v1/speakers/{speaker_id}/enrollments/{enrollment_id}": "admin",
    "GET /v1/speakers": "support",
    "GET /v1/speakers/{speaker_id}": "enroller support",
    "PATCH /v1/speakers/{speaker_id}": "enroller",
    "DELETE /v1/speakers/{speaker_id}": "enroller",
    "POST /v1/speakers/{speaker_id}/verify": "client",
    "POST /v1/speakers/{speaker_id}/unlock": "support",
    "GET /v1/speakers/{speaker_id}/export": "admin",
    "POST /v1/identify": "admin",
    "GET /v1/erasures": "admin",
    "GET /v1/models": "admin",
    "POST /v1/models": "admin",
    "POST /v1/models/{model_id}/activate": "admin",
    "GET /v1/verifications": "support",
    "GET /v1/verifications/{verification_id}": "support",
    "POST /v1/speakers/{speaker_id}/enrollments/validate": "enroller",
    "PUT /v1/speakers/{speaker_id}/opt-out": "enroller",
    "DELETE /v1/speakers/{speaker_id}/opt-out": "admin",
    "GET /v1/events": "admin",
    "DELETE /v1/models/{model_id}": "admin",
    "POST /v1/keys": "admin",
    "GET /metrics": "admin",
    "GET /v1/keys": "admin",
    "DELETE /v1/keys/{key_id}": "admin",
}


def fill_path_parameters(route):
    return re.sub(r"\{\w+\}", "unknown", route)


def test_every_route_has_a_minimum_role_or_is_a_health_check(api):
    paths = api.get("/openapi.json").json()["paths"]
    routes = {f"{method.upper()} {path}" for path, methods in paths.items() for method in methods}
    assert routes == {*MINIMUM_ROLES, "GET /healthz", "GET /readyz"}


@pytest.mark.parametrize("route", MINIMUM_ROLES)
def test_a_route_admits_exactly_its_roles(api, route):
    method, url = fill_path_parameters(route).split()
    keyless = api.build_request(method, url)
    del keyless.headers["Authorization"]
    for response in (
        api.send(keyless),
        api.request(method, url, headers=build_auth_headers("wrong")),
        api.request(method, url, headers={"Authorization": b"Bearer \xff\xfe"}),
        api.request(method, url, headers={"Authorization": api.headers["Authorization"].replace("Bearer", "Basic")}),
    ):
        assert_problem(response, 401, "unauthenticated")
        assert response.headers["WWW-Authenticate"] == "Bearer"
    for role, permissions in PERMISSIONS.items():
        response = api.request(method, url, headers=create_key_headers(api, role))
        if permissions.isdisjoint(expected_roles := MINIMUM_ROLES[route].split()):
            assert expected_roles[0] in assert_problem(response, 403, "forbidden")
        else:
            assert response.status_code in (200, 204, 404, 415, 422)
    api.delete("/v1/speakers/unknown/opt-out").raise_for_status()


@pytest.mark.parametrize("route", [route for route in MINIMUM_ROLES if route.startswith(("POST", "PATCH"))])
def test_the_key_is_checked_before_the_body_is_requested(api, route):
    headers = {**build_auth_headers("wrong"), "Content-Length": 1000, "Expect": "100-continue"}
    with begin_request(api, fill_path_parameters(route), headers) as connection:
        assert connection.recv(12) == b"HTTP/1.1 401"


def test_only_an_admin_may_force(api):
    enroller = create_key_headers(api, "enroller")
    assert "force" in assert_problem(enroll(api, "john", load_wav(), headers=enroller, force=True), 403, "forbidden")
    assert enroll(api, "john", load_wav(), headers=enroller, force=False).status_code == 201


def test_a_key_is_shown_once_and_stops_when_revoked(api):
    response = api.post("/v1/keys", json={"name": "login page", "role": "client"})
    made = response.json()
    secret = made.pop("key")
    assert response.status_code == 201
    assert list_items(api, "/v1/keys")[1:] == [made]
    assert_problem(verify(api, "john", load_wav(), build_auth_headers(secret)), 404, "speaker_not_found")

    assert api.delete(f"/v1/keys/{made['id']}").status_code == 204
    assert_problem(verify(api, "john", load_wav(), build_auth_headers(secret)), 401, "unauthenticated")
    assert_problem(api.delete(f"/v1/keys/{made['id']}"), 404, "key_not_found")


def test_the_built_in_key_cannot_be_revoked(api):
    [key] = list_items(api, "/v1/keys")
    assert "reset-admin-key" in assert_problem(api.delete(f"/v1/keys/{key['id']}"), 403, "forbidden")


def test_json_needs_no_content_type(api):
    as_curl_sends_it = {"Content-Type": "application/x-www-form-urlencoded"}
    assert api.post("/v1/keys", content='{"name": "a", "role": "client"}', headers=as_curl_sends_it).status_code == 201


def test_json_may_start_with_a_byte_order_mark(api):
    assert api.post("/v1/keys", content='\ufeff{"name": "å", "role": "client"}\r\n').json()["name"] == "å"


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "body"),
        (b"[]", "object"),
        (b"\xff", "JSON"),
        (rb'{"name": "a"}', "body.role"),
        (rb'{"name": "a", "role": "owner"}', "'enroller'"),
        (rb'{"name": "", "role": "client"}', "body.name"),
        (rb'{"name": "a\u0000", "role": "client"}', "control characters"),
        (rb'{"name": "\ud800", "role": "client"}', "JSON"),
        (rb'{"name": "a", "role": "client", "expires_at": "2020-01-01T00:00:00Z"}', "in the past"),
        (rb'{"name": "a", "role": "client", "expires_at": "2999-01-01T00:00:00"}', "offset"),
        (rb'{"name": "a", "role": "client", "expires_at": 20990101}', "offset"),
        (rb'{"name": "a", "role": "client", "false_accept_rate": 0.5}', "only be stricter"),
        (rb'{"name": "a", "role": "client", "false_accept_rate": 0}', "body.false_accept_rate"),
        (rb'{"name": "a", "role": "client", "evidense": true}', "body.evidense"),
    ],
)
def test_a_bad_key_request_names_the_invalid_field(api, body, cause):
    assert cause in assert_problem(api.post("/v1/keys", content=body), 422, "invalid_request")
    assert len(list_items(api, "/v1/keys")) == 1


def test_batched_authentication_keeps_each_keys_role(api):
    statuses = [
        (create_key_headers(api, "client"), 403),
        (create_key_headers(api, "admin"), 200),
        (build_auth_headers("unknown"), 401),
    ] * 40
    with ThreadPoolExecutor(24) as pool:
        results = pool.map(lambda each: api.get("/v1/keys", headers=each[0]).status_code, statuses)
        assert list(results) == [status for _, status in statuses]
