"""Data files that are distributed with the package."""

from pathlib import Path

from app.errors import InvalidModelError

# In a wheel the directories are inside the package, so that alembic/ does not overwrite the library of that name.
# In a checkout they are next to it.
_PACKAGE_DIRECTORY = Path(__file__).parent
_ROOT_DIRECTORY = _PACKAGE_DIRECTORY if (_PACKAGE_DIRECTORY / "alembic").is_dir() else _PACKAGE_DIRECTORY.parent

MIGRATIONS_DIRECTORY = _ROOT_DIRECTORY / "alembic"
MODELS_DIRECTORY = _ROOT_DIRECTORY / "models_store"


def read_model(name_or_path: str) -> bytes:
    """Return the content of the bundled model of that name, or else of the file at that path."""
    bundled_paths = {path.stem: path for path in MODELS_DIRECTORY.glob("*.voxseal")}
    try:
        return bundled_paths.get(name_or_path, Path(name_or_path)).read_bytes()
    except OSError as error:
        raise InvalidModelError(
            f"The model {name_or_path!r} can't be read: {error.strerror}. "
            f"Give the path of a model file, or the name of a bundled model: {', '.join(sorted(bundled_paths))}."
        ) from error
