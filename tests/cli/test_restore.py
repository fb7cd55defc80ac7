"""A restore revives no erased speaker, opt-out or revoked key."""

import logging
import shutil
import subprocess
from types import SimpleNamespace

import pytest

from app.errors import InvalidSettingsError
from app.services.startup import initialize_database
from tests.api.support import assert_problem, build_auth_headers, enroll, list_items, load_wav, run_test_server, verify
from tests.cli.test_maintenance import run_cli
from tests.golden.support import connect_database, restore_database
from tests.services.support import update_settings, with_initial_model

METADATA = {"text": "tab\t, newline\n\\.\n, 声", "number": 0.1}


@pytest.fixture(scope="module")
def scenario(new_settings, tmp_path_factory):
    """A database, its backups, and the log of the changes before and after them."""
    directory = tmp_path_factory.mktemp("restore")
    logger, handler = logging.getLogger("app.services"), logging.FileHandler(directory / "log", encoding="utf-16")
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    with new_settings() as settings:
        with run_test_server(settings := with_initial_model(settings)) as api:
            api.put("/v1/speakers/john/opt-out").raise_for_status()  # its receipt must spare the john who comes next
            api.delete("/v1/speakers/john/opt-out").raise_for_status()
            enroll(api, "john", load_wav("john", "enroll")).raise_for_status()
            john = api.patch("/v1/speakers/john", json={"metadata": METADATA}).json()
            for speaker_id in "erased", "objector":
                enroll(api, speaker_id, load_wav("cori")).raise_for_status()
            api.put("/v1/speakers/returning/opt-out").raise_for_status()
            kept, revoked = (api.post("/v1/keys", json={"name": name, "role": "client"}).json() for name in "ab")
            score = verify(api, "john", load_wav()).json()["score"]

            assert "Speaker ids, metadata" in run_cli(settings, "backup", directory / "backup")
            if settings.database_url and shutil.which("pg_dump"):
                url = settings.database_url.get_secret_value()
                subprocess.run(["pg_dump", "-Fc", "--file", directory / "dump", url], check=True, timeout=60)

            enroll(api, "newcomer", load_wav("cori")).raise_for_status()
            for path in "speakers/erased", "speakers/newcomer", "speakers/returning/opt-out", f"keys/{revoked['id']}":
                api.delete(f"/v1/{path}").raise_for_status()
            api.put("/v1/speakers/objector/opt-out").raise_for_status()
        logger.removeHandler(handler)
        logger.setLevel(logging.NOTSET)
        handler.close()
        yield SimpleNamespace(
            directory=directory, settings=settings, john=john, score=score, kept=kept, revoked=revoked
        )


@pytest.fixture
def empty_settings(settings, scenario):
    return with_initial_model(settings, encryption_key=scenario.settings.encryption_key)


def assert_restored(settings, scenario):
    """Return the events."""
    with run_test_server(settings) as api:
        assert list_items(api, "/v1/speakers") == [scenario.john]
        assert verify(api, "john", load_wav()).json()["score"] == scenario.score
        assert verify(api, "john", load_wav(), build_auth_headers(scenario.kept["key"])).status_code == 200
        assert verify(api, "john", load_wav(), build_auth_headers(scenario.revoked["key"])).status_code == 401
        assert_problem(enroll(api, "objector", load_wav()), 409, "speaker_opted_out")
        assert_problem(verify(api, "returning", load_wav()), 404, "speaker_not_found")
        for speaker_id in "erased", "newcomer":
            assert_problem(enroll(api, speaker_id, load_wav(), refuse_erased=True), 409, "speaker_erased")
        events = list_items(api, "/v1/events")
    assert {event["speaker_id"] for event in events} == {"john", None}
    assert b"objector" not in b"".join(file.read_bytes() for file in settings.data_dir.glob("voxseal.db*"))
    return [(event["type"], event["source"]) for event in events]


@pytest.mark.parametrize("file_name", ["backup", "dump"])
def test_the_replaced_database_is_carried_forward(scenario, file_name):
    if not (file := scenario.directory / file_name).exists():
        pytest.skip("needs PostgreSQL and pg_dump")
    output = run_cli(scenario.settings, "restore", file, "--yes")
    assert "from the replaced database" in output and "Speakers erased: 2." in output and "Revoked: b" in output
    events = assert_restored(scenario.settings, scenario)
    assert events[0] == ("database.restored", "command_line") and ("key.revoked", "api") in events


def test_the_log_replaces_a_lost_database(scenario, empty_settings):
    initialize_database(empty_settings)  # as a server that starts on an empty volume does
    backup, log = scenario.directory / "backup", scenario.directory / "log"
    assert "--no-history" in run_cli(empty_settings, "restore", backup, "--yes", expected_exit_code=1)
    assert "Only what the receipts record" in run_cli(empty_settings, "restore", backup, "--yes", "--receipts", log)
    assert_restored(empty_settings, scenario)
    assert "objector" not in log.read_text("utf-16")


