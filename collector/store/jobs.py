"""The queue of turns and conversations that wait for their criteria."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields

from sqlalchemy import ColumnElement, Connection, delete, insert, select, tuple_, update

from collector.store.schema import jobs

LEASE_SECONDS = 30


@dataclass
class Job:
    """A row of the table, which describes the fields."""

    turn_seq: int
    conversation: bool
    criteria: dict[str, str]
    judged: bool
    tokens: int
    due_at: float
    counted: bool = True
    exports_checks: bool = False
    failures: int = 0
    id: int = 0

    @property
    def key(self) -> tuple[int, int]:
        """SQLite gives the id of a job that was deleted with its turn to the next one."""
        return self.id, self.turn_seq


_COLUMNS = [jobs.c[column.name] for column in fields(Job)]


def add(connection: Connection, new: Sequence[Job]) -> None:
    rows = [{**vars(job), "ready_at": 0} for job in new]
    for row in rows:
        del row["id"]
    if rows:
        connection.execute(insert(jobs), rows)


def lock_ready(connection: Connection, now: float, limit: int, *where: ColumnElement[bool]) -> list[Job]:
    """Newest first: after an outage, what says something about now must not wait behind the backlog."""
    query = select(*_COLUMNS).where(jobs.c.ready_at <= now, *where).order_by(jobs.c.id.desc()).limit(limit)
    return [Job(*row) for row in connection.execute(query.with_for_update(skip_locked=True)).all()]


def of_turns(connection: Connection, turn_seqs: Collection[int]) -> list[Job]:
    return [Job(*row) for row in connection.execute(select(*_COLUMNS).where(jobs.c.turn_seq.in_(turn_seqs)))]


def lease(connection: Connection, ids: Collection[int], token: int, now: float) -> None:
    if ids:
        connection.execute(update(jobs).where(jobs.c.id.in_(ids)).values(token=token, ready_at=now + LEASE_SECONDS))


def renew(connection: Connection, held: Collection[Job], token: int, now: float) -> None:
    connection.execute(update(jobs).where(_ours(held, token)).values(ready_at=now + LEASE_SECONDS))


def put_back(connection: Connection, job: Job, token: int, ready_at: float) -> None:
    mine = update(jobs).where(_ours([job], token))
    connection.execute(mine.values(token=None, ready_at=ready_at, failures=job.failures))


def finish(connection: Connection, held: Collection[Job], token: int) -> set[tuple[int, int]]:
    """Returns the keys of those that were still ours; only their results may be written."""
    mine = delete(jobs).where(_ours(held, token)).returning(jobs.c.id, jobs.c.turn_seq)
    return {(row.id, row.turn_seq) for row in connection.execute(mine)} if held else set()


def _ours(held: Collection[Job], token: int) -> ColumnElement[bool]:
    same = tuple_(jobs.c.id, jobs.c.turn_seq).in_([job.key for job in held])
    # The ids alone are for SQLite, which uses no index for a list of pairs.
    return jobs.c.id.in_([job.id for job in held]) & same & (jobs.c.token == token)


def release(connection: Connection, token: int | None = None) -> None:
    """Free one worker's jobs, or everyone's."""
    held = jobs.c.token.is_not(None) if token is None else jobs.c.token == token
    connection.execute(update(jobs).where(held).values(token=None, ready_at=0))


def shed(connection: Connection, *, due_before: float, now: float, limit: int) -> list[Job]:
    old = select(jobs.c.id).where(jobs.c.due_at < due_before, jobs.c.token.is_(None) | (jobs.c.ready_at <= now))
    ids = connection.scalars(old.limit(limit).with_for_update(skip_locked=True)).all()
    if not ids:
        return []
    return [Job(*row) for row in connection.execute(delete(jobs).where(jobs.c.id.in_(ids)).returning(*_COLUMNS))]
