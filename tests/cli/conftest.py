import pytest

from app.storage import tables
from tests.api.support import enroll, load_wav, reset_server, run_test_server
from tests.cli.client_support import ADMIN_KEY, build_service_settings
from tests.cli.voices import write_twelve_voices
from tests.golden.support import connect_database


@pytest.fixture(scope="session")
def twelve_voices(tmp_path_factory):
    return write_twelve_voices(tmp_path_factory.mktemp("corpus"))


@pytest.fixture(scope="module")
def service_settings(tmp_path_factory):
    return build_service_settings(tmp_path_factory.mktemp("service"))


@pytest.fixture(scope="module")
def service(service_settings):
    with run_test_server(service_settings) as client:
        yield client


@pytest.fixture
def api(service, service_settings, tmp_path, monkeypatch):
    """An admin client of an empty service. Commands are configured to call it under its path prefix."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VOXSEAL_URL", str(service.base_url.join("/voice")))
    monkeypatch.setenv("VOXSEAL_API_KEY", ADMIN_KEY)
    monkeypatch.setenv("VOXSEAL_DATA_DIR", str(tmp_path / "data"))
    yield service
    reset_server(service)
    with connect_database(service_settings) as connection:
        connection.execute(tables.erased_ids.delete())


@pytest.fixture
def john(api):
    enroll(api, "john", load_wav("john", "enroll")).raise_for_status()
