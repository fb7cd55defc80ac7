"""Databases and settings for every test. With VOXSEAL_TEST_POSTGRES_URL set, those on a database run twice."""

import os
import secrets
from contextlib import contextmanager, nullcontext

import pytest
from hypothesis import settings as hypothesis_settings
from sqlalchemy import create_engine

from app.settings import Settings
from tests.golden.support import FIXED_MODEL

POSTGRES_URL = os.environ.get("VOXSEAL_TEST_POSTGRES_URL")

hypothesis_settings.register_profile("repeatable", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("repeatable")


@pytest.fixture(scope="session", autouse=True)
def _clear_environment_settings():
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith("VOXSEAL_") and not name.startswith("VOXSEAL_TEST_"):
                patch.delenv(name)
        yield


@pytest.fixture(scope="session", params=["sqlite", "postgresql"] if POSTGRES_URL else ["sqlite"])
def new_settings(request, tmp_path_factory):
    """A context manager: settings with both keys and an empty database of their own.

    The replay check is off, and the model is fixed, so that training a new default model changes no result.
    """

    @contextmanager
    def open_settings():
        keys = {"admin_key": secrets.token_hex(16), "encryption_key": secrets.token_hex(16)}
        with _create_postgres_database() if request.param == "postgresql" else nullcontext() as url:
            yield Settings(
                data_dir=tmp_path_factory.mktemp("data"),
                database_url=url,
                replay_check=False,
                model=FIXED_MODEL,
                **keys,
            )

    return open_settings


@pytest.fixture
def settings(new_settings):
    with new_settings() as settings:
        yield settings


@pytest.fixture
def inject_before_call(monkeypatch):
    """A function that runs `action` before the first call of `module.name`. The test fails if there is no call."""
    untriggered = []

    def inject(module, name, action):
        original = getattr(module, name)

        def call_with_action(*arguments, **keywords):
            monkeypatch.setattr(module, name, original)
            untriggered.remove(name)
            action()
            return original(*arguments, **keywords)

        untriggered.append(name)
        monkeypatch.setattr(module, name, call_with_action)

    yield inject
    assert not untriggered, f"never called, so nothing was injected: {untriggered}"


@contextmanager
def _create_postgres_database():
    server = Settings(database_url=POSTGRES_URL).database
    name = f"voxseal_test_{secrets.token_hex(8)}"
    engine = create_engine(server, isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        # Unusual but valid defaults, so that nothing relies on the collation or the isolation level.
        connection.exec_driver_sql(f"CREATE DATABASE {name} TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'nb-NO'")
        connection.exec_driver_sql(f"ALTER DATABASE {name} SET default_transaction_isolation = 'repeatable read'")
        yield server.set(drivername="postgresql", database=name).render_as_string(hide_password=False)
        connection.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")
    engine.dispose()


def pytest_configure():
    """Test workers already use every core, so BLAS threads would only spin. The workers inherit this variable."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
