"""Replicas with different values of VOXSEAL_FALSE_ACCEPT_RATE, and a model that supports only the higher one."""

import pytest

from app.engine.formats.model_file import dump_model
from app.errors import UnsupportedRateError
from app.services.startup import initialize_database
from app.storage.repositories import replicas
from tests.api.support import assert_problem, load_wav, run_test_server, verify
from tests.faults.support import enroll_examples
from tests.services.support import update_settings, with_initial_model, with_thresholds


@pytest.fixture
def lenient_settings(settings):
    return with_initial_model(settings, false_accept_rate=0.01)


@pytest.fixture
def strict_settings(lenient_settings):
    return update_settings(lenient_settings, false_accept_rate=0.001)


def activate_lenient_model(api):
    model_id = api.post("/v1/models", content=dump_model(with_thresholds(lowest_rate=0.01))).json()["id"]
    return api.post(f"/v1/models/{model_id}/activate")


def test_each_replica_serves_or_refuses_to_start(lenient_settings, strict_settings):
    with run_test_server(lenient_settings) as lenient:
        enroll_examples(lenient, "john")
        with run_test_server(strict_settings) as strict:
            detail = assert_problem(activate_lenient_model(lenient), 409, "unsupported_false_accept_rate")
            assert "Another replica has VOXSEAL_FALSE_ACCEPT_RATE=0.001" in detail
            assert [verify(api, "john", load_wav()).json()["verdict"] for api in (lenient, strict)] == ["accept"] * 2
        assert activate_lenient_model(lenient).json()["active"]
    with pytest.raises(UnsupportedRateError):
        initialize_database(strict_settings)
    print("the activation was refused while the stricter replica ran, and its start afterwards")


def test_a_replica_whose_registration_has_expired_becomes_unavailable(lenient_settings, strict_settings, monkeypatch):
    monkeypatch.setattr(replicas, "TTL_SECONDS", -1)
    with run_test_server(lenient_settings) as lenient, run_test_server(strict_settings) as strict:
        activate_lenient_model(lenient).raise_for_status()
        enroll_examples(lenient, "john")
        for response in strict.get("/readyz"), verify(strict, "john", load_wav()):
            assert_problem(response, 503, "model_unavailable")
