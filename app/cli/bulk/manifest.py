"""Read the entries of a CSV manifest or a corpus directory."""

import re
from collections.abc import Sequence
from difflib import get_close_matches
from functools import partial
from itertools import dropwhile, zip_longest
from pathlib import Path

from app.cli.bulk.consent import find_refusals, is_flag_column
from app.cli.bulk.entries import Entry, Failure
from app.cli.bulk.parsing import detect_decimal_separators, parse_channel, parse_seconds
from app.cli.terminal import print_line
from app.datasets.delimited_text import Row, read_rows
from app.errors import InvalidCorpusError

COLUMNS = ("id", "file", "channel", "start", "end", "consent")
COLUMN_ALIASES = {
    **dict.fromkeys(["speaker", "speakerid"], "id"),
    **dict.fromkeys(["path", "filename", "filepath", "audio", "audiofile"], "file"),
    **{f"{name}{unit}": name for name in ("start", "end") for unit in ("s", "sec", "seconds", "time")},
    "consentreference": "consent",
}
# A number truncated to scientific notation, or a formula error value.
SPREADSHEET_CORRUPTION = re.compile(r"\d([.,]\d+)?E\+\d+|#(N/A|[A-Z/0]+[!?]|#+)")
NO_ENTRIES_MESSAGE = (
    "no header has the columns id and file, and no row has an ID followed by an existing file. "
    "Paths are relative to the manifest's directory."
)
UNKNOWN_HEADER_MESSAGE = (
    "this looks like a header without the columns id and file. "
    f"Use these column names: {', '.join(COLUMNS)}. If it is a recording, correct its path."
)


def read_entries(source: Path) -> tuple[list[Entry], list[Failure]]:
    """Return the valid entries, and a failure for each invalid row. An ambiguous header raises InvalidCorpusError."""
    if not source.exists():
        raise InvalidCorpusError(f"The directory or manifest {source} does not exist.")
    return (_read_corpus(source), []) if source.is_dir() else _read_manifest(source)


def _read_corpus(directory: Path) -> list[Entry]:
    from app.datasets.corpus import find_sessions  # slow to import

    return [Entry(session.speaker, clip) for session in find_sessions([directory]) for clip in session.clips]


def _read_manifest(file: Path) -> tuple[list[Entry], list[Failure]]:
    names, rows = _split_header(read_rows(file, partial(_is_header_or_entry, file), NO_ENTRIES_MESSAGE))
    if not rows:
        raise InvalidCorpusError(f"{file} lists no recordings.")
    records = [dict(zip_longest(names, row.cells[: len(names)], fillvalue="")) for row in rows]
    separators = detect_decimal_separators(record.get(name, "") for record in records for name in ("start", "end"))
    entries, failures, refusals = [], [], _find_refusing_speakers(names, rows)
    for row, record in zip(rows, records, strict=True):
        if record["file"] and _is_embedded_header(file, record):
            raise row.make_error(UNKNOWN_HEADER_MESSAGE)
        if detail := refusals.get(record["id"]):
            failures.append(Failure(record["id"], "no_consent", detail, record["file"], row.line))
            continue
        try:
            if len(row.cells) > len(names):
                raise ValueError(f"There are {len(row.cells)} cells for {len(names)} columns. Quote cells with commas.")
            entries.append(_parse_entry(row, record, separators))
        except ValueError as error:
            failures.append(Failure(record["id"], "invalid_row", str(error), record["file"], row.line))
    return entries, failures


def _find_refusing_speakers(names: Sequence[str], rows: Sequence[Row]) -> dict[str, str]:
    """Return a message by speaker ID. A refusal in one row applies to all rows of its speaker."""
    padded_rows = [[*row.cells, *[""] * len(names)] for row in rows]
    return {
        speaker_id: f"Not enrolled: in line {rows[index].line}, {description}. Correct that, or remove the speaker."
        for index, description in find_refusals(names, padded_rows)
        if (speaker_id := padded_rows[index][names.index("id")])
    }


def _normalize_column_name(cell: str) -> str:
    name = re.sub(r"[\W_]", "", cell.casefold())
    return COLUMN_ALIASES.get(name, name)


def _is_header(cells: Sequence[str]) -> bool:
    return {"id", "file"} <= set(map(_normalize_column_name, cells))


def _is_header_or_entry(file: Path, cells: list[str]) -> bool:
    return _is_header(cells) or (len(cells) > 1 and _is_file(file, cells[1]))


def _is_file(file: Path, cell: str) -> bool:
    try:
        return _resolve_path(file, cell).is_file()
    except OSError:  # such as ENAMETOOLONG
        return False


