"""Writes many rows with one statement, for values that the driver takes as they are.

SQLAlchemy's work on each value would cost more than the write itself, so a statement is compiled once and reused.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from operator import itemgetter
from typing import Any

from sqlalchemy import Connection, Dialect, Insert, Table, Update

Rows = Sequence[Mapping[str, Any]]
Statement = Callable[[Dialect], Insert | Update]


def write_rows(connection: Connection, statement: Table | Statement, rows: Rows) -> None:
    """Inserts into a table, or runs a statement. Every value of it must come from the rows."""
    if rows:
        sql, values = _compiled(connection.dialect, statement, tuple(rows[0]))
        connection.exec_driver_sql(sql, list(map(values, rows)))


@lru_cache(maxsize=64)
def _compiled(dialect: Dialect, statement: Table | Statement, keys: tuple[str, ...]) -> tuple[str, "itemgetter[Any]"]:
    built = Insert(statement) if isinstance(statement, Table) else statement(dialect)
    compiled = built.inline().compile(dialect=dialect, column_keys=list(keys))
    return str(compiled), itemgetter(*compiled.positiontup or ())
