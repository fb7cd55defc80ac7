"""Trials read from a list, in VoxCeleb's format (`1 a.wav b.wav`) or Kaldi's (`enroll test target`)."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from app.datasets.corpus import MAX_SESSION_SECONDS, decode_clips
from app.datasets.delimited_text import Row, read_rows
from app.datasets.speaker_labels import Labels, read_labels
from app.engine.model import normalize_name
from app.errors import InvalidCorpusError
from app.evaluation.clip_index import ClipIndex
from app.evaluation.trials import Excerpt, TrialSet

TEXT_LABELS = {"target": True, "true": True, "nontarget": False, "non-target": False, "false": False}
NUMERIC_LABELS = {1.0: True, 0.0: False}
FORMAT_HINT = "Write each trial as `1 a.wav b.wav` (0 for non-target) or as `enroll test target` (or nontarget)."
COLUMN_PREFIXES = (("enrol", "model"), ("test", "probe"))  # of the enrollment column's name, and the probe column's


def read_trial_list(file: Path, corpus: Path) -> TrialSet:
    """The first clip of a row is the enrollment and the second the probe, unless a header says otherwise."""
    index = ClipIndex(corpus)
    header, rows = _split_header(read_rows(file, _is_trial, f"it contains no trials. {FORMAT_HINT}"), index)
    label_column, *clip_columns = _find_columns(header, rows)
    max_cell_count = max(len(header), label_column + 1, max(clip_columns) + 1)
    resolved: dict[str, Path] = {}
    indices_by_side: tuple[dict[Path, int], ...] = ({}, {})  # of the enrollments, and of the probes
    labels: dict[tuple[int, ...], bool] = {}
    pairs = []
    for row in rows:
        names = [_get_cell(row, column) for column in clip_columns]
        if len(row.cells) > max_cell_count or not all(names):
            raise row.make_error(f"this is not a label and two clips. {FORMAT_HINT} Quote names with spaces.")
        if (is_target := _parse_label(_get_cell(row, label_column))) is None:
            raise row.make_error(f"{_get_cell(row, label_column)!r} is not a trial label. {FORMAT_HINT}")
        clips = [resolved.get(name) or resolved.setdefault(name, _resolve_clip(row, name, index)) for name in names]
        pairs.append(tuple(side.setdefault(clip, len(side)) for side, clip in zip(indices_by_side, clips, strict=True)))
        if labels.setdefault(pairs[-1], is_target) != is_target:
            raise row.make_error("an earlier line gives the same trial the opposite label. Keep one of them.")
    if len(set(labels.values())) < 2:
        raise InvalidCorpusError(f"{file} has only one class of trial. Error rates need target and non-target trials.")
    if not any(clip.is_file() for clip in indices_by_side[0]):
        raise rows[0].make_error(
            f"{corpus} has no clip {rows[0].cells[clip_columns[0]]!r}, nor any other enrollment of the list. Give the "
            "directory that the list's paths are relative to. Both sides of a trial must name a clip, not a speaker."
        )
    try:
        speaker_labels, warnings = read_labels(corpus), []
    except InvalidCorpusError as error:  # the list defines the trials, so the labels are optional
        speaker_labels, warnings = {}, [f"There are no results by sex: {error}"]
    enrollments, probes = ([_make_excerpt(clip, corpus, speaker_labels) for clip in side] for side in indices_by_side)
    targets = np.array([labels[pair] for pair in pairs])
    description = f"Read from {file.name}. Each clip is used in full, up to {MAX_SESSION_SECONDS} s."
    return TrialSet(enrollments, probes, np.array(pairs), targets, True, description, warnings)


def _parse_label(cell: str) -> bool | None:
    """Return whether `cell` marks a target trial, or None if it is not a label."""
    try:
        return NUMERIC_LABELS.get(float(cell.replace(",", ".")))  # a spreadsheet may write 1 as 1,00
    except ValueError:
        return TEXT_LABELS.get(cell.casefold())


def _is_trial(cells: list[str]) -> bool:
    return len(cells) >= 3 and any(_parse_label(cell) is not None for cell in cells)


def _split_header(rows: list[Row], index: ClipIndex) -> tuple[list[str], list[Row]]:
    """Return the header's cells and the trial rows. A row that names an existing clip is never a title or header."""
    with_clips = (i for i, row in enumerate(rows) if any(index.find_clips(cell) for cell in row.cells if cell))
    first = next(with_clips, len(rows))
    # Preceding trials whose clips are all missing are still trials.
    while first and _is_trial(rows[first - 1].cells) and not _is_header(rows[first - 1], rows[first:]):
        first -= 1
    header = rows[first - 1].cells if first else []
    # A comment starts with "# ", since #N/A is a spreadsheet's error value.
    trial_rows = [row for row in rows[first:] if row.cells != header and row.cells[0].split()[:1] != ["#"]]
    return header, trial_rows or rows