def _resolve_path(file: Path, cell: str) -> Path:
    return file.parent / cell.replace("\\", "/")


def _split_header(rows: list[Row]) -> tuple[Sequence[str], list[Row]]:
    """Return the column names and the data rows. Skips title lines, "# " comments and repeated headers."""
    header = next((row for row in rows if _is_header(row.cells)), None)
    comments = [row for row in rows if _is_comment(row)]
    rows = [row for row in rows if not _is_comment(row)]
    if header is None:
        rows = list(dropwhile(lambda row: len(row.cells) == 1, rows))
        _reject_unknown_header(rows, comments)
        return COLUMNS, rows
    names = _parse_column_names(header)
    for row in rows:
        if row.line < header.line and any(_is_file(row.file, cell) for cell in row.cells[1:]):
            raise row.make_error(f"this recording comes before the header in line {header.line}. Move the header up.")
        if _is_header(row.cells) and list(map(_normalize_column_name, row.cells)) != names:
            raise row.make_error(f"this header differs from that in line {header.line}. Split the manifest.")
    return names, [row for row in rows if row.line > header.line and not _is_header(row.cells)]


def _is_comment(row: Row) -> bool:
    return row.cells[0].startswith("# ") and not _is_header(row.cells)


def _reject_unknown_header(rows: list[Row], comments: list[Row]) -> None:
    """The default column order could misread a start time as a channel index, and select the other party of a call."""
    for row in comments:
        if len(row.cells) > 2 and not set(map(_normalize_column_name, row.cells)).isdisjoint(COLUMNS):
            raise row.make_error(UNKNOWN_HEADER_MESSAGE)
    if not rows or _is_file(rows[0].file, rows[0].cells[1]):
        return
    # A missing file differs from a column name in that an existing recording has the same extension.
    files = (row.cells[1] for row in rows if len(row.cells) > 1 and _is_file(row.file, row.cells[1]))
    suffix = Path(rows[0].cells[1]).suffix.casefold()
    if not suffix or not any(Path(file).suffix.casefold() == suffix for file in files):
        raise rows[0].make_error(f"there is no file {rows[0].cells[1]!r}, so {UNKNOWN_HEADER_MESSAGE}")


def _is_embedded_header(file: Path, record: dict[str, str]) -> bool:
    """Detect the header of a concatenated manifest: words in numeric columns, and no file name."""
    has_words = any(record.get(name, "")[:1].isalpha() for name in ("channel", "start", "end"))
    return has_words and not Path(record["file"]).suffix and not _is_file(file, record["file"])


def _parse_column_names(header: Row) -> list[str]:
    names = list(map(_normalize_column_name, header.cells))
    missing = [name for name in COLUMNS if name not in names]
    for name, cell in zip(names, header.cells, strict=True):
        if name in COLUMNS:
            if names.count(name) > 1:
                raise header.make_error(f"two columns map to {name}. Rename one of them.")
        elif is_flag_column(name):
            continue
        # Ignoring a misspelled channel or start column could enroll the other party of a call.
        elif candidates := [column for column in missing if name.startswith(column)] or get_close_matches(
            name, missing, 1, 0.8
        ):
            raise header.make_error(
                f"is {cell!r} the column {candidates[0]!r}? Use that name, or a dissimilar one. Times are in seconds."
            )
        elif name:
            print_line(f"Warning: the column {cell!r} is ignored. Supported columns: {', '.join(COLUMNS)}.", err=True)
    return names


def _parse_entry(row: Row, record: dict[str, str], separators: set[str]) -> Entry:
    speaker_id, file, channel, start, end, consent = (record.get(name, "") for name in COLUMNS)
    if not speaker_id or not file:
        raise ValueError("The id or the file is missing. Both are required in every row.")
    for cell in (speaker_id, consent):
        if SPREADSHEET_CORRUPTION.fullmatch(cell):
            raise ValueError(
                f"A spreadsheet has corrupted {cell!r}. Format the column as text, and re-enter the value."
            )
    start_seconds = parse_seconds(start, separators) if start else 0.0
    end_seconds = parse_seconds(end, separators) if end else None
    if end_seconds is not None and end_seconds <= start_seconds:
        raise ValueError(f"The end, {end}, is not after the start. Both are offsets from the beginning of the file.")
    channel_index = parse_channel(channel) if channel else None
    return Entry(
        speaker_id, _resolve_path(row.file, file), row.line, channel_index, start_seconds, end_seconds, consent or None
    )
