import pytest

from app.errors import InvalidSettingsError
from app.settings import Settings

KEY, OTHER_KEY = "0123456789abcdef" * 2, "fedcba9876543210" * 2


def test_unknown_variables_are_ignored(monkeypatch):
    monkeypatch.setenv("VOXSEAL_API_KEY", "for the command line")
    assert Settings.load() == Settings()


@pytest.mark.parametrize("scheme", ["postgres", "postgresql", "postgresql+psycopg"])
def test_plain_postgresql_urls_work(scheme):
    url = Settings(database_url=f"{scheme}://user:p%40ss@db/voices?sslmode=require").database
    assert (url.drivername, url.password, url.query) == ("postgresql+psycopg", "p@ss", {"sslmode": "require"})


def test_origins_are_written_as_browsers_send_them():
    origins = Settings(cors_origins="https://App.example.com:443/, http://localhost:3000").cors_origins
    assert origins == ["https://app.example.com", "http://localhost:3000"]


def test_secrets_come_from_files_unless_a_variable_is_set(monkeypatch, tmp_path):
    (tmp_path / "voxseal_admin_key").write_text("overridden")
    (tmp_path / "VOXSEAL_ENCRYPTION_KEY").write_text(f"{KEY}, {OTHER_KEY}\n")
    monkeypatch.setenv("VOXSEAL_SECRETS_DIR", str(tmp_path))
    monkeypatch.setenv("VOXSEAL_ADMIN_KEY", KEY)
    settings = Settings.load()
    assert settings.admin_key.get_secret_value() == KEY
    assert [key.get_secret_value() for key in settings.encryption_key] == [KEY, OTHER_KEY]
    assert KEY not in repr(settings)


@pytest.mark.parametrize("form", ["{}\n", "{}\r\n", "\ufeff{}\r\n", " {} "])
@pytest.mark.parametrize("source", ["variable", "file"])
def test_a_bom_and_whitespace_are_stripped(monkeypatch, tmp_path, form, source):
    values = {"admin_key": KEY, "encryption_key": f"{KEY},{OTHER_KEY}", "data_dir": "a b", "keep_audio": "false"}
    expected = Settings(**values, secrets_dir=tmp_path)
    monkeypatch.setenv("VOXSEAL_SECRETS_DIR", str(tmp_path))
    for name, value in values.items():
        if source == "file":
            (tmp_path / f"voxseal_{name}").write_bytes(form.format(value).encode())
        else:
            monkeypatch.setenv(f"VOXSEAL_{name.upper()}", form.format(value))
    assert Settings.load() == expected


def test_a_secrets_file_that_is_not_utf_8_is_named(monkeypatch, tmp_path):
    (tmp_path / "voxseal_admin_key").write_text(KEY, encoding="utf-16")
    monkeypatch.setenv("VOXSEAL_SECRETS_DIR", str(tmp_path))
    with pytest.raises(InvalidSettingsError, match=r"admin_key.*UTF-8"):
        Settings.load()


@pytest.mark.parametrize(
    ("name", "value", "remedy"),
    [
        ("ADMIN_KEY", "private", "24"),
        ("ADMIN_KEY", "private " * 5, "no spaces"),
        ("ENCRYPTION_KEY", f"{KEY},private", "24"),
        ("DATABASE_URL", "mysql://user:private@db/voices", "postgresql://"),
        ("DATABASE_URL", "postgresql://user:private@db:port/voices", "postgresql://"),
        ("DATABASE_URL", "private", "postgresql://"),
        ("DATABASE_URL", "sqlite://", "sqlite:///PATH"),
        ("DATABASE_URL", "", "unset"),
        ("DATA_DIR", "", "unset"),
        ("DATA_DIR", "\r", "unset"),
        ("FALSE_ACCEPT_RATE", "2", "less than 1"),
        ("FALSE_ACCEPT_RATE", "nan", "than"),
        ("PATH_PREFIX", "private", "/voice"),
        ("PATH_PREFIX", '/private"><script>', "/voice"),
        ("PATH_PREFIX", "/v1", "another"),
        ("TRUSTED_PROXIES", "10.0.0.1,private", "network"),
        ("CORS_ORIGINS", "https://private.example.com/login", "without a path"),
        ("QUEUE_MEGABYTES", "10", "64"),
        ("SECRETS_DIR", "missing", "directory"),
    ],
)
def test_a_bad_setting_is_named_and_its_value_is_not(monkeypatch, name, value, remedy):
    monkeypatch.setenv(f"VOXSEAL_{name}", value)
    with pytest.raises(InvalidSettingsError, match=f"VOXSEAL_{name}: .*{remedy}") as caught:
        Settings.load()
    assert "private" not in str(caught.value)
