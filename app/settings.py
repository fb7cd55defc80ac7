"""The service's settings."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, IPvAnyNetwork, SecretStr, field_validator
from pydantic_settings import NoDecode
from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from app.engine import DEFAULT_FALSE_ACCEPT_RATE
from app.environment import EnvironmentSettings

MIN_KEY_LENGTH = 24
KEY_PATTERN = re.compile(rf"[!-~]{{{MIN_KEY_LENGTH},}}")


def _check_key(key: SecretStr) -> SecretStr:
    if not KEY_PATTERN.fullmatch(key.get_secret_value()):
        raise ValueError(
            f"a key needs at least {MIN_KEY_LENGTH} ASCII characters and no spaces; `openssl rand -hex 32` makes one"
        )
    return key


def _parse_database_url(text: SecretStr) -> URL:
    try:
        url = make_url(text.get_secret_value())
    except ArgumentError, ValueError:
        url = URL.create("")
    if url.drivername in ("postgres", "postgresql", "postgresql+psycopg"):
        return url.set(drivername="postgresql+psycopg")
    if url.drivername == "sqlite" and url.database not in (None, "", ":memory:"):
        return url
    raise ValueError("give postgresql://USER:PASSWORD@HOST/DATABASE or sqlite:///PATH")


def _check_prefix(text: str) -> str | None:
    prefix = text.removesuffix("/")
    if not re.fullmatch(r"(/[\w~-][\w.~-]*)*", prefix, re.ASCII):
        raise ValueError("give a path such as /voice, of letters, digits and - . _ ~")
    if prefix in ("/v1", "/docs", "/console"):  # a path would not show whether the gateway has stripped it
        raise ValueError("the service's own paths begin like that; choose another, such as /voice")
    return prefix or None


def _check_origin(text: str) -> str:
    origin = text.lower().removesuffix("/")
    if not re.fullmatch(r"\*|[a-z][a-z0-9+.-]*://([a-z0-9._-]+|\[[0-9a-f:]+\])(:[0-9]+)?", origin):
        raise ValueError("give origins such as https://app.example.com, without a path, or * for all")
    return re.sub(r"^(https://.*):443$|^(http://.*):80$", r"\1\2", origin)  # as browsers send it


SecretKey = Annotated[SecretStr, AfterValidator(_check_key)]
Days = Annotated[int, Field(ge=1, le=36500)]


class Settings(EnvironmentSettings):
    """A test compares docs/settings.md with these descriptions."""

    database_url: SecretStr | None = Field(
        default=None,
        description="`postgresql://USER:PASSWORD@HOST/DATABASE` or `sqlite:///PATH`. "
        "SQLite in the data directory if unset.",
    )
    admin_key: SecretKey | None = Field(
        default=None,
        description="The built-in admin key. Required with PostgreSQL; with SQLite, generated if unset.",
    )
    encryption_key: Annotated[list[SecretKey], NoDecode] = Field(
        default_factory=list,
        description="Encrypts voiceprints, statistics and audio. Required with PostgreSQL; with SQLite, generated "
        "if unset. A comma-separated list, the new key first, while rotating.",
    )
    model: str = Field(
        default="default",
        description="The model that an empty database starts with: a bundled model's name or a file. Later starts only "
        "offer it for activation.",
    )
    networks: Annotated[list[str], NoDecode] = Field(
        default_factory=list,
        description="The files or Hugging Face names, comma-separated, of the networks that models with a second "
        "opinion need. If unset, each is loaded from the source recorded at calibration.",
    )
    false_accept_rate: float = Field(
        default=DEFAULT_FALSE_ACCEPT_RATE,
        gt=0,
        lt=1,
        description="The target false-accept rate for same-sex impostors. It sets the accept threshold.",
    )
    keep_audio: bool = Field(
        default=True,
        description="Keep enrollment audio, compressed and encrypted. Without it, moving to another model means "
        "enrolling everyone again.",
    )
    replay_check: bool = Field(
        default=True,
        description="Return `replayed_audio` for a probe that repeats an enrollment or a recently accepted probe. "
        "Enroll a re-encoded copy only once.",
    )
    max_failures: int = Field(
        default=5,
        ge=0,
        description="The consecutive failures that lock a speaker. 0 turns lockout off, the daily limit too.",
    )
    require_consent: bool = Field(
        default=False,
        description="Refuse an enrollment unless it or the speaker has a `consent_reference`, and its removal.",
    )
    speaker_retention_days: Days | None = Field(
        default=None,
        description="Erase speakers who were not enrolled, changed or accepted for this many days. Never if unset.",
    )
    audit_retention_days: Days | None = Field(
        default=None,
        description="Delete audit entries and events after this many days. Never if unset.",
    )
    path_prefix: Annotated[str, AfterValidator(_check_prefix)] | None = Field(
        default=None,
        description="The path under which a gateway offers the service, such as `/voice`.",
    )
    trusted_proxies: Annotated[list[IPvAnyNetwork], NoDecode] = Field(
        default_factory=list,
        description="The addresses or networks, comma-separated, whose `X-Forwarded-For` and `X-Forwarded-Proto` "
        "are trusted. None if unset.",
    )
    cors_origins: Annotated[list[Annotated[str, AfterValidator(_check_origin)]], NoDecode] = Field(
        default_factory=list,
        description="The origins, comma-separated, whose web pages may call the API, or `*`. None if unset.",
    )
    log_format: Literal["json", "text"] | None = Field(
        default=None,
        description="`json` or `text`. If unset, text on a terminal and JSON elsewhere.",
    )
    metrics_port: int | None = Field(
        default=None,
        ge=1,
        le=65535,
        description="A port that serves only the metrics, without authentication. None if unset.",
    )
    upload_timeout_seconds: float = Field(
        default=60,
        gt=0,
        le=3600,
        description="The time in which the whole body of a request must arrive.",
    )
    queue_requests: int = Field(
        default=64,
        ge=1,
        description="The maximum concurrent requests of one kind in a worker. More get 503.",
    )
    queue_megabytes: int = Field(
        default=128,
        ge=64,
        description="The maximum total size of those requests' bodies, at least 64. More get 503.",
    )
    max_streams: int = Field(
        default=200,
        ge=1,
        description="The maximum concurrent streams in a worker. More get the error `overloaded`.",
    )
    stream_idle_seconds: float = Field(
        default=15,
        gt=0,
        le=120,
        description="A stream that sends nothing for this long is scored on the audio received.",
    )

    @field_validator("encryption_key", "networks", "trusted_proxies", "cors_origins", mode="before")
    @classmethod
    def _split_list(cls, value: object) -> object:
        return [item.strip() for item in value.removeprefix("\ufeff").split(",")] if isinstance(value, str) else value

    @field_validator("database_url")
    @classmethod
    def _check_database_url(cls, text: SecretStr | None) -> SecretStr | None:
        if text is not None:
            _parse_database_url(text)
        return text

    @property
    def database(self) -> URL:
        if self.database_url is None:
            return URL.create("sqlite", database=str(self.data_dir / "voxseal.db"))
        return _parse_database_url(self.database_url)
