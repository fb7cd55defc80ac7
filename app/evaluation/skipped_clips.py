"""Collection of the corpus loader's warnings, for the report."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from app.datasets import corpus


@contextmanager
def collect_skipped_clips() -> Iterator[set[str]]:
    """Yield a set that receives the messages that `corpus.decode_clips` logs. Duplicates are not logged again."""
    messages: set[str] = set()

    def record_if_new(record: logging.LogRecord) -> bool:
        is_new = record.getMessage() not in messages
        messages.add(record.getMessage())
        return is_new

    corpus.logger.addFilter(record_if_new)
    try:
        yield messages
    finally:
        corpus.logger.removeFilter(record_if_new)
