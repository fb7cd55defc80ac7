"""Startup: `initialize_database` once, then `open_runtime` in each worker."""

import secrets
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

from sqlalchemy import Connection

from app import resources
from app.engine.formats.model_file import compute_model_id, load_model
from app.errors import (
    EncryptionKeyError,
    InvalidModelError,
    InvalidSettingsError,
    NetworkUnavailableError,
    UnsupportedRateError,
)
from app.services.admin_key import install_admin_key
from app.services.model_cache import ModelCache, load_for_serving
from app.services.model_validation import load_validated_model
from app.services.models import UNCALIBRATED_WARNING, is_uncalibrated, set_active_model, store_model
from app.services.runtime import Runtime
from app.settings import MIN_KEY_LENGTH, Settings
from app.storage import migrations
from app.storage.database import Database
from app.storage.encryption import Keyring
from app.storage.key_files import read_key_file, write_key_file
from app.storage.repositories import encryption_keys, models, voiceprints
from app.storage.repositories.events import COMMAND_LINE


@dataclass(frozen=True)
class StartupReport:
    model_id: str
    generated_admin_key: str | None
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class _ConfiguredModel:
    id: str
    rule_name: str
    content: bytes


def initialize_database(settings: Settings, *, migrate: bool = True) -> StartupReport:
    """Set up the tables, the model and the keys in one transaction, so that a failed start changes nothing.

    Models are validated and their networks downloaded before it, since its lock blocks the other replicas.
    """
    _require_keys_with_postgresql(settings)
    with closing(Database(settings.database)) as database:
        database.require_privileges()
        with database.connect() as connection:
            if not migrate:
                migrations.require_current_revision(connection)
            stored_ids = models.list_model_ids(connection) if migrations.has_tables(connection) else []
        configured, warnings = None, []
        try:
            configured = _read_configured_model(settings, stored_ids)
        except InvalidModelError as error:
            if not stored_ids:
                raise
            warnings.append(f"VOXSEAL_MODEL is ignored. {error}")
        if stored_ids:
            warnings += _check_models_in_use(database, settings)
        elif configured:
            warnings += _check_model(configured.id, configured.content, settings)

        with database.begin_exclusive() as connection:
            if migrate:
                migrations.upgrade_database(connection)
            migrations.require_current_revision(connection)
            if configured:
                warnings += _store_configured_model(connection, configured, settings)
            warnings += _install_encryption_key(connection, settings)
            admin_key, receipt = install_admin_key(connection, settings)
            if receipt:  # logging is not configured yet, and the caller logs or prints the warnings
                warnings.append(f"The previous admin key was revoked. Receipt: {receipt}")
            return StartupReport(models.get_active_model_id(connection), admin_key, tuple(warnings))


@contextmanager
def open_runtime(settings: Settings) -> Iterator[Runtime]:
    with closing(Database(settings.database)) as database:
        with database.connect() as connection:
            migrations.require_current_revision(connection)
            keyring = Keyring(load_encryption_keys(connection, settings))
            hmac_key = encryption_keys.decrypt_hmac_key(connection, keyring)
        yield Runtime(settings, database, keyring, hmac_key, ModelCache(database, settings))


def require_ready(runtime: Runtime) -> None:
    """Raise unless the database responds, and this process can use its active model and its encryption key."""
    with runtime.database.connect() as connection:
        encryption_keys.get_write_keyring(connection, runtime.keyring)
        active_id = models.get_active_model_id(connection)
    runtime.models.get_model(active_id)


def _require_keys_with_postgresql(settings: Settings) -> None:
    # Replicas share the database but not the data directory, so each would generate different keys.
    if settings.database.get_backend_name() != "sqlite" and not (settings.admin_key and settings.encryption_key):
        raise InvalidSettingsError(
            "With PostgreSQL, set VOXSEAL_ADMIN_KEY and VOXSEAL_ENCRYPTION_KEY; `openssl rand -hex 32` makes a key."
        )


