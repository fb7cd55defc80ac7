"""The results of a bulk enrollment run."""

from collections.abc import Iterator
from dataclasses import asdict, astuple, dataclass, field, fields
from pathlib import Path

from app.cli.bulk.entries import Entry, Failure
from app.datasets.delimited_text import write_rows


@dataclass
class Report:
    """Shared by the worker threads, which only append to its lists."""

    failures: list[Failure]
    is_dry_run: bool = False  # if so, `sent` and `enrolled_ids` hold what passed validation
    sent: list[Entry] = field(default_factory=list)
    skipped: list[Entry] = field(default_factory=list)
    enrolled_ids: list[str] = field(default_factory=list)
    fatal_error: Exception | None = None

    def abort(self, error: Exception) -> None:
        self.fatal_error = self.fatal_error or error

    def format_lines(self) -> Iterator[str]:
        for failure in self._sort_failures():
            location = filter(None, [failure.line and f"line {failure.line}", failure.speaker_id, failure.file])
            yield f"Failed: {', '.join(map(str, location))}: {failure.detail} ({failure.code})"
        if self.is_dry_run:
            yield (
                f"Dry run: nothing was stored. Valid speakers: {len(self.enrolled_ids)}. "
                f"Valid recordings: {len(self.sent)}. Failures: {len(self.failures)}."
            )
        elif self.sent or self.skipped or not self.fatal_error:
            yield (
                f"Speakers enrolled: {len(self.enrolled_ids)}. Recordings sent: {len(self.sent)}. "
                f"Done before: {len(self.skipped)}. Failures: {len(self.failures)}."
            )

    def to_json(self) -> dict[str, object]:
        counts = {
            "speakers_enrolled": len(self.enrolled_ids),
            "recordings_sent": len(self.sent),
            "recordings_done_before": len(self.skipped),
        }
        if self.is_dry_run:
            valid_counts = {"speakers_valid": len(self.enrolled_ids), "recordings_valid": len(self.sent)}
            counts = dict.fromkeys(counts, 0) | valid_counts
        return {
            **counts,
            "failures": [asdict(failure) for failure in self._sort_failures()],
            "stopped": self.fatal_error and str(self.fatal_error),
        }

    def write_failures(self, file: Path) -> None:
        write_rows(file, [column.name for column in fields(Failure)], map(astuple, self._sort_failures()))

    def _sort_failures(self) -> list[Failure]:
        return sorted(self.failures, key=lambda failure: (failure.file is None, failure.line or 0, failure.speaker_id))
