"""API key selection for the command-line client."""

import pytest

from app.client_settings import ClientSettings
from app.errors import InvalidSettingsError
from tests.cli.client_support import (
    ADMIN_KEY,
)


def test_local_admin_key_requires_loopback_url(tmp_path):
    (tmp_path / "admin.key").write_text(ADMIN_KEY)
    for host in ["localhost", "[::1]", "127.0.0.1"]:
        assert ClientSettings(url=f"http://{host}", data_dir=tmp_path).find_key()[0] == ADMIN_KEY
    for host in ["voice.example", "localhost.example", "127.0.0.1.example", "192.0.2.1"]:
        with pytest.raises(InvalidSettingsError, match="Set VOXSEAL_API_KEY"):
            ClientSettings(url=f"https://{host}", data_dir=tmp_path, admin_key=ADMIN_KEY).find_key()
