"""CSV, TSV and similar files, in the encodings and dialects that spreadsheets and editors use."""

import csv
import io
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from app.errors import InvalidCorpusError

DELIMITERS = "\t;,| "  # in order of precedence
FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")
SNIFFED_LINE_COUNT = 50


@dataclass(frozen=True, slots=True)
class Row:
    file: Path
    line: int  # 1-based
    cells: list[str]  # stripped, without trailing empty cells

    def make_error(self, message: str) -> InvalidCorpusError:
        return InvalidCorpusError(f"{self.file}, line {self.line}: {message}")


def read_rows(file: Path, is_valid_row: Callable[[list[str]], bool], expected_format: str) -> list[Row]:
    """Read the non-empty rows of `file`.

    The delimiter is the first that splits one of the leading lines into cells that satisfy `is_valid_row`.
    If none does, the error message includes `expected_format`.
    """
    try:
        # Detected from the byte-order mark: Excel's "Unicode Text" and Windows PowerShell write UTF-16.
        lines = file.read_text(json.detect_encoding(file.read_bytes())).split("\n")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InvalidCorpusError(f"{file}, line {line}: this is not UTF-8 text. Save it as UTF-8.") from None
    leading_lines = [text for text in lines if text.strip(DELIMITERS)][:SNIFFED_LINE_COUNT]
    for delimiter, text in product(DELIMITERS, leading_lines):
        if is_valid_row([cell.strip().strip('"') for cell in text.split(delimiter) if cell.strip()]):
            return [row for row in _parse_lines(file, lines, delimiter) if row.cells]
    raise InvalidCorpusError(f"{file} can't be read: {expected_format}")


def write_rows(file: Path, header: Sequence[str], rows: Iterable[Sequence[str | float | None]]) -> None:
    """Write CSV. Text that a spreadsheet would evaluate as a formula is prefixed with an apostrophe."""
    with file.open("w", encoding="utf-8", errors="backslashreplace", newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow(header)
        writer.writerows(map(_escape_formula, row) for row in rows)


def _parse_lines(file: Path, lines: list[str], delimiter: str) -> Iterator[Row]:
    if delimiter == " ":
        lines = [line.replace("\t", " ").strip() for line in lines]
    reader = csv.reader(io.StringIO("\n".join(lines)), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for raw in reader:
            row = Row(file, line, [cell.strip() for cell in raw])
            # An unterminated quoted cell would include all later rows.
            if any("\n" in cell for cell in raw) and "".join(lines[line - 1 : reader.line_num]).count('"') % 2:
                raise row.make_error("a quotation mark is never closed.")
            if any("\0" in cell for cell in raw):
                raise row.make_error("there is a null character. Save the file as plain UTF-8 text.")
            while row.cells and not row.cells[-1]:
                row.cells.pop()
            yield row
            line = reader.line_num + 1
    except csv.Error as error:
        raise Row(file, line, []).make_error(f"{error}. Check its quotation marks.") from None


def _escape_formula(cell: str | float | None) -> str | float | None:
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(FORMULA_PREFIXES) else cell
