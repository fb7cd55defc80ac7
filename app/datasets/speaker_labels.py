"""Per-speaker labels, such as sex, from a corpus's speakers.tsv or from LibriSpeech's SPEAKERS.TXT."""

from itertools import dropwhile, zip_longest
from pathlib import Path

from app.datasets.delimited_text import Row, read_rows
from app.engine.gmm.ubm import SEX_LABELS
from app.engine.model import normalize_name

FILE_NAME, LIBRISPEECH_FILE_NAME = "speakers.tsv", "SPEAKERS.TXT"
COLUMN_SYNONYMS = {"speaker id": "speaker", "speaker_id": "speaker", "gender": "sex"}

type Labels = dict[str, dict[str, str]]  # speaker -> column name -> value, all case-folded


def read_labels(corpus: Path) -> Labels:
    """Read speakers.tsv or, without one, the SPEAKERS.TXT beside a LibriSpeech subset. Empty if there is neither."""
    table_path, librispeech_path = list_label_paths(corpus)
    if table_path.exists():
        return _read_table(table_path)
    subset = normalize_name(corpus.resolve().name)
    return {name: row for name, row in _read_librispeech_table(librispeech_path).items() if row["subset"] == subset}


def list_label_paths(corpus: Path) -> tuple[Path, Path]:
    """Return the paths that `read_labels` tries, in order of precedence. They need not exist."""
    return corpus / FILE_NAME, corpus.resolve().parent / LIBRISPEECH_FILE_NAME


def list_librispeech_subsets(directory: Path) -> list[Path]:
    """Return the unpacked subsets, such as test-clean, if `directory` is LibriSpeech's root. Otherwise none."""
    subsets = {row["subset"] for row in _read_librispeech_table(directory / LIBRISPEECH_FILE_NAME).values()}
    return [child for child in sorted(directory.glob("*/")) if child.name in subsets]


def _read_librispeech_table(path: Path) -> Labels:
    """Parse lines of `ID | SEX | SUBSET | MINUTES | NAME`. A name may contain `|`; `;` starts a comment line."""
    lines = path.read_text("utf-8", "replace").splitlines() if path.is_file() else []
    rows = ([normalize_name(cell.strip()) for cell in line.split("|", 4)] for line in lines if not line.startswith(";"))
    return {
        cells[0]: {"speaker": cells[0], "sex": SEX_LABELS.get(cells[1], ""), "subset": cells[2]}
        for cells in rows
        if len(cells) == 5
    }


def _read_table(path: Path) -> Labels:
    rows = read_rows(path, _is_header, "its first line must name the columns, such as speaker and sex.")
    header, *rows = list(dropwhile(lambda row: not _is_header(row.cells), rows)) or rows
    columns = _parse_header(header)
    labels: Labels = {}
    for row in rows:
        if row.cells != header.cells:  # concatenated tables repeat the header
            values = _parse_row(row, columns)
            if labels.setdefault(values["speaker"], values) != values:
                raise row.make_error(f"{values['speaker']!r} has an earlier row with other values. Keep one of them.")
    return labels


def _is_header(cells: list[str]) -> bool:
    return any(COLUMN_SYNONYMS.get(name, name) == "speaker" for name in map(str.casefold, cells))


def _parse_header(header: Row) -> list[str]:
    names = [cell.casefold() for cell in header.cells]
    names = [name if COLUMN_SYNONYMS.get(name) in names else COLUMN_SYNONYMS.get(name, name) for name in names]
    if duplicates := [name for name in names if name and names.count(name) > 1]:
        raise header.make_error(f"two columns are named {duplicates[0]!r}. Rename one of them.")
    return names


def _parse_row(row: Row, columns: list[str]) -> dict[str, str]:
    if len(row.cells) > len(columns):
        raise row.make_error(f"there are {len(row.cells)} cells, but only {len(columns)} columns have a name.")
    values = dict(zip_longest(columns, map(normalize_name, row.cells), fillvalue=""))
    if not (speaker := values.get("speaker")):
        raise row.make_error("the speaker's cell is empty. Give the name of their directory.")
    if (sex := values.get("sex", "")) not in SEX_LABELS:
        raise row.make_error(f"the sex of {speaker!r} is {sex!r}. Use f, m or an empty cell.")
    # A no-break or repeated space would split one label into two. The speaker must match a directory name exactly.
    return {name: " ".join(value.split()) for name, value in values.items()} | {
        "speaker": speaker,
        "sex": SEX_LABELS[sex],
    }
