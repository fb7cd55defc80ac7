import pytest

from app.services.startup import initialize_database, open_runtime


@pytest.fixture
def runtime(settings):
    initialize_database(settings)
    with open_runtime(settings) as runtime:
        yield runtime
