import json
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.api.support import assert_problem, enroll, get_speaker_url, list_items, load_wav, verify

IDS = ["john@example.com", "+4712345678", "auth0|42", "ジョン", "john doe", "100%", "a?b#c", "'; --", "...", "😀" * 256]


@pytest.mark.parametrize("speaker_id", IDS)
def test_ids_are_the_callers_own(api, speaker_id):
    assert enroll(api, speaker_id, load_wav()).json()["id"] == speaker_id
    assert api.get(get_speaker_url(speaker_id)).json()["id"] == speaker_id


@pytest.mark.parametrize(
    "encoded", ["a%2Fb", "a%2fverify", "%2E", "%2E%2E", "a%00", "a%0A", "%C2%85", "%FF", "a" * 257]
)
def test_bad_ids_are_rejected(api, encoded):
    assert_problem(api.post(f"/v1/speakers/{encoded}/enrollments", content=load_wav()), 422, "invalid_request")
    assert_problem(api.get(f"/v1/speakers/{encoded}"), 422, "invalid_request")
    assert list_items(api, "/v1/speakers") == []


def test_ids_are_case_sensitive(api, john):
    assert_problem(api.get(get_speaker_url("John")), 404, "speaker_not_found")


def test_times_are_utc(john):
    assert john["created_at"].endswith("Z")
    assert abs(datetime.fromisoformat(john["created_at"]) - datetime.now(UTC)) < timedelta(minutes=1)


def test_a_patch_changes_only_the_fields_that_it_names(api, john):
    def patch(**changes):
        speaker = api.patch(get_speaker_url("john"), json=changes).raise_for_status().json()
        assert speaker == api.get(get_speaker_url("john")).json()
        return speaker["consent_reference"], speaker["metadata"]

    assert patch(consent_reference="form-1") == ("form-1", {})
    assert patch(metadata={"a": [1, None]}) == ("form-1", {"a": [1, None]})
    assert patch() == ("form-1", {"a": [1, None]})
    assert patch(metadata={"b": r"C:\u0000"}, consent_reference=None) == (None, {"b": r"C:\u0000"})
    assert_problem(api.patch(get_speaker_url("cori"), json={}), 404, "speaker_not_found")


@pytest.mark.parametrize(
    ("metadata", "cause"),
    [
        ("[]", "object"),
        ("null", "object"),
        (r'{"a": "\u0000"}', "NUL"),
        (r'{"\\\u0000": 1}', "NUL"),
        (r'{"a": "\udc00"}', "JSON"),
        ('{"a": NaN}', "NaN"),
        ('{"a": 1e999}', "infinite"),
        pytest.param(json.dumps({"a": "x" * 20_000}), "16 KB", id="large"),
        pytest.param(json.dumps({"a": "x" * 200_000}), "128 KB", id="huge"),
        pytest.param('{"a":' * 1000 + "1" + "}" * 1000, "recursion", id="deep"),
        pytest.param('{"a":' + "9" * 5000 + "}", "range", id="long number"),
    ],
)
def test_bad_metadata_is_rejected(api, john, metadata, cause):
    response = api.patch(get_speaker_url("john"), content=f'{{"metadata": {metadata}}}')
    assert cause in assert_problem(response, 422, "invalid_request")
    assert api.get(get_speaker_url("john")).json() == john


def test_the_deepest_metadata_that_is_allowed_can_be_listed(api, john):
    metadata = '{"a":' * 195 + "1" + "}" * 195
    api.patch(get_speaker_url("john"), content=f'{{"metadata": {metadata}}}').raise_for_status()
    assert list_items(api, "/v1/speakers")[0]["metadata"] == json.loads(metadata)


texts = st.text(st.characters(exclude_categories=[]), max_size=8)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(consent_reference=st.none() | texts, metadata=st.dictionaries(texts, values, max_size=3))
def test_any_patch_is_stored_exactly_or_rejected(api, john, consent_reference, metadata):
    body = json.dumps({"consent_reference": consent_reference, "metadata": metadata})
    response = api.patch(get_speaker_url("john"), content=body)
    if response.status_code == 200:
        assert json.loads(body).items() <= api.get(get_speaker_url("john")).json().items()
    else:
        assert_problem(response, 422, "invalid_request")


def test_pages_hold_everyone_once_even_if_the_cursors_speaker_is_erased(api):
    for number in range(5):
        enroll(api, f"john-{number}", load_wav()).raise_for_status()
    first = api.get("/v1/speakers", params={"limit": 2}).json()
    api.delete(get_speaker_url("john-1"))
    rest = api.get("/v1/speakers", params={"limit": 3, "cursor": first["next_cursor"]}).json()
    assert [speaker["id"] for speaker in first["items"] + rest["items"]] == [f"john-{number}" for number in range(5)]
    assert rest["next_cursor"] is None


@pytest.mark.parametrize("query", ["cursor=john", "cursor=%00", "cursor=", "limit=0", "limit=1001", "limit=many"])
@pytest.mark.parametrize("url", ["/v1/speakers", "/v1/keys", "/v1/verifications", "/v1/speakers/john/enrollments"])
def test_bad_paging_is_rejected(api, url, query):
    assert query.split("=")[0] in assert_problem(api.get(f"{url}?{query}"), 422, "invalid_request")


def test_erasure_leaves_an_audit_entry_without_the_speaker(api, john):
    result = verify(api, "john", load_wav(), reference="john-login").json()
    assert api.delete(get_speaker_url("john")).status_code == 204

    for response in (
        api.get(get_speaker_url("john")),
        api.delete(get_speaker_url("john")),
        verify(api, "john", load_wav()),
    ):
        assert_problem(response, 404, "speaker_not_found")
    entry = api.get(f"/v1/verifications/{result['id']}")
    assert entry.json()["verdict"] == result["verdict"]
    assert "john" not in entry.text

    enroll(api, "john", load_wav()).raise_for_status()
    assert list_items(api, "/v1/verifications", speaker_id="john") == []
