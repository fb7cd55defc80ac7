"""Query helpers."""

from collections.abc import Collection, Sequence
from functools import cache
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Select, bindparam


class InQuery:
    """`query` with `WHERE column IN (...)`, built once for each number of values, which must be small.

    An expanding `bindparam` does the same, but rewrites the SQL on every execution.
    """

    def __init__(self, query: Select[*tuple[Any, ...]], column: ColumnElement[Any]) -> None:
        @cache
        def build_statement(*names: str) -> Select[*tuple[Any, ...]]:
            return query.where(column.in_([bindparam(name, type_=column.type) for name in names]))

        self._build_statement = build_statement

    def fetch_rows(
        self, connection: Connection, values: Collection[object], **parameters: object
    ) -> Sequence[Row[*tuple[Any, ...]]]:
        if not values:
            return []
        named_values = {f"value_{index}": value for index, value in enumerate(values)}
        return connection.execute(self._build_statement(*named_values), named_values | parameters).all()
