"""Settings of the commands that call a service. Separate from `app.settings`, which is slow to import."""

import re
from ipaddress import ip_address
from typing import Annotated

from pydantic import AfterValidator, HttpUrl, SecretStr

from app.environment import EnvironmentSettings
from app.errors import InvalidSettingsError
from app.storage import key_files


def _check_url(url: HttpUrl) -> HttpUrl:
    if url.username or url.password or url.query is not None or url.fragment is not None:
        raise ValueError("give only a scheme, a host, a port and a path, as in https://example.com/voice")
    return url


class ClientSettings(EnvironmentSettings):
    url: Annotated[HttpUrl, AfterValidator(_check_url)] = HttpUrl("http://127.0.0.1:8000")
    api_key: SecretStr | None = None
    admin_key: SecretStr | None = None  # of a service on this machine

    @property
    def is_loopback(self) -> bool:
        try:
            return ip_address((self.url.host or "").strip("[]")).is_loopback
        except ValueError:
            return self.url.host == "localhost"

    def find_key(self) -> tuple[str, str]:
        """Return the API key and its source. The local admin key is used only for a loopback URL."""
        file = self.data_dir / "admin.key"
        if self.api_key:
            key, origin = self.api_key.get_secret_value(), "VOXSEAL_API_KEY"
        elif not self.is_loopback:
            raise InvalidSettingsError(
                f"Set VOXSEAL_API_KEY to a key of {self.url}. The local admin key is sent only to loopback addresses."
            )
        elif self.admin_key:
            key, origin = self.admin_key.get_secret_value(), "VOXSEAL_ADMIN_KEY"
        elif stored := key_files.read_key_file(file):
            key, origin = stored, str(file)
        else:
            raise InvalidSettingsError(f"There is no key in {file}. Set VOXSEAL_API_KEY, or run `voxseal serve` first.")
        if not re.fullmatch(r"[!-~]+", key):
            raise InvalidSettingsError(f"{origin} must hold only the key, which is ASCII and has no spaces.")
        return key, origin
