"""Received spans and log records, from their acknowledgement to their conversion."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import starmap
from typing import Any

from msgspec import Struct
from sqlalchemy import Connection, Dialect, Exists, Update, bindparam, delete, exists, select, true, update

from collector.store.bulk import write_rows
from collector.store.leases import BATCH
from collector.store.packing import clipped, pack_quickly
from collector.store.schema import leases, pieces
from converters.otlp import Piece

_ROWS_PER_STATEMENT = 5000


class StoredPiece(Struct):
    trace_id: bytes
    id: int
    service: str
    logs: bool
    seen: bool
    spans: int
    raw_size: int
    arrived_at: float
    data: bytes


def to_row(piece: Piece, arrived_at: float, due_at: float) -> dict[str, Any]:
    data = pack_quickly(piece.data)
    return {
        "trace_id": piece.trace_id,
        "service": clipped(piece.service, 64),
        "logs": piece.logs,
        "unseen_tree": piece.nested,
        "seen": False,
        "spans": 0 if piece.logs else piece.count,
        "raw_size": len(piece.data),
        "size": len(data),
        "ended_ms": None if piece.logs else piece.ended // 1_000_000,
        "arrived_at": arrived_at,
        "due_at": due_at,
        "data": data,
    }


def add(connection: Connection, rows: Sequence[Mapping[str, Any]]) -> None:
    write_rows(connection, pieces, rows)


_LOAD = select(*(pieces.c[name] for name in StoredPiece.__struct_fields__)).where(pieces.c.trace_id.in_(BATCH))


def load(connection: Connection, token: int) -> dict[bytes, list[StoredPiece]]:
    """Every piece of the traces in the batch `token`."""
    by_trace = defaultdict(list)
    for piece in starmap(StoredPiece, connection.execute(_LOAD, {"token": token}).all()):
        by_trace[piece.trace_id].append(piece)
    return by_trace


_BY_IDS = pieces.c.id.in_(bindparam("ids", expanding=True))
_REMOVE = delete(pieces).where(_BY_IDS)


def remove(connection: Connection, ids: Sequence[int]) -> None:
    for start in range(0, len(ids), _ROWS_PER_STATEMENT):
        connection.execute(_REMOVE, {"ids": ids[start : start + _ROWS_PER_STATEMENT]})


def reschedule(connection: Connection, due: Mapping[int, float | None]) -> None:
    rows = [{"piece": piece, "due_at": due_at, "seen": True, "unseen_tree": False} for piece, due_at in due.items()]
    write_rows(connection, _reschedule, rows)


def _reschedule(_dialect: Dialect) -> Update:
    return update(pieces).where(pieces.c.id == bindparam("piece"))


def has_unseen_tree(connection: Connection, service: str, *, arrived_by: float, token: int) -> bool:
    """Whether a trace with more than a lone span still waits for its first look, outside the batch `token`."""
    unseen = exists().where(
        pieces.c.unseen_tree == true(),
        pieces.c.service == service,
        pieces.c.arrived_at <= arrived_by,
        ~_in_batch(token),
    )
    return bool(connection.scalar(select(unseen)))


def due_soon(connection: Connection, *, due_by: float, ended_by_ms: int, token: int) -> list[tuple[str, int, float]]:
    """The service, end and due time of each such piece outside the batch `token`."""
    query = select(pieces.c.service, pieces.c.ended_ms, pieces.c.due_at).where(
        pieces.c.due_at <= due_by, pieces.c.ended_ms <= ended_by_ms, ~_in_batch(token)
    )
    return [(service, ended_ms, due_at) for service, ended_ms, due_at in connection.execute(query)]


def _in_batch(token: int) -> Exists:
    return exists().where(leases.c.trace_id == pieces.c.trace_id, leases.c.token == token)
