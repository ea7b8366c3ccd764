"""Which worker has which trace. A lease expires, so a killed worker's traces are taken over."""

import secrets
from typing import NamedTuple

from sqlalchemy import Connection, Dialect, Insert, bindparam, delete, exists, select, update

from collector.store.bulk import write_rows
from collector.store.database import upsert
from collector.store.schema import leases, pieces

LEASE_SECONDS = 30
# Larger batches cost less CPU, but hold SQLite's write lock, and so acknowledgements, for longer.
BATCH_PIECES = 512
BATCH_BYTES = 8 << 20


class Lease(NamedTuple):
    token: int
    expires_at: float
    # By trace id: how often it has been claimed without being finished, this time included.
    attempts: dict[bytes, int]
    more_due: bool


_DUE = (
    select(pieces.c.trace_id, pieces.c.raw_size, leases.c.attempts)
    .outerjoin_from(pieces, leases, leases.c.trace_id == pieces.c.trace_id)
    .where(
        pieces.c.due_at <= bindparam("now"), leases.c.expires_at.is_(None) | (leases.c.expires_at <= bindparam("now"))
    )
    .order_by(pieces.c.due_at)
    .limit(BATCH_PIECES)
    .with_for_update(skip_locked=True, of=pieces)
)
# The traces of the batch whose token is given.
BATCH = select(leases.c.trace_id).where(leases.c.token == bindparam("token"))
_HELD = BATCH.add_columns(leases.c.attempts)


def claim(connection: Connection, now: float, *, suspect_after: int) -> Lease | None:
    """Lease the traces that are longest due. One that workers keep dying on is leased alone."""
    chosen: set[bytes] = set()
    size = 0
    due = connection.execute(_DUE, {"now": now}).all()
    more_due = len(due) == BATCH_PIECES
    for trace_id, raw_size, attempts in due:
        if (attempts or 0) >= suspect_after:
            chosen, more_due = {trace_id}, True
            break
        chosen.add(trace_id)
        if (size := size + raw_size) >= BATCH_BYTES:
            more_due = True
            break
    if not chosen:
        return None
    token, expires_at = secrets.randbits(62), now + LEASE_SECONDS
    new = {"token": token, "expires_at": expires_at, "attempts": 1, "now": now}
    write_rows(connection, _take, [{"trace_id": trace_id, **new} for trace_id in sorted(chosen)])
    return Lease(token, expires_at, dict(connection.execute(_HELD, {"token": token}).all()), more_due)


def _take(dialect: Dialect) -> Insert:
    insert = upsert(dialect, leases)
    new = insert.excluded
    return insert.on_conflict_do_update(
        index_elements=[leases.c.trace_id],
        set_={"token": new.token, "expires_at": new.expires_at, "attempts": leases.c.attempts + new.attempts},
        where=leases.c.expires_at <= bindparam("now"),
    )


def finish(connection: Connection, lease: Lease) -> bool:
    """End the lease. False if another worker took over any of it: nothing of this batch may then be written."""
    return connection.execute(delete(leases).where(leases.c.token == lease.token)).rowcount == len(lease.attempts)


def give_back(connection: Connection, lease: Lease, *, attempts: int) -> None:
    """Let the traces be claimed again at once, with at least this many attempts against them."""
    mine = update(leases).where(leases.c.token == lease.token)
    connection.execute(mine.values(expires_at=0))
    connection.execute(mine.where(leases.c.attempts < attempts).values(attempts=attempts))


def expire_all(connection: Connection) -> None:
    connection.execute(update(leases).values(expires_at=0))


def has_earlier(connection: Connection, lease: Lease, now: float) -> bool:
    """Whether a batch that was claimed before this one is still being worked on."""
    earlier = exists().where(leases.c.expires_at > now, leases.c.expires_at < lease.expires_at)
    return bool(connection.scalar(select(earlier)))
