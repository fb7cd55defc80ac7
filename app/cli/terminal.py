"""Terminal output. Never interprets markup, and escapes control characters."""

import json
import sys
from collections.abc import Iterable, Sequence

import typer


def escape_unprintable(text: str) -> str:
    return "".join(
        character if character.isprintable() else character.encode("unicode_escape").decode() for character in text
    )


def print_line(line: str, *, err: bool = False) -> None:
    encoding = (sys.stderr if err else sys.stdout).encoding  # a Windows pipe may use a non-Unicode encoding
    typer.echo(escape_unprintable(line).encode(encoding, "backslashreplace").decode(encoding), err=err)


def print_result(result: object, lines: Iterable[str], *, as_json: bool) -> None:
    for line in [json.dumps(result)] if as_json else lines:
        print_line(line)


def format_table(rows: Sequence[Sequence[str]]) -> list[str]:
    from rich.cells import cell_len, set_cell_size

    cells = [[escape_unprintable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(set_cell_size, row, widths, strict=False)).rstrip() for row in cells]
