"""How much waits in the store, and how large it is."""

from typing import Any, NamedTuple

from sqlalchemy import Connection, func, select

from collector.store.schema import jobs, outbox, pieces, state

# The default settling time. Were only overdue spans counted, a flood would pour in for that long unseen.
_SOON_SECONDS = 6


class Queue(NamedTuple):
    size: int
    overdue_seconds: float


class Backlog(NamedTuple):
    queues: dict[str, Queue]
    # Overdue, or about to be.
    spans_due_soon: int
    raw_bytes: int
    outbox_bytes: int
    turn_bytes: int
    budget: dict[str, Any]

    @property
    def total_bytes(self) -> int:
        return self.raw_bytes + self.outbox_bytes + self.turn_bytes


def measure(connection: Connection, now: float) -> Backlog:
    def queue(size: int | None, oldest: float | None) -> Queue:
        return Queue(int(size or 0), max(0, now - (oldest or now)))

    overdue, due_soon = (func.sum(pieces.c.spans).filter(pieces.c.due_at <= by) for by in (now, now + _SOON_SECONDS))
    spans, soon, due_at, raw_bytes = connection.execute(
        select(overdue, due_soon, func.min(pieces.c.due_at), func.sum(pieces.c.size))
    ).one()
    queues = {
        "assembly": queue(spans, due_at),
        "judge": queue(*connection.execute(select(func.count(), func.min(jobs.c.due_at))).one()),
        "export": Queue(0, 0),
        "forward": Queue(0, 0),
    }
    outbox_bytes = 0
    unsent = select(outbox.c.destination, func.count(), func.min(outbox.c.created_at), func.sum(outbox.c.size))
    for destination, entries, created_at, size in connection.execute(unsent.group_by(outbox.c.destination)):
        queues[destination] = queue(entries, created_at)
        outbox_bytes += size
    turn_bytes, budget = connection.execute(select(state.c.turn_bytes, state.c.budget)).one()
    return Backlog(queues, int(soon or 0), int(raw_bytes or 0), outbox_bytes, turn_bytes, budget)
