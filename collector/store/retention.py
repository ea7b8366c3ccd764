"""Deletes what is too old, what does not fit, and what must be forgotten."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, Table, delete, exists, select, tuple_

from collector.store import schema, tallies
from collector.store.packing import clipped
from collector.store.schema import conversations, jobs, marks, pieces, turns
from collector.store.turns import count_bytes

# Small enough that ingest never waits long for SQLite's write lock.
ROWS_AT_ONCE = 250
CONVERSATION_ID_LENGTH = 200


class Removed(NamedTuple):
    turns: int
    size: int
    jobs: int


def remove_oldest(connection: Connection, *, before_seq: int) -> Removed:
    """Some of the oldest turns that nobody reviewed."""
    oldest = select(turns.c.seq).where(
        turns.c.seq < before_seq,
        ~exists().where(marks.c.turn_seq == turns.c.seq),
        ~exists().where(marks.c.conversation_seq == turns.c.conversation_seq),
    )
    seqs = connection.scalars(oldest.order_by(turns.c.seq).limit(ROWS_AT_ONCE).with_for_update(skip_locked=True))
    return _remove_turns(connection, seqs.all())


def remove_expired(connection: Connection, *, now: float, raw_seconds: float, kept_seconds: float) -> bool:
    """Some of the rows that no turn owns. True if more remain."""
    minutes_from = now - min(tallies.MINUTES_KEPT_SECONDS, kept_seconds) - tallies.MINUTE
    width, start = schema.tallies.c.width, schema.tallies.c.start
    expired: list[tuple[Table, ColumnElement[bool]]] = [
        (pieces, pieces.c.due_at.is_(None) & (pieces.c.arrived_at < now - raw_seconds)),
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


def erase_conversation(connection: Connection, conversation_id: str, service: str | None) -> int:
    """Everything of that conversation, reviewed or not. Returns the number of turns."""
    named = conversations.c.conversation_id == clipped(conversation_id, CONVERSATION_ID_LENGTH)
    if re.fullmatch("[0-9a-fA-F]{32}", conversation_id):
        of_trace = select(turns.c.conversation_seq).where(turns.c.trace_id == bytes.fromhex(conversation_id))
        named |= conversations.c.conversation_id.is_(None) & conversations.c.seq.in_(of_trace)
    query = select(turns.c.seq, turns.c.trace_id, turns.c.service, turns.c.conversation_seq)
    found = connection.execute(
        query.where(turns.c.conversation_seq.in_(select(conversations.c.seq).where(named)))
    ).all()
    if service is not None:
        of_service = {row.conversation_seq for row in found if row.service == service}
        found = [row for row in found if row.conversation_seq in of_service]
    for start in range(0, len(found), ROWS_AT_ONCE):
        seqs, trace_ids, *_ = zip(*found[start : start + ROWS_AT_ONCE], strict=True)
        connection.execute(delete(marks).where(marks.c.turn_seq.in_(seqs)))
        for table in (pieces, schema.leases, schema.notes, schema.outbox):
            connection.execute(delete(table).where(table.c.trace_id.in_(trace_ids)))
        _remove_turns(connection, seqs)
    return len(found)


def _remove_turns(connection: Connection, seqs: Sequence[int]) -> Removed:
    if not seqs:
        return Removed(0, 0, 0)
    unjudged = connection.execute(delete(jobs).where(jobs.c.turn_seq.in_(seqs))).rowcount
    for column in (schema.results.c.turn_seq, schema.judge_calls.c.turn_seq, schema.turn_bodies.c.seq):
        connection.execute(delete(column.table).where(column.in_(seqs)))
    removed = connection.execute(
        delete(turns).where(turns.c.seq.in_(seqs)).returning(turns.c.conversation_seq, turns.c.size)
    ).all()
    connection.execute(
        delete(conversations).where(
            conversations.c.seq.in_({seq for seq, _ in removed}),
            conversations.c.last_turn_seq <= max(seqs),
            ~exists().where(turns.c.conversation_seq == conversations.c.seq),
        )
    )
    size = sum(size for _, size in removed)
    count_bytes(connection, -size)
    return Removed(len(removed), size, unjudged)
