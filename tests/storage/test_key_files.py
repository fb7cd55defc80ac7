import os

import pytest

from app.errors import EncryptionKeyError
from app.services import startup
from app.services.key_rotation import rotate_encryption_key
from app.settings import Settings
from app.storage import key_files
from tests.services.support import with_initial_model


def test_write_syncs_the_file_and_then_every_new_directory_entry(tmp_path, monkeypatch):
    path, synced = tmp_path / "new" / "data" / "encryption.key", []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append((os.fstat(descriptor).st_ino, path.exists())))
    key_files.write_key_file(path, "key")
    directories = path.parent, path.parent.parent, tmp_path
    assert synced == [(path.stat().st_ino, False), *((each.stat().st_ino, True) for each in directories)]


@pytest.mark.parametrize("content", ["x", ",", "a" * 23, f"x,{'a' * 32}"])
def test_a_short_encryption_key_is_rejected(tmp_path, content):
    (tmp_path / "encryption.key").write_text(content)
    with pytest.raises(EncryptionKeyError, match=r"encryption\.key .* at least 24"):
        startup.initialize_database(with_initial_model(Settings(data_dir=tmp_path)))


def test_data_under_a_short_key_opens_with_a_warning_and_can_be_rotated(tmp_path, monkeypatch):
    settings, path = with_initial_model(Settings(data_dir=tmp_path)), tmp_path / "encryption.key"
    path.write_text("x")
    with monkeypatch.context() as patch:
        patch.setattr(startup, "MIN_KEY_LENGTH", 1)  # as in release 0.1.0
        startup.initialize_database(settings)
    [warning] = startup.initialize_database(settings).warnings
    assert "fewer than 24" in warning

    path.write_text(f"{'a' * 32},x")
    with startup.open_runtime(settings) as runtime:
        assert rotate_encryption_key(runtime).retired_key_count == 1
    assert startup.initialize_database(settings).warnings == ()
    path.write_text(f"x,{'a' * 32}")
    with pytest.raises(EncryptionKeyError, match="at least 24"):
        startup.initialize_database(settings)
