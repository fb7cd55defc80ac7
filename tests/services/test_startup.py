from concurrent.futures import ThreadPoolExecutor

import pytest

from app import errors, resources
from app.engine.formats.model_file import compute_model_id
from app.services import admin_key, api_keys
from app.services.startup import initialize_database, open_runtime
from app.settings import Settings
from app.storage.repositories.api_keys import Role
from app.storage.repositories.events import COMMAND_LINE
from tests.services.support import update_settings

NEW_KEY = "0123456789abcdef" * 2


def authenticate_key(runtime, secret):
    [result] = api_keys.authenticate_batch(runtime, [secret])
    if isinstance(result, Exception):
        raise result
    return result


def read_files(directory):
    return {file.name: file.read_bytes() for file in directory.iterdir()}


def test_a_first_start_generates_private_keys_and_a_second_keeps_them(tmp_path):
    settings = Settings(data_dir=tmp_path / "data")
    generated = initialize_database(settings).generated_admin_key
    modes = {file.name: file.stat().st_mode & 0o777 for file in [settings.data_dir, *settings.data_dir.iterdir()]}
    assert modes == {"data": 0o700, "voxseal.db": 0o600, "admin.key": 0o600, "encryption.key": 0o600}
    assert admin_key.get_admin_key_path(settings).read_text().strip() == generated

    assert initialize_database(settings).generated_admin_key is None
    with open_runtime(settings) as runtime:
        assert authenticate_key(runtime, generated).role is Role.ADMIN


@pytest.mark.parametrize("changes", [{}, {"encryption_key": NEW_KEY, "admin_key": NEW_KEY}], ids=["missing", "wrong"])
def test_without_its_encryption_key_a_start_changes_nothing(tmp_path, changes):
    initialize_database(Settings(data_dir=tmp_path))
    (tmp_path / "encryption.key").unlink()
    before = read_files(tmp_path)
    with pytest.raises(errors.EncryptionKeyError, match="VOXSEAL_ENCRYPTION_KEY"):
        initialize_database(Settings(data_dir=tmp_path, **changes))
    assert read_files(tmp_path) == before


def test_key_files_may_be_saved_again_by_a_windows_editor(tmp_path):
    settings = Settings(data_dir=tmp_path)
    generated = initialize_database(settings).generated_admin_key
    for file in tmp_path.glob("*.key"):
        file.write_text(file.read_text(), encoding="utf-8-sig", newline="\r\n")
    initialize_database(settings)
    with open_runtime(settings) as runtime:
        assert authenticate_key(runtime, generated).built_in


@pytest.mark.parametrize("content", [b"short", NEW_KEY.encode("utf-16"), f"# mine\n{NEW_KEY}".encode()])
def test_a_key_file_that_is_invalid_in_a_header_stops_the_start(tmp_path, content):
    (tmp_path / "admin.key").write_bytes(content)
    with pytest.raises(errors.InvalidSettingsError, match=r"admin\.key must hold one key"):
        initialize_database(Settings(data_dir=tmp_path))


def test_a_start_with_a_new_first_key_does_not_use_it_yet(runtime, settings):
    [warning] = initialize_database(
        update_settings(settings, encryption_key=[NEW_KEY, *settings.encryption_key])
    ).warnings
    assert "voxseal rotate-key" in warning
    assert initialize_database(settings).warnings == ()
    with pytest.raises(errors.EncryptionKeyError):
        initialize_database(update_settings(settings, encryption_key=NEW_KEY))


def test_postgresql_needs_both_keys(tmp_path):
    with pytest.raises(errors.InvalidSettingsError, match="VOXSEAL_ENCRYPTION_KEY"):
        initialize_database(
            Settings(data_dir=tmp_path, database_url=f"postgresql:///voices?host={tmp_path}", admin_key=NEW_KEY)
        )
    assert read_files(tmp_path) == {}


def test_the_stored_model_takes_precedence(settings, tmp_path):
    file = tmp_path / "own.voxseal"
    file.write_bytes(resources.read_model("default"))
    first = initialize_database(update_settings(settings, model=str(file)))
    assert first.model_id == compute_model_id(file.read_bytes())
    file.write_bytes(b"replaced")
    second = initialize_database(update_settings(settings, model=str(file)))
    assert second.model_id == first.model_id
    assert "VOXSEAL_MODEL is ignored" in second.warnings[0]


@pytest.mark.parametrize(
    ("changes", "error"),
    [
        ({"model": "missing"}, errors.InvalidModelError),
        ({"model": __file__}, errors.InvalidModelError),
        ({"false_accept_rate": 1e-12}, errors.UnsupportedRateError),
    ],
)
def test_a_rejected_first_start_leaves_the_database_empty(settings, changes, error):
    with pytest.raises(error):
        initialize_database(update_settings(settings, **changes))
    with pytest.raises(errors.DatabaseVersionError, match="voxseal migrate"):
        initialize_database(settings, migrate=False)


def test_replicas_may_start_concurrently(settings):
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(initialize_database, [settings] * 4))) == 1


@pytest.mark.parametrize("install", [initialize_database, admin_key.replace_admin_key])
def test_a_new_admin_key_revokes_the_old_one_and_no_other(runtime, settings, install):
    _, other = api_keys.create_key(runtime, COMMAND_LINE, "other", Role.ADMIN, evidence=True)
    install(update_settings(settings, admin_key=NEW_KEY))
    assert authenticate_key(runtime, NEW_KEY).built_in
    assert authenticate_key(runtime, other).name == "other"
    with pytest.raises(errors.UnauthenticatedError):
        authenticate_key(runtime, settings.admin_key.get_secret_value())


def test_replacing_the_admin_key_by_itself_is_rejected(runtime, settings):
    with pytest.raises(errors.InvalidSettingsError, match="new key"):
        admin_key.replace_admin_key(settings)


def test_a_client_key_is_not_promoted_by_the_settings(runtime, settings):
    _, client = api_keys.create_key(runtime, COMMAND_LINE, "page", Role.CLIENT, evidence=False)
    with pytest.raises(errors.InvalidSettingsError, match="through the API"):
        initialize_database(update_settings(settings, admin_key=client))


def test_a_replaced_key_file_does_not_come_back(tmp_path):
    settings = Settings(data_dir=tmp_path)
    leaked = initialize_database(settings).generated_admin_key
    admin_key.replace_admin_key(update_settings(settings, admin_key=NEW_KEY))
    assert initialize_database(settings).generated_admin_key not in (None, leaked)
