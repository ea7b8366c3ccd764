"""What is still to be delivered: results to the export endpoint, received requests to the forward endpoint."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from sqlalchemy import ColumnElement, Connection, delete, func, select, update

from collector.store.bulk import write_rows
from collector.store.packing import pack, unpack
from collector.store.schema import outbox

Destination = Literal["export", "forward"]

LEASE_SECONDS = 60
_BATCH_ENTRIES = 100
# Compressed. Unpacked, a batch then stays under the 4 MiB at which gRPC servers usually stop.
_BATCH_BYTES = 128 << 10
# From then on an entry travels alone, in case it is the cause.
_SUSPECT_AFTER = 3
_SHED_AT_ONCE = 2000


class Entry(NamedTuple):
    id: int
    created_at: float
    attempts: int
    data: bytes


def to_row(destination: Destination, signal: str, data: bytes, now: float, trace_id: bytes | None) -> dict[str, Any]:
    packed = pack(data)
    return {
        "destination": destination,
        "signal": signal,
        "trace_id": trace_id,
        "created_at": now,
        "ready_at": now,
        "attempts": 0,
        "size": len(packed),
        "data": packed,
    }


def add(connection: Connection, rows: Sequence[Mapping[str, Any]]) -> None:
    write_rows(connection, outbox, rows)


def claim(connection: Connection, destination: Destination, signal: str, now: float) -> list[Entry]:
    ready = (
        select(outbox.c.id, outbox.c.attempts, outbox.c.size)
        .where(outbox.c.destination == destination, outbox.c.signal == signal, outbox.c.ready_at <= now)
        .order_by(outbox.c.ready_at)
        .limit(_BATCH_ENTRIES)
        .with_for_update(skip_locked=True)
    )
    ids: list[int] = []
    total = 0
    for entry, attempts, size in connection.execute(ready).all():
        total += size + (_BATCH_BYTES if attempts >= _SUSPECT_AFTER else 0)
        if ids and total > _BATCH_BYTES:
            break
        ids.append(entry)
    if not ids:
        return []
    take = update(outbox).where(outbox.c.id.in_(ids)).values(ready_at=now + LEASE_SECONDS)
    rows = connection.execute(take.returning(outbox.c.id, outbox.c.created_at, outbox.c.attempts, outbox.c.data))
    return sorted(Entry(row.id, row.created_at, row.attempts, unpack(row.data)) for row in rows)


def remove(connection: Connection, entries: Collection[Entry]) -> None:
    connection.execute(delete(outbox).where(_among(entries)))


def put_back(connection: Connection, entries: Collection[Entry], ready_at: float) -> None:
    connection.execute(update(outbox).where(_among(entries)).values(ready_at=ready_at, attempts=outbox.c.attempts + 1))


def _among(entries: Collection[Entry]) -> ColumnElement[bool]:
    """SQLite gives the id of an entry that was erased or shed on its way to a later one."""
    return outbox.c.id.in_([e.id for e in entries]) & (outbox.c.created_at <= max(e.created_at for e in entries))


def release_all(connection: Connection, now: float) -> None:
    connection.execute(update(outbox).where(outbox.c.ready_at > now).values(ready_at=now))


def shed(connection: Connection, destination: Destination, *, created_before: float, max_bytes: float) -> Counter[str]:
    """Drop the oldest entries past the age or the size, and count them by signal."""
    mine = outbox.c.destination == destination
    total, oldest = connection.execute(select(func.sum(outbox.c.size), func.min(outbox.c.created_at)).where(mine)).one()
    if oldest is None or (total <= max_bytes and oldest >= created_before):
        return Counter()
    ids = []
    first = select(outbox.c.id, outbox.c.created_at, outbox.c.size).where(mine).order_by(outbox.c.created_at)
    for entry, created_at, size in connection.execute(first.limit(_SHED_AT_ONCE)).all():
        if total <= max_bytes and created_at >= created_before:
            break
        ids.append(entry)
        total -= size
    return Counter(connection.scalars(delete(outbox).where(outbox.c.id.in_(ids)).returning(outbox.c.signal)))
