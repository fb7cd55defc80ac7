"""Generated keys, in files that only their owner can read."""

import os
import tempfile
from pathlib import Path


def read_key_file(path: Path) -> str | None:
    """Return None if the file is missing or empty."""
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace").strip() or None
    except FileNotFoundError:
        return None


def write_key_file(path: Path, key: str) -> None:
    """Whole or not at all, and on disk before any data depends on the key."""
    new_entries = [path, *(parent for parent in path.parents if not parent.exists())]
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as file:  # mode 0600
        file.write(f"{key}\n")
        file.flush()
        os.fsync(file.fileno())
    Path(file.name).replace(path)
    if os.name == "posix":  # Windows cannot open a directory
        for entry in new_entries:
            _sync_directory(entry.parent)


def _sync_directory(directory: Path) -> None:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
