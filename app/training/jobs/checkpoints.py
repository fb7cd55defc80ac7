"""The checkpoint directory, from which an interrupted job resumes when the same command is run again."""

import glob
import hashlib
import logging
import os
import shutil
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

from app.errors import InvalidCorpusError

HASH_LENGTH = 12  # hex digits

logger = logging.getLogger(__name__)


@contextmanager
def open_checkpoint_directory(output_path: Path, job_key: str, input_files: Iterable[Path]) -> Iterator[Path]:
    """Yield `<output_path>.<hash>.work`, which is removed on success and kept after an interruption.

    The hash covers the package version, `job_key` and each input file's path, size and modification time.
    Directories of `output_path` with another hash are stale, and are removed.
    """
    digest = hashlib.sha256(f"{version('voxseal')} {job_key}".encode(errors="replace"))
    for file in input_files:
        status = file.stat()
        digest.update(repr((str(file.absolute()), status.st_size, status.st_mtime_ns)).encode())
    directory = output_path.with_name(f"{output_path.name}.{digest.hexdigest()[:HASH_LENGTH]}.work")
    pattern = f"{glob.escape(output_path.name)}.{'[0-9a-f]' * HASH_LENGTH}.work"
    for stale in set(output_path.parent.glob(pattern)) - {directory}:
        logger.warning("Discarding the checkpoints in %s: the options or the input files have changed.", stale)
        shutil.rmtree(stale)
    directory.mkdir(mode=0o700, exist_ok=True)  # it contains unencrypted speech
    try:
        yield directory
    except InvalidCorpusError:  # a retry would fail in the same way
        shutil.rmtree(directory)
        raise
    shutil.rmtree(directory)


def write_atomically(path: Path, data: bytes) -> None:
    """Replace `path` with `data`, so that a crash never leaves a partial file under that name."""
    temporary_path = path.with_name(f".{path.name}.{os.getpid()}-{threading.get_ident()}")
    try:
        with temporary_path.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
