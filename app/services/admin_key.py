"""The built-in admin key: from the settings, or else generated into the data directory."""

from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import Connection

from app.errors import InvalidSettingsError
from app.services.api_keys import delete_key, generate_secret, log_revocation, store_key
from app.settings import KEY_PATTERN, MIN_KEY_LENGTH, Settings
from app.storage import migrations
from app.storage.database import Database
from app.storage.key_files import read_key_file, write_key_file
from app.storage.repositories import api_keys
from app.storage.repositories.api_keys import ApiKey, Role
from app.storage.repositories.events import COMMAND_LINE


class AdminKeyChange(NamedTuple):
    generated_key: str | None = None
    revocation_receipt: str | None = None  # of the previous built-in key


def get_admin_key_path(settings: Settings) -> Path:
    return settings.data_dir / "admin.key"


def install_admin_key(connection: Connection, settings: Settings) -> AdminKeyChange:
    """Store the key of the settings or of the key file. Generate one if the file is missing or its key is revoked."""
    path = get_admin_key_path(settings)
    secret = settings.admin_key.get_secret_value() if settings.admin_key else read_key_file(path)
    if secret is None or (not settings.admin_key and api_keys.is_secret_revoked(connection, secret)):
        return _generate_admin_key(connection, settings)
    if not KEY_PATTERN.fullmatch(secret):  # a key that is invalid in a header would lock the admin out
        raise InvalidSettingsError(
            f"{path} must hold one key of at least {MIN_KEY_LENGTH} ASCII characters and no spaces. "
            "Delete the file to get a new one."
        )
    if _is_installed(connection, secret):
        return AdminKeyChange()
    return AdminKeyChange(revocation_receipt=_store_admin_key(connection, secret))


def replace_admin_key(settings: Settings) -> AdminKeyChange:
    """Revoke the current key, for running servers too."""
    with closing(Database(settings.database)) as database, database.begin_exclusive() as connection:
        migrations.require_current_revision(connection)
        if settings.admin_key is None and database.is_sqlite:
            return _generate_admin_key(connection, settings)
        if settings.admin_key is None or _is_installed(connection, settings.admin_key.get_secret_value()):
            raise InvalidSettingsError(
                "Set VOXSEAL_ADMIN_KEY to a new key, here and for every server, and run this again."
            )
        receipt = _store_admin_key(connection, settings.admin_key.get_secret_value())
        get_admin_key_path(settings).unlink(missing_ok=True)
        return AdminKeyChange(revocation_receipt=receipt)


def _generate_admin_key(connection: Connection, settings: Settings) -> AdminKeyChange:
    receipt = _store_admin_key(connection, secret := generate_secret())
    write_key_file(get_admin_key_path(settings), secret)
    return AdminKeyChange(secret, receipt)


def _is_installed(connection: Connection, secret: str) -> bool:
    [existing] = api_keys.find_keys_by_secrets(connection, [secret])
    if existing and not existing.built_in:
        raise InvalidSettingsError("VOXSEAL_ADMIN_KEY is a key that was created through the API. Use a separate key.")
    return existing is not None


def _store_admin_key(connection: Connection, secret: str) -> str | None:
    """Make `secret` the only built-in key. Return the revocation receipt of the previous one, if there was one."""
    if api_keys.is_secret_revoked(connection, secret):
        raise InvalidSettingsError(
            "VOXSEAL_ADMIN_KEY is a key that was revoked. Set it to the current admin key, or to a new key."
        )
    if previous := api_keys.find_built_in_key(connection):
        delete_key(connection, COMMAND_LINE, previous)
    store_key(connection, COMMAND_LINE, ApiKey("admin", Role.ADMIN, evidence=True, built_in=True), secret)
    return log_revocation(previous) if previous else None
