"""Retention, and what erasure leaves in SQLite's files."""

import random
import sqlite3
from contextlib import closing
from datetime import timedelta
from threading import Event

import pytest
from sqlalchemy import Engine, String, event, func

from app.services import erasures, maintenance, retention
from app.services.startup import initialize_database, open_runtime
from app.settings import Settings
from app.storage import tables
from app.storage.columns import compute_id_prefix, utc_now
from app.storage.repositories import speakers
from app.storage.repositories.events import COMMAND_LINE
from tests.api.support import enroll, get_speaker_url, list_items, load_wav, run_test_server, verify
from tests.services.support import update_settings, with_initial_model


def test_idle_speakers_and_old_audit_entries_are_deleted_only_if_configured(settings, monkeypatch, inject_before_call):
    def run_retention(**days):
        with open_runtime(update_settings(settings, **days)) as runtime:
            retention.enforce_retention(runtime, Event())
        return [speaker["id"] for speaker in list_items(api, "/v1/speakers")], len(list_items(api, "/v1/verifications"))

    speaker_ids = ["idle", "accepted", "rejected", "changed", "just in time"]
    with run_test_server(with_initial_model(settings)) as api, open_runtime(settings) as runtime:
        for speaker_id in speaker_ids:
            enroll(api, speaker_id, load_wav("john", "enroll")).raise_for_status()
            verify(api, speaker_id, load_wav()).raise_for_status()
        with runtime.database.begin() as connection:
            then = utc_now() - timedelta(31)
            connection.execute(tables.speakers.update().values(updated_at=then, accepted_at=then))
            backdated = compute_id_prefix(then, 0) + func.substr(tables.verifications.c.id, 17, type_=String)
            connection.execute(tables.verifications.update().values(created_at=then, id=backdated))
            backdated = compute_id_prefix(then, 0) + func.substr(tables.events.c.id, 17, type_=String)
            connection.execute(tables.events.update().values(created_at=then, id=backdated))
        verify(api, "accepted", load_wav())
        verify(api, "rejected", load_wav("cori"))
        api.patch(get_speaker_url("changed"), json={"consent_reference": "renewed"})
        assert run_retention() == run_retention(speaker_retention_days=32, audit_retention_days=32) == (speaker_ids, 7)

        monkeypatch.setattr(retention, "BATCH_SIZE", 2)
        inject_before_call(retention, "takewhile", lambda: verify(api, "just in time", load_wav()))
        assert run_retention(speaker_retention_days=30, audit_retention_days=30) == (
            ["accepted", "changed", speaker_ids[4]],
            3,
        )
        assert len(list_items(api, "/v1/erasures")) == 2
        assert [(event["type"], event["source"]) for event in list_items(api, "/v1/events")] == [
            *[("speaker.erased", "retention")] * 2,
            ("speaker.updated", "api"),
        ]


@pytest.fixture
def sqlite_runtime(tmp_path):
    initialize_database(settings := with_initial_model(Settings(data_dir=tmp_path)))
    with open_runtime(settings) as runtime:
        yield runtime


def read_database_files(directory):
    return b"".join(file.read_bytes() for file in directory.glob("voxseal.db*"))


def test_no_id_stays_where_rows_have_moved_between_pages(sqlite_runtime, tmp_path):
    rng = random.Random(0)
    with sqlite_runtime.database.begin() as connection:
        records = [speakers.lock_or_create_row(connection, f"person-{rng.getrandbits(64):016x}") for _ in range(800)]
        for speaker in rng.choices(records, k=800):
            speakers.update_speaker(connection, speaker, {"consent_reference": "x" * rng.randrange(200)})
        for speaker in (deleted := rng.sample(records, 600))[1:]:
            speakers.delete_speaker(connection, speaker)
    erasures.erase_speaker(sqlite_runtime, COMMAND_LINE, deleted[0].id)
    content = read_database_files(tmp_path)
    assert {speaker for speaker in records if speaker.id.encode() not in content} == set(deleted)


def test_an_erasure_during_a_long_read_is_scrubbed_afterward(sqlite_runtime, tmp_path):
    with sqlite_runtime.database.begin() as connection:
        speakers.lock_or_create_row(connection, "john@example.com")
    with closing(sqlite3.connect(tmp_path / "voxseal.db")) as reader:
        reader.executescript("BEGIN; SELECT * FROM speakers")
        erasures.erase_speaker(sqlite_runtime, COMMAND_LINE, "john@example.com")
        assert sqlite_runtime.database.needs_scrub
    maintenance.purge_deleted_data(sqlite_runtime, Event())
    assert b"john@example.com" not in read_database_files(tmp_path)


def test_a_start_rewrites_the_speakers_table_only_after_an_unscrubbed_erasure(sqlite_runtime, request):
    def record_statement(_connection, _cursor, statement, *_):
        statements.append(statement)

    def count_rewrites_at_start():
        statements.clear()
        with open_runtime(sqlite_runtime.settings) as runtime:
            maintenance.purge_deleted_data(runtime, Event())
            assert not runtime.database.needs_scrub
        return statements.count("DELETE FROM speakers")

    statements = []
    event.listen(Engine, "before_cursor_execute", record_statement)
    request.addfinalizer(lambda: event.remove(Engine, "before_cursor_execute", record_statement))
    assert [count_rewrites_at_start() for _ in range(2)] == [1, 0]  # the first start has no record of a scrub
    with sqlite_runtime.database.begin() as connection:  # as if the process died before the scrub
        speakers.delete_speaker(connection, speakers.lock_or_create_row(connection, "john"))
    assert [count_rewrites_at_start() for _ in range(2)] == [1, 0]
