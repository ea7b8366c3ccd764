"""Writes many rows with one statement."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from operator import itemgetter
from typing import Any

from sqlalchemy import Connection, Dialect, Insert, Table


def insert_rows(connection: Connection, table: Table, rows: Sequence[Mapping[str, Any]]) -> None:
    """For rows that the driver takes as they are. SQLAlchemy's per-value work would cost more than the insert."""
    if rows:
        sql, values = _compiled(connection.dialect, table, tuple(rows[0]))
        connection.exec_driver_sql(sql, [values(row) for row in rows])


@lru_cache(maxsize=64)
def _compiled(dialect: Dialect, table: Table, columns: tuple[str, ...]) -> tuple[str, "itemgetter[Any]"]:
    compiled = Insert(table).inline().compile(dialect=dialect, column_keys=list(columns))
    return str(compiled), itemgetter(*compiled.positiontup or ())
