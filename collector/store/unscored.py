"""What the store knows of spans that have made no turn."""

from typing import NamedTuple

from sqlalchemy import Connection, func, select

from collector.reasons import Skip
from collector.store.schema import pieces, skips


class Held(NamedTuple):
    """A trace's raw spans and log records."""

    pieces: int
    spans: int
    # When they are next looked at; None if nothing in them waits.
    due_at: float | None
    # Whether a worker has looked at all of them, and found that more should come.
    seen: bool


def held(connection: Connection, trace_id: bytes) -> Held:
    count, spans, due_at, unseen = connection.execute(
        select(func.count(), func.sum(pieces.c.spans), func.min(pieces.c.due_at), func.count().filter(~pieces.c.seen))
        .select_from(pieces)
        .where(pieces.c.trace_id == trace_id)
    ).one()
    return Held(count, int(spans or 0), due_at, not unseen)


def reasons(connection: Connection, trace_id: bytes) -> list[Skip]:
    return [Skip(reason) for reason in connection.scalars(select(skips.c.reason).filter_by(trace_id=trace_id))]


def examples(connection: Connection, limit: int) -> list[tuple[str, Skip]]:
    """Trace ids with their reasons: those that will be remembered longest."""
    query = select(skips.c.trace_id, skips.c.reason).order_by(skips.c.expires_at.desc()).limit(limit)
    return [(trace_id.hex(), Skip(reason)) for trace_id, reason in connection.execute(query)]


def latest_waiting(connection: Connection) -> str | None:
    query = select(pieces.c.trace_id).where(pieces.c.due_at.is_not(None)).order_by(pieces.c.due_at.desc())
    trace_id = connection.scalar(query.limit(1))
    return bytes(trace_id).hex() if trace_id else None