def _is_header(row: Row, later_rows: list[Row]) -> bool:
    """`row` contains a label. `target` is a column name if the later rows use another label format."""
    if _find_named_clip_columns(row.cells):
        return True
    columns = [column for column, cell in enumerate(row.cells) if cell.casefold() == "target"]
    labels = {_get_cell(later_row, column).casefold() for later_row in later_rows for column in columns}
    return bool(labels) and not any(label.endswith("target") for label in labels)


def _find_columns(header: list[str], rows: Sequence[Row]) -> tuple[int, ...]:
    """Return the column indices of the label, the enrollment and the probe."""
    nonempty = [column for column, cell in enumerate(rows[0].cells) if cell]
    clip_columns = _find_named_clip_columns(header)
    if len(nonempty) < 3 or (len(nonempty) > 3 and not clip_columns):
        raise rows[0].make_error(
            f"there are {len(nonempty)} cells, not a label and two clips. {FORMAT_HINT} Quote names with spaces. "
            "With more columns, name two of them enroll and test in a header."
        )
    candidates = (column for column in nonempty if column not in clip_columns)
    label_counts = {i: sum(_parse_label(_get_cell(row, i)) is not None for row in rows) for i in candidates}
    label_column, *ties = (column for column, count in label_counts.items() if count == max(label_counts.values()))
    if ties and label_counts[label_column]:
        raise rows[0].make_error(
            f"column {label_column + 1} and column {ties[0] + 1} could both be the label. Keep one."
        )
    if not clip_columns:
        clip_columns = [column for column in nonempty if column != label_column]
        # A header that names only one side still decides the order.
        if any(column in named for column, named in zip(clip_columns[::-1], _match_prefixes(header), strict=True)):
            clip_columns.reverse()
    return label_column, *clip_columns


def _match_prefixes(header: list[str]) -> list[list[int]]:
    """Return the indices of the enrollment columns, and of the probe columns."""
    return [[i for i, name in enumerate(header) if name.casefold().startswith(prefix)] for prefix in COLUMN_PREFIXES]


def _find_named_clip_columns(header: list[str]) -> list[int]:
    """Return the enrollment and probe column indices, or an empty list unless `header` names both."""
    matches = _match_prefixes(header)
    return [columns[0] for columns in matches] if all(matches) else []


def _get_cell(row: Row, column: int) -> str:
    return row.cells[column] if column < len(row.cells) else ""


def _resolve_clip(row: Row, name: str, index: ClipIndex) -> Path:
    """A missing clip resolves to a nonexistent path, and is later logged and skipped as unreadable."""
    first, *others = sorted(index.find_clips(name)) or [index.corpus / name]
    if others:
        raise row.make_error(f"{name!r} could be {first} or {others[0]}. Give its full path from the corpus.")
    return first


def _make_excerpt(clip: Path, corpus: Path, speaker_labels: Labels) -> Excerpt:
    is_in_corpus = clip.is_relative_to(corpus)
    path = clip.relative_to(corpus) if is_in_corpus else clip
    speaker = path.parts[0] if is_in_corpus and len(path.parts) > 1 else ""
    sex = speaker_labels.get(normalize_name(speaker), {}).get("sex", "")
    return Excerpt(path.as_posix(), speaker, sex, partial(decode_clips, [clip]))
