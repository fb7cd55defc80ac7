import pytest

from tests.api.support import enroll, load_wav, reset_server, run_test_server


@pytest.fixture(scope="session")
def shared_server(new_settings):
    with new_settings() as settings, run_test_server(settings) as client:
        yield client


@pytest.fixture
def api(shared_server):
    """An admin client of a server with no speakers and no keys but the built-in one."""
    yield shared_server
    reset_server(shared_server)


@pytest.fixture
def john(api):
    """The speaker `john`, enrolled."""
    return enroll(api, "john", load_wav("john", "enroll")).raise_for_status().json()
