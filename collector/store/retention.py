"""Deletes what is too old, and what does not fit."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, Table, delete, exists, select, tuple_

from collector.store import schema, tallies
from collector.store.schema import conversations, jobs, marks, pieces, turns
from collector.store.turns import count_bytes

# Small enough that ingest never waits long for SQLite's write lock.
ROWS_AT_ONCE = 250


class Removed(NamedTuple):
    turns: int
    jobs: int


def turn_bytes(connection: Connection) -> int:
    return int(connection.execute(select(schema.state.c.turn_bytes)).scalar_one())


def remove_oldest(connection: Connection, *, before_seq: int) -> Removed:
    """Some of the oldest turns that nobody reviewed."""
    oldest = select(turns.c.seq).where(
        turns.c.seq < before_seq,
        ~exists().where(marks.c.turn_seq == turns.c.seq),
        ~exists().where(marks.c.conversation_seq == turns.c.conversation_seq),
    )
    seqs = connection.scalars(oldest.order_by(turns.c.seq).limit(ROWS_AT_ONCE).with_for_update(skip_locked=True))
    return remove_turns(connection, seqs.all())


def remove_raw(connection: Connection, arrived_before: float) -> int:
    """Some of the pieces that no run has claimed. Returns their bytes."""
    unclaimed = select(pieces.c.id).where(pieces.c.due_at.is_(None), pieces.c.arrived_at < arrived_before)
    some = unclaimed.limit(4 * ROWS_AT_ONCE).with_for_update(skip_locked=True)
    return sum(connection.scalars(delete(pieces).where(pieces.c.id.in_(some)).returning(pieces.c.size)))


def remove_expired(connection: Connection, now: float, kept_seconds: float) -> bool:
    """Some of the small rows that no turn owns. True if more remain."""
    minutes_from = now - min(tallies.MINUTES_KEPT_SECONDS, kept_seconds) - tallies.MINUTE
    width, start = schema.tallies.c.width, schema.tallies.c.start
    expired: list[tuple[Table, ColumnElement[bool]]] = [
        (schema.notes, schema.notes.c.expires_at < now),
        (schema.skips, schema.skips.c.expires_at < now),
        (schema.tallies, (width == tallies.MINUTE) & (start < int(minutes_from))),
        (schema.tallies, (width == tallies.HOUR) & (start < int(now - kept_seconds - tallies.HOUR))),
    ]
    most = 0
    for table, where in expired:
        some = select(*table.primary_key).where(where).limit(4 * ROWS_AT_ONCE).with_for_update(skip_locked=True)
        most = max(most, connection.execute(delete(table).where(tuple_(*table.primary_key).in_(some))).rowcount)
    return most == 4 * ROWS_AT_ONCE


def remove_turns(connection: Connection, seqs: Sequence[int]) -> Removed:
    """With what hangs on them, and the conversations that they leave empty."""
    if not seqs:
        return Removed(0, 0)
    unjudged = connection.execute(delete(jobs).where(jobs.c.turn_seq.in_(seqs))).rowcount
    for column in (schema.results.c.turn_seq, schema.judge_calls.c.turn_seq, schema.turn_bodies.c.seq):
        connection.execute(delete(column.table).where(column.in_(seqs)))
    removed = connection.execute(
        delete(turns).where(turns.c.seq.in_(seqs)).returning(turns.c.conversation_seq, turns.c.size)
    ).all()
    remove_empty_conversations(connection, conversations.c.seq.in_({seq for seq, _ in removed}))
    count_bytes(connection, -sum(size for _, size in removed))
    return Removed(len(removed), unjudged)


def remove_empty_conversations(connection: Connection, among: ColumnElement[bool]) -> None:
    empty = ~exists().where(turns.c.conversation_seq == conversations.c.seq)
    # Locked first, so that the deletion sees a turn that another replica was just adding.
    locked = connection.scalars(select(conversations.c.seq).where(among, empty).with_for_update()).all()
    connection.execute(delete(conversations).where(conversations.c.seq.in_(locked), empty))
