"""Access to the files that release 0.1.0 wrote."""

import gzip
import json
import shutil
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import NullPool, create_engine, text

from app.settings import Settings

DIRECTORY = Path(__file__).with_name("v0_1_0")
NETWORK = DIRECTORY / "network.onnx"
FIXED_MODEL = str(DIRECTORY / "models" / "default.voxseal")


def read_expected(name):
    return json.loads((DIRECTORY / f"{name}.json").read_text(encoding="utf-8"))


def read_golden(model_name, suffix="voxseal"):
    return (DIRECTORY / "models" / f"{model_name}.{suffix}").read_bytes()


@contextmanager
def connect_database(settings):
    with create_engine(settings.database, poolclass=NullPool).begin() as connection:
        yield connection


def restore_database(settings, **overrides):
    """Load the golden database into the empty one of `settings`. Return its settings and the release's answers."""
    backend = settings.database.get_backend_name()
    if backend == "sqlite":
        shutil.copy(DIRECTORY / "sqlite.db", settings.database.database)
    with connect_database(settings) as connection:
        if backend == "postgresql":
            script = gzip.decompress((DIRECTORY / "postgresql.sql.gz").read_bytes())
            connection.connection.driver_connection.execute(script)
        for name in ("default", "second-opinion"):
            row = {"id": read_expected("models")[name]["id"], "content": read_golden(name)}
            assert connection.execute(text("UPDATE models SET content = :content WHERE id = :id"), row).rowcount == 1
    expected = read_expected(backend)
    return Settings(**settings.model_dump() | expected["settings"] | {"networks": str(NETWORK)} | overrides), expected
