"""Generate a large SQLite audit log from copies of one real entry, at one-second intervals."""

import time
from contextlib import closing
from dataclasses import dataclass, field
from datetime import UTC, datetime

from app.storage import tables
from app.storage.database import Database
from app.storage.repositories import models, verifications
from app.storage.repositories.verifications import Kind, Verification
from benchmarks.speed.databases import BenchmarkDatabase

BUSY_SPEAKER, QUIET_SPEAKER = 0, 1  # a tenth of all entries, and about ten entries


@dataclass(frozen=True)
class AuditLog:
    entry_count: int
    end_timestamp: int = field(default_factory=lambda: int(time.time()))

    def get_timestamp(self, index: int) -> str:
        return datetime.fromtimestamp(self.end_timestamp - self.entry_count + index, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")

    def get_id(self, index: int) -> str:
        return f"{(self.end_timestamp - self.entry_count + index) * 10**9:016x}{0:016x}"

    def write_entries(self, benchmark_database: BenchmarkDatabase, speaker_count: int) -> None:
        timestamp_sql, context = f"({self.end_timestamp - self.entry_count} + n)", benchmark_database.context
        columns = {column.name: column.name for column in tables.verifications.c} | {
            "id": f"printf('%016x%016x', {timestamp_sql} * 1000000000, 0)",
            "created_at": f"datetime({timestamp_sql}, 'unixepoch') || '.000000'",
            "speaker_uid": f"printf('%032x', iif(n % 10 = 0, {BUSY_SPEAKER}, n * 7919 % {speaker_count}))",
            "verdict": "CASE WHEN n % 10000 = 0 THEN 'undecided' WHEN n % 11 = 0 THEN 'reject' ELSE 'accept' END",
        }
        with closing(Database(benchmark_database.settings.database)) as database, database.begin() as connection:
            model_id = models.get_active_model_id(connection)
            decision = context.verify_trial(context.create_trial(0, 0))
            template = Verification(
                Kind.UPLOAD, None, "0" * 32, "login", "call-1", model_id, context.thresholds, decision
            )
            verifications.insert_verification(connection, None, template, None)
            connection.exec_driver_sql(
                f"INSERT INTO verifications ({', '.join(columns)}) "
                "WITH RECURSIVE numbers(n) AS "
                f"(SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {self.entry_count}) "
                f"SELECT {', '.join(columns.values())} FROM numbers, verifications WHERE id = '{template.id}'"
            )
        benchmark_database.flush()
