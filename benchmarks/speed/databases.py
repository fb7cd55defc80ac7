"""Temporary databases, populated through the storage layer, which is much faster than enrollment."""

import os
import secrets
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import cycle, islice
from pathlib import Path
from unittest.mock import patch

import numpy as np
import psycopg
from sqlalchemy import make_url

from app.audio.decoding import decode
from app.engine.formats.speaker_data import dump_voiceprint
from app.engine.frontend.fingerprint import compute_fingerprint
from app.engine.frontend.waveform import Waveform
from app.engine.identification import compute_search_vector
from app.services.startup import initialize_database, open_runtime
from app.settings import Settings
from app.storage import tables
from app.storage.columns import utc_now
from app.storage.database import Database
from app.storage.repositories import fingerprints, voiceprints
from app.storage.repositories.speakers import SpeakerRecord
from benchmarks.servers import ADMIN_KEY, ENCRYPTION_KEY, VoxsealServer
from benchmarks.speed.context import BenchmarkContext

INSERT_BATCH_SIZE = 5000


def format_uid(speaker: int) -> str:
    return f"{speaker:032x}"


@dataclass(frozen=True)
class BenchmarkDatabase:
    context: BenchmarkContext
    directory: Path
    url: str

    @property
    def file(self) -> Path:
        return self.directory / "voxseal.db"

    @property
    def settings(self) -> Settings:
        keys = {"admin_key": ADMIN_KEY, "encryption_key": ENCRYPTION_KEY}
        return Settings(data_dir=self.directory, database_url=self.url, **keys)

    def create_server(self, workers: int = 1) -> VoxsealServer:
        return VoxsealServer(self.directory, self.directory / "log", None, workers, database_url=self.url)

    def add_speakers(self, speakers: Sequence[int], *, probe_fingerprint_count: int = 0) -> None:
        """Insert speakers, each with a voiceprint, an enrollment fingerprint and optional probe fingerprints."""
        voices, rng = self.context.voices, np.random.default_rng(0)
        templates = [voice.voiceprint for voice in voices]
        search_vectors = [compute_search_vector(self.context.model, voice.voiceprint) for voice in voices]
        # Time-reversed audio costs as much to compare, and matches no probe.
        probe_fingerprints = [
            compute_fingerprint(Waveform(decode(wav)[::-1].copy()))
            for voice in voices[:probe_fingerprint_count]
            for wav in voice.probe_wavs
        ]
        voice_fingerprints = [
            [
                compute_fingerprint(Waveform(voice.enrollment_samples)),
                *islice(cycle(probe_fingerprints), probe_fingerprint_count),
            ]
            for voice in voices
        ]
        model_id, defaults = initialize_database(self.settings).model_id, {"failures": [], "metadata": {}}
        cache_serialization = patch.object(voiceprints, "dump_voiceprint", cache(dump_voiceprint))
        with open_runtime(self.settings) as runtime, cache_serialization:
            _disable_journal(runtime.database)
            for offset in range(0, len(speakers), INSERT_BATCH_SIZE):
                with runtime.database.begin() as connection:
                    batch = speakers[offset : offset + INSERT_BATCH_SIZE]
                    timestamps = {"created_at": utc_now(), "updated_at": utc_now()}
                    rows = [
                        {"uid": format_uid(speaker), "id": str(speaker), **timestamps, **defaults} for speaker in batch
                    ]
                    connection.execute(tables.speakers.insert(), rows)
                    for speaker in batch:
                        owner, voice = SpeakerRecord(format_uid(speaker), str(speaker)), speaker % len(voices)
                        search_vector = rng.permutation(search_vectors[voice])  # distinct for each speaker
                        voiceprints.insert_voiceprint(
                            connection, runtime.keyring, owner, model_id, templates[voice], search_vector
                        )
                        for fingerprint in voice_fingerprints[voice]:
                            fingerprints.insert_fingerprint(connection, runtime.keyring, owner, fingerprint)
        self.flush()

    def flush(self, *, evict: bool = False) -> None:
        """Sync pending writes, which would affect measurements. `evict` also drops the file from the page cache."""
        if self.file.exists():
            with self.file.open("rb") as file:
                os.fsync(file.fileno())
                if evict:
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _disable_journal(database: Database) -> None:
    """Halves the write volume. The next connection enables the journal again."""
    if database.is_sqlite:
        with database.connect() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode=OFF")
            connection.exec_driver_sql("PRAGMA synchronous=OFF")


@contextmanager
def create_database(context: BenchmarkContext, postgres_url: str | None = None) -> Iterator[BenchmarkDatabase]:
    with tempfile.TemporaryDirectory(dir=context.directory) as directory:
        if postgres_url is None:
            yield BenchmarkDatabase(context, Path(directory), f"sqlite:///{directory}/voxseal.db")
            return
        name = f"voxseal_speed_{secrets.token_hex(4)}"
        with psycopg.connect(postgres_url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
            try:
                yield BenchmarkDatabase(
                    context, Path(directory), make_url(postgres_url).set(database=name).render_as_string(False)
                )
            finally:
                connection.execute(f"DROP DATABASE {name} WITH (FORCE)")