def _read_configured_model(settings: Settings, stored_ids: Collection[str]) -> _ConfiguredModel:
    model_id = compute_model_id(content := resources.read_model(settings.model))
    model = load_model(content) if model_id in stored_ids else load_validated_model(content)
    return _ConfiguredModel(model_id, model.rule.name, content)


def _store_configured_model(connection: Connection, model: _ConfiguredModel, settings: Settings) -> Iterator[str]:
    """Store `model`, and activate it only in an empty database. Yield warnings."""
    is_first_start = not models.has_models(connection)
    if (stored := models.find_model(connection, model.id)) is None:
        store_model(connection, COMMAND_LINE, model.id, model.rule_name, model.content)
    if is_first_start:
        set_active_model(connection, COMMAND_LINE, model.id)
    elif stored is None or stored.activated_at is None:
        yield (
            f"The model {settings.model!r} is available and not active. "
            f"To move to it, call POST /v1/models/{model.id}/activate."
        )


def _check_models_in_use(database: Database, settings: Settings) -> Iterator[str]:
    """Load the active model and those that still verify a speaker. The queries must work before a migration."""
    with database.connect() as connection:
        active_id = models.get_active_model_id(connection)
        speaker_counts = {active_id: 0, **voiceprints.count_speakers_by_model(connection)}
    for model_id, speaker_count in speaker_counts.items():
        with database.connect() as connection:
            content = models.get_model_content(connection, model_id)
        try:
            yield from _check_model(model_id, content, settings)
        except (UnsupportedRateError, NetworkUnavailableError) as error:
            if model_id == active_id:
                raise
            raise type(error)(f"The earlier model {model_id} verifies {speaker_count} speakers. {error}") from None


def _check_model(model_id: str, content: bytes, settings: Settings) -> Iterator[str]:
    """Raise unless this replica can serve the model. Yield warnings."""
    if is_uncalibrated(load_for_serving(model_id, content, settings).model):
        yield f"Model {model_id} {UNCALIBRATED_WARNING}."


def _install_encryption_key(connection: Connection, settings: Settings) -> Iterator[str]:
    """Register the first key in a new database, and raise unless every key in use is configured. Yield warnings."""
    keys = load_encryption_keys(connection, settings)
    keyring = Keyring(keys)
    if len(keys[0]) < MIN_KEY_LENGTH:
        yield (
            f"The encryption key has fewer than {MIN_KEY_LENGTH} characters and can be guessed. Put a new key and "
            "a comma before it in encryption.key, restart, and run `voxseal rotate-key`."
        )
    if not encryption_keys.has_keys(connection):
        encryption_keys.set_primary_key(connection, keyring)
    encryption_keys.decrypt_hmac_key(connection, keyring)
    if encryption_keys.get_write_keyring(connection, keyring).primary_key_id != keyring.primary_key_id:
        yield "The first encryption key is unused. Once all servers have it, run `voxseal rotate-key`."


def load_encryption_keys(connection: Connection, settings: Settings) -> list[str]:
    if settings.encryption_key:
        return [key.get_secret_value() for key in settings.encryption_key]
    path = settings.data_dir / "encryption.key"
    text = read_key_file(path)
    if text is None:
        if encryption_keys.has_keys(connection):
            raise EncryptionKeyError(
                f"The database is encrypted and its key is missing. Restore {path} or set VOXSEAL_ENCRYPTION_KEY."
            )
        write_key_file(path, text := secrets.token_hex(32))
    keys = [key.strip() for key in text.split(",")]
    # Only the first key is ever adopted for encryption. Release 0.1.0 adopted short keys, whose data must still open.
    if len(keys[0]) < MIN_KEY_LENGTH and not encryption_keys.has_key(connection, Keyring(keys).primary_key_id):
        raise EncryptionKeyError(
            f"{path} must start with a key of at least {MIN_KEY_LENGTH} characters, not {len(keys[0])}. "
            "Restore the file from a backup or, for a new database, delete it to generate a key."
        )
    return keys
