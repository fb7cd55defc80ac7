"""Parse channel indices and times in locale-dependent formats. Invalid or ambiguous text raises ValueError."""

import re
from collections.abc import Iterable

_TIME = re.compile(r"(?:(?:(\d+):)?(\d+):(?=[0-5]\d\b))?((?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][+-]?\d\d?)?)(?:\s*s)?")
_THOUSANDS_SEPARATOR = re.compile(r"(?<=\d)(?:,(?=\d{3}\.)|\.(?=\d{3},)|\s(?=\d{3}\b))")  # unambiguous
_AMBIGUOUS_NUMBER = re.compile(r"[1-9]\d{0,2}([.,])\d{3}(?:\s*s)?")


def parse_channel(text: str) -> int:
    if not (match := re.fullmatch(r"(\d{1,3})(?:[.,]0+)?", text)):
        raise ValueError(f"{text!r} is not a channel. Use a zero-based index, or leave the cell empty.")
    return int(match[1])


def detect_decimal_separators(times: Iterable[str]) -> set[str]:
    """Return the decimal separators that `times` use unambiguously, or {"."} if there are none."""
    unambiguous = (time for time in times if _TIME.fullmatch(time) and not _AMBIGUOUS_NUMBER.fullmatch(time))
    return {separator for time in unambiguous for separator in ".," if separator in time} or {"."}


def parse_seconds(text: str, separators: set[str]) -> float:
    if not (time := _TIME.fullmatch(_THOUSANDS_SEPARATOR.sub("", text))):
        raise ValueError(f"{text!r} is not a time. Use seconds, as in 75.5, or minutes and seconds, as in 1:15.5.")
    if (ambiguous := _AMBIGUOUS_NUMBER.fullmatch(text)) and separators != {ambiguous[1]}:
        raise ValueError(f"{text!r} could be {text.replace(ambiguous[1], '')} or {text}0 seconds. Use one of these.")
    hours, minutes, seconds = (float(part.replace(",", ".")) for part in time.groups("0"))
    return 3600 * hours + 60 * minutes + seconds
