"""Generated requests and damaged files. VOXSEAL_TEST_FUZZ multiplies the number of examples."""

import hashlib
import json
import os

import numpy as np
import pytest
import safetensors.numpy
import schemathesis
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from app.engine.formats.model_file import HEADER_PATTERN, dump_model
from tests.api.support import enroll, load_wav, run_test_server, verify
from tests.audio.test_bad_input import damaged_files
from tests.services.support import with_initial_model, with_thresholds

SCALE = int(os.environ.get("VOXSEAL_TEST_FUZZ", 1))
CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_headers_conformance,
    checks.response_schema_conformance,
]


def limit_examples(count):
    return settings(max_examples=count * SCALE, suppress_health_check=list(HealthCheck))


@pytest.fixture(scope="module")
def target(new_settings):
    with new_settings() as own, run_test_server(with_initial_model(own, max_failures=0)) as api:
        yield api


def test_no_generated_request_crashes_the_service_or_its_schema(target):
    schema = schemathesis.openapi.from_dict(target.get("/openapi.json").json())
    schema.config.update(base_url=str(target.base_url))
    key = {"Authorization": target.headers["Authorization"]}

    for operation in (result.ok() for result in schema.get_all_operations()):
        target.delete("/v1/speakers/john/opt-out").raise_for_status()
        enroll(target, "john", load_wav("john", "enroll")).raise_for_status()

        @limit_examples(3)
        @given(st.one_of([operation.as_strategy(mode) for mode in schemathesis.GenerationMode]), st.booleans())
        def send_request(case, to_john):
            if to_john and "speaker_id" in case.path_parameters:
                case.path_parameters["speaker_id"] = "john"
            case.call_and_validate(headers=key, checks=CHECKS, timeout=60, proxies={"http": ""})

        send_request()


def test_no_damaged_recording_crashes_the_service(target):
    target.delete("/v1/speakers/john/opt-out").raise_for_status()
    enroll(target, "john", load_wav("john", "enroll")).raise_for_status()

    @limit_examples(30)
    @given(damaged_files())
    def send_request(recording):
        assert verify(target, "john", recording).status_code in (200, 413, 415)
        assert enroll(target, "someone", recording, replace=True).status_code in (201, 413, 415, 422)

    send_request()


def iterate_entries(node):
    """Each (container, key) of a JSON value."""
    for key, child in node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ():
        yield node, key
        yield from iterate_entries(child)


@st.composite
def damaged_models(draw):
    """With a checksum that fits, so that the damage gets past the first check."""
    whole = dump_model(with_thresholds())
    body = whole[HEADER_PATTERN.match(whole).end() :]
    arrays, kind = safetensors.numpy.load(body), draw(st.sampled_from(["setting", "array", "bytes"]))
    if kind == "setting":
        description = json.loads(arrays["json"].tobytes())
        container, key = draw(st.sampled_from(list(iterate_entries(description))))
        container[key] = draw(st.sampled_from([0, -1, 1, 0.5, 1000, 2**63, 1e300, None, "0", "text", [], {}]))
        arrays["json"] = np.frombuffer(json.dumps(description).encode(), np.uint8)
    elif kind == "array":
        array = arrays[name := draw(st.sampled_from(sorted(arrays)))]
        changes = [array[:0], array[:1], array.T, array[None], array * 0, -array, array > 0, array * 1e30]
        arrays[name] = np.ascontiguousarray(changes[draw(st.integers(0, len(changes) - 1))])
    body = bytearray(safetensors.numpy.save(arrays))
    if kind == "bytes":
        offset = draw(st.integers(0, 2000) | st.integers(0, len(body) - 1))
        body[offset : offset + 4] = draw(st.binary(min_size=4, max_size=4) | st.binary(max_size=8))
    return b"voxseal model 1 %s\n%s" % (hashlib.sha256(body).hexdigest().encode(), body)


def test_no_damaged_model_crashes_the_service(target):
    @limit_examples(50)
    @given(damaged_models())
    def send_request(content):
        response = target.post("/v1/models", content=content)
        assert response.status_code == 201 or response.json()["code"] == "invalid_model"

    send_request()
