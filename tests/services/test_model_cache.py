from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest

from app.errors import ModelUnavailableError, NetworkUnavailableError
from app.services import model_cache
from app.services.models import activate_model
from app.storage.repositories.events import COMMAND_LINE
from app.storage.repositories.models import get_active_model_id


@pytest.fixture
def model_id(runtime):
    with runtime.database.connect() as connection:
        return get_active_model_id(connection)


@pytest.fixture
def attach_network(model_id, monkeypatch):
    monkeypatch.setattr(model_cache, "attach_network", mock := Mock(wraps=model_cache.attach_network))
    return mock


def test_concurrent_requests_load_a_model_once(runtime, model_id, attach_network):
    with ThreadPoolExecutor(4) as pool:
        assert {loaded.id for loaded in pool.map(runtime.models.get_model, [model_id] * 4)} == {model_id}
    assert attach_network.call_count == 1


def test_a_failed_load_is_cached_until_an_activation(runtime, model_id, attach_network):
    attach_network.side_effect = NetworkUnavailableError("missing")
    for _ in range(3):
        with pytest.raises(ModelUnavailableError):
            runtime.models.get_model(model_id)
    assert attach_network.call_count == 1
    attach_network.side_effect = None
    activate_model(runtime, COMMAND_LINE, model_id)
    assert runtime.models.get_model(model_id).id == model_id


def test_a_failed_load_is_retried_after_its_ttl(runtime, model_id, attach_network, monkeypatch):
    monkeypatch.setattr(model_cache, "FAILURE_TTL_SECONDS", 0)
    attach_network.side_effect = NetworkUnavailableError("missing")
    with pytest.raises(ModelUnavailableError):
        runtime.models.get_model(model_id)
    attach_network.side_effect = None
    assert runtime.models.get_model(model_id).id == model_id
