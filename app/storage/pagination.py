"""Keyset pagination, whose cost does not depend on the page's position."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Column, Connection, Row, Select


@dataclass(frozen=True)
class PageRequest:
    limit: int
    cursor: str | None


@dataclass(frozen=True)
class Page[T]:
    items: list[T]
    next_cursor: str | None


def fetch_page[T](
    connection: Connection,
    query: Select[Any],
    key: Column[str],
    request: PageRequest,
    convert_row: Callable[[Row[Any]], T],
    *,
    descending: bool = False,
) -> Page[T]:
    if request.cursor is not None:
        query = query.where(key < request.cursor if descending else key > request.cursor)
    rows = connection.execute(query.order_by(key.desc() if descending else key).limit(request.limit + 1)).all()
    page_rows = rows[: request.limit]
    next_cursor = page_rows[-1]._mapping[key] if len(rows) > len(page_rows) else None
    return Page([convert_row(row) for row in page_rows], next_cursor)


def iterate_items[T](list_page: Callable[[PageRequest], Page[T]]) -> Iterator[T]:
    """Yield the items of all pages."""
    page = list_page(PageRequest(1000, None))
    yield from page.items
    while page.next_cursor:
        page = list_page(PageRequest(1000, page.next_cursor))
        yield from page.items
