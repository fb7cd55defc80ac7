"""The base class of the service's and the command-line client's settings."""

from pathlib import Path
from typing import Annotated, Self

from platformdirs import user_data_path
from pydantic import AfterValidator, DirectoryPath, Field, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict, SettingsError

from app.errors import InvalidSettingsError


class EnvironmentSettings(BaseSettings):
    """Each field is the variable VOXSEAL_<NAME>."""

    model_config = SettingsConfigDict(env_prefix="VOXSEAL_", frozen=True, hide_input_in_errors=True)

    data_dir: Annotated[Path, AfterValidator(Path.expanduser)] = Field(
        default_factory=lambda: user_data_path("voxseal", appauthor=False),
        description="The directory for the SQLite file and the generated keys. The user's data directory if unset.",
    )
    secrets_dir: DirectoryPath | None = Field(
        default=None,
        description="A directory of files that each hold one setting and are named like its variable.",
    )

    @field_validator("*", mode="before")
    @classmethod
    def _strip_and_reject_empty(cls, value: object) -> object:
        if isinstance(value, str):
            value = value.removeprefix("\ufeff").strip()  # editors and `echo` add a BOM or a newline
        # Usually an unset template variable. The default could select the wrong database, or the admin key.
        if value == "":
            raise ValueError("it is empty; give it a value or unset it")
        return value

    @classmethod
    def load(cls) -> Self:
        try:
            return cls(_secrets_dir=cls().secrets_dir)
        except ValidationError as error:
            causes = (
                f"VOXSEAL_{str(cause['loc'][0]).upper()}: {cause['msg'].removeprefix('Value error, ')}."
                for cause in error.errors()
            )
            raise InvalidSettingsError(" ".join(causes)) from None
        except SettingsError as error:
            raise InvalidSettingsError(
                f"VOXSEAL_SECRETS_DIR: {error}: {error.__cause__}. Save the file as UTF-8 text that this user may read."
            ) from None