def test_receipts_can_be_applied_after_a_restore_without_history(scenario, empty_settings):
    assert "work again" in run_cli(empty_settings, "restore", scenario.directory / "backup", "--yes", "--no-history")
    assert "Receipts read: 3. Speakers erased: 2." in run_cli(
        empty_settings, "apply-erasures", scenario.directory / "log"
    )
    assert "Speakers erased: 0." in run_cli(empty_settings, "apply-erasures", scenario.directory / "log")
    run_cli(empty_settings, "compact")
    events = assert_restored(empty_settings, scenario)
    for event_type in "speaker.opted_out", "speaker.opt_out_lifted":  # objector, and returning
        assert events.count((event_type, "command_line")) == 1


@pytest.mark.parametrize("source", ["database", "receipts"])
def test_a_reset_admin_key_stays_revoked(settings, new_settings, tmp_path, monkeypatch, source):
    initialize_database(settings := with_initial_model(settings))
    run_cli(settings, "backup", tmp_path / "backup")
    with monkeypatch.context() as patch:
        patch.setenv("VOXSEAL_ADMIN_KEY", "b" * 32)
        (tmp_path / "log").write_text(run_cli(settings, "reset-admin-key"))
    with new_settings() as empty:
        options = []
        if source == "receipts":
            settings = update_settings(settings, data_dir=empty.data_dir, database_url=empty.database_url)
            options = ["--receipts", tmp_path / "log"]
        for _ in range(2):  # the second restore carries the revocation forward from the first
            assert "Revoked: admin" in run_cli(settings, "restore", tmp_path / "backup", "--yes", *options)
            with pytest.raises(InvalidSettingsError, match="VOXSEAL_ADMIN_KEY is a key that was revoked"):
                initialize_database(settings)
            options = []
        if not settings.database_url:
            (key_file := settings.data_dir / "admin.key").write_text(leaked := settings.admin_key.get_secret_value())
            generated = initialize_database(update_settings(settings, admin_key=None)).generated_admin_key
            assert key_file.read_text().strip() == generated != leaked
        else:
            initialize_database(update_settings(settings, admin_key="b" * 32))
        [warning] = initialize_database(update_settings(settings, admin_key="c" * 32)).warnings
        assert "Receipt: vxr_" in warning


def test_the_backup_is_private_and_its_message_is_true(scenario):
    content = (file := scenario.directory / "backup").read_bytes()
    assert (file.stat().st_mode & 0o777, b"objector" in content, b"fLaC" in content) == (0o600, True, False)


def test_a_failed_restore_changes_nothing(scenario, tmp_path):
    def read_events():
        with connect_database(scenario.settings) as connection:
            return connection.exec_driver_sql("SELECT id FROM events ORDER BY id").all()

    expected, backup = read_events(), scenario.directory / "backup"
    (tmp_path / "text").write_text("This is not a backup.")
    assert "neither" in run_cli(scenario.settings, "restore", tmp_path / "text", "--yes", expected_exit_code=1)
    for file in filter(lambda file: file.exists(), [backup, scenario.directory / "dump"]):
        (tmp_path / "truncated").write_bytes(file.read_bytes()[: file.stat().st_size // 2])
        assert "Use another backup" in run_cli(
            scenario.settings, "restore", tmp_path / "truncated", "--yes", expected_exit_code=1
        )
    other_key = update_settings(scenario.settings, encryption_key="0123456789abcdef" * 2)
    assert "another encryption key" in run_cli(other_key, "restore", backup, "--yes", expected_exit_code=1)
    assert "Aborted" in run_cli(scenario.settings, "restore", backup, expected_exit_code=1)
    assert read_events() == expected


def test_a_backup_of_the_released_revision_is_upgraded(settings, scenario, tmp_path):
    settings, expected = restore_database(settings)
    run_cli(settings, "backup", tmp_path / "backup")
    with connect_database(settings) as connection:  # a revocation as the release made it, without an event
        connection.exec_driver_sql("DELETE FROM api_keys WHERE role = 'client'")
    assert "Keys revoked: 1." in run_cli(settings, "restore", tmp_path / "backup", "--yes")
    with run_test_server(settings) as api:
        for url in "/v1/speakers", "/v1/verifications", "/v1/erasures":
            pairs = zip(list_items(api, url), expected["lists"][url], strict=True)
            assert all(actual.items() >= item.items() for actual, item in pairs)

    both_keys = update_settings(settings, encryption_key=[*settings.encryption_key, *scenario.settings.encryption_key])
    assert "another database" in run_cli(
        both_keys, "restore", scenario.directory / "backup", "--yes", expected_exit_code=1
    )
