"""The consent and opt-out columns of a manifest. A value that is not a clear permission prevents enrollment."""

import re
from collections.abc import Iterator, Sequence
from difflib import get_close_matches

# Column names are matched in lowercase without punctuation, and values in lowercase with spaces for punctuation.
REFUSAL_COLUMN = re.compile(
    r"opt(ed|s)?out|^do(not|nt)|^dn[ce]$|non?consent|notconsent|withdr[ae]w|revoked|refus|declined|denied|objected"
    r"|exclude|suppress|unsubscribed|erased|deleted"
)
PERMISSION_COLUMN = re.compile(
    r"opt(ed)?in$|consented|agreed|permission|.consent$|consent(s?to(?!ken)|for(?!m))"
    r"|(consent|opt(ed)?in)(given|granted|obtained|provided|received|status|state$|flag|indicator|yn|yesno)"
)
CONSENT_DETAIL_COLUMN = re.compile(r"consent|opt(ed)?in")  # any other, such as a date or a note
STATUS_COLUMN = re.compile(r"status|state$")
REFUSAL_VALUE = re.compile(
    r"\b(opt(ed|s)? ?out|withdr[ae]wn?|revoked|refused|declined|denied|objected|rejected|rescinded|cancell?ed"
    r"|disagreed?|unsubscribed|do not|don['\u2019]?t|no consent|(not|never) [a-z]+)\b"
)
OPT_OUT_STATUS = re.compile(r"(speaker )?opt(ed)? ?out|(consent )?(withdrawn|revoked)")
# A status also describes other things than consent: "not enrolled" is no refusal.
REFUSAL_STATUS = re.compile(
    r"\b(opt(ed|s)? ?out|withdr[ae]wn?|revoked|refused|declined|denied|objected|do not|no consent|not consented)\b"
)
NEGATIVE_PHRASE = re.compile(r"no( [a-z]+)+|never|nope")
TRUE_VALUES = {"yes", "y", "true", "t", "1", "1 0", "x", "✓", "✔", "ja", "oui", "si", "sí", "wahr", "vrai"}
FALSE_VALUES = {"no", "n", "false", "f", "0", "0 0", "none", "nein", "non", "nei", "nej", "falsch", "faux"}
GRANTED_VALUES = TRUE_VALUES | {"given", "granted", "obtained", "consented", "agreed", "opt in", "opted in"}
UNDECIDED_VALUES = {"pending", "unknown", "expired", "n a", "na", "null", "tbd"}
ANNOTATED_NO = re.compile(r"no\s*([(,;]|\s-\s)", re.IGNORECASE)  # but "No. 12" and "NO-12" are references


def is_flag_column(name: str) -> bool:
    return _is_refusal_column(name) or bool(PERMISSION_COLUMN.search(name))


def find_refusals(names: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[tuple[int, str]]:
    """Yield the index and a description of each row that withholds consent. `rows` have a cell for each name."""
    for column_index, name in enumerate(names):
        cells = [row[column_index] for row in rows]
        values = [" ".join(re.sub(r"[-_./()!]", " ", cell.casefold()).split()) for cell in cells]
        if _is_refusal_column(name):
            is_refusal = [bool(value) and value not in FALSE_VALUES for value in values]
        elif PERMISSION_COLUMN.search(name):
            is_refusal = [value not in GRANTED_VALUES for value in values]
        elif name == "consent":
            has_flags = not GRANTED_VALUES.isdisjoint(value for value in values if not value[:1].isdigit())
            is_refusal = [
                _is_refusing_reference(cell, value) if cell else has_flags  # among "yes", an empty cell is a "no"
                for cell, value in zip(cells, values, strict=True)
            ]
        elif CONSENT_DETAIL_COLUMN.search(name):
            is_refusal = [_is_negative_answer(cell, value) for cell, value in zip(cells, values, strict=True)]
        elif STATUS_COLUMN.search(name):
            is_refusal = [bool(REFUSAL_STATUS.search(value)) for value in values]
        elif name not in ("id", "file"):
            is_refusal = [bool(OPT_OUT_STATUS.fullmatch(value)) for value in values]
        else:
            continue
        for index, cell in enumerate(cells):
            if is_refusal[index]:
                yield index, f"the {name or 'unnamed'} column is {repr(cell) if cell else 'empty'}"


def _is_refusal_column(name: str) -> bool:
    return bool(REFUSAL_COLUMN.search(name) or get_close_matches(name, ["optout", "optedout"], 1, 0.8))


def _is_refusing_reference(cell: str, value: str) -> bool:
    return not value or value in UNDECIDED_VALUES or _is_negative_answer(cell, value)


def _is_negative_answer(cell: str, value: str) -> bool:
    return value in FALSE_VALUES or bool(
        REFUSAL_VALUE.search(value) or NEGATIVE_PHRASE.fullmatch(value) or ANNOTATED_NO.match(cell)
    )
