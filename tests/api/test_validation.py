"""Unknown input is rejected on every route of the OpenAPI schema."""

import json
import re

import pytest
from websockets.sync.client import connect

from app.main import create_app
from app.settings import Settings
from tests.api.support import assert_problem, begin_request, list_items, load_wav, open_stream, receive_events

OPERATIONS = {
    f"{method.upper()} {url}": operation
    for url, methods in create_app(Settings()).openapi()["paths"].items()
    for method, operation in methods.items()
}


def test_every_route_rejects_unknown_input_and_changes_nothing(api, john):
    for route, operation in OPERATIONS.items():
        method, url = re.sub(r"\{\w+\}", "john", route).split()
        assert "query.dry_run" in assert_problem(api.request(method, f"{url}?dry_run=true"), 422, "invalid_request")
        if "security" not in operation:
            continue
        media_types = operation.get("requestBody", {}).get("content", {})
        form_response = api.request(method, url, files={"dry_run": (None, "true")})
        assert_problem(form_response, 422, "invalid_request")
        if "multipart/form-data" in media_types:
            assert "dry_run" in form_response.text, route
        else:
            detail = assert_problem(api.request(method, url, json={"dry_run": True}), 422, "invalid_request")
            assert ("dry_run" if media_types else "no body") in detail, route
    assert list_items(api, "/v1/speakers") == [john]


def test_no_route_waits_for_the_body_of_a_request_without_a_key(api):
    for route, operation in OPERATIONS.items():
        with begin_request(api, re.sub(r"\{\w+\}", "john", route), {"Content-Length": 1}) as connection:
            assert connection.recv(100).split()[1] == (b"401" if "security" in operation else b"200"), route


def test_every_documented_query_parameter_is_known(api):
    for route, operation in OPERATIONS.items():
        method, url = re.sub(r"\{\w+\}", "john", route).split()
        query = {parameter["name"]: "1" for parameter in operation.get("parameters", []) if parameter["in"] == "query"}
        assert "Unknown parameter" not in api.request(method, url, params=query).text, route


def test_a_path_parameter_is_unknown_in_the_query(api, john):
    assert_problem(api.delete("/v1/speakers/john?speaker_id=cori"), 422, "invalid_request")


def test_conflicting_values_are_rejected(api):
    assert "several" in assert_problem(api.get("/v1/verifications?speaker_id=a&speaker_id=b"), 422, "invalid_request")
    assert api.get("/v1/verifications?speaker_id=a&speaker_id=a").status_code == 200


@pytest.mark.parametrize("body", ["{}", "{ }\n", "null"])
def test_a_body_without_fields_is_allowed(api, john, body):
    assert api.post("/v1/speakers/john/unlock", content=body).status_code == 200


def test_a_stream_rejects_unknown_input(api, john):
    url = f"ws://127.0.0.1:{api.base_url.port}/v1/speakers/john/verify/stream?channel=1"
    with connect(url, additional_headers={"Authorization": api.headers["Authorization"]}, proxy=None) as socket:
        socket.send(json.dumps({"sample_rate": 8000, "encoding": "mulaw"}))
        [error] = receive_events(socket)
    assert (error["status"], error["code"]) == (422, "invalid_request") and "query.channel" in error["detail"]
    with open_stream(api, "john") as socket:
        socket.send('{"event": "end", "dry_run": true}')
        assert receive_events(socket)[-1]["code"] == "invalid_request"


@pytest.mark.parametrize("query", ["speaker_id=", "speaker_id", "speaker_id=&limit=1", "speaker_id[]="])
def test_an_empty_speaker_list_in_the_query_searches_nobody(api, john, query):
    assert "speaker_id" in assert_problem(api.post(f"/v1/identify?{query}", content=load_wav()), 422, "invalid_request")


@pytest.mark.parametrize("filename", [None, "", "ids.txt"])
def test_an_empty_speaker_list_in_the_form_searches_nobody(api, john, filename):
    for files in (parts := [("audio", ("clip", load_wav())), ("speaker_id", (filename, b""))]), parts[::-1]:
        assert "speaker_id" in assert_problem(api.post("/v1/identify", files=files), 422, "invalid_request")
