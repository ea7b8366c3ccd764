"""Scored turns."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec import Struct
from sqlalchemy import ColumnElement, Connection, bindparam, false, null, select, union_all, update

from collector.reasons import Skip
from collector.store.agents import AgentLabels
from collector.store.bodies import PackedTurn, unpack_body
from collector.store.bulk import write_rows
from collector.store.leases import BATCH
from collector.store.schema import skips, state, turn_bodies, turns
from converters.schema import Turn
from evaluators.results import Result

# What a turn's rows and index entries take beside its body.
_ROW_BYTES = 600
_PAGE_BYTES = 4096
_SPAN_ID_BYTES = 8


class StoredTurn(Struct):
    seq: int
    conversation_seq: int
    labels: AgentLabels
    late: bool
    skip: Skip | None
    turn: Turn
    checks: list[Result]

    @property
    def checks_with_sample(self) -> list[tuple[str, Result]]:
        return [("late" if self.late else "all", check) for check in self.checks]


@dataclass(slots=True)
class Past:
    """What is already settled about a trace."""

    span_ids: set[bytes] = field(default_factory=set)
    set_aside: bool = False


class NewTurn(Struct):
    seq: int
    conversation_seq: int
    late: bool
    skip: Skip | None
    footprint: bytes
    packed: PackedTurn


def add(connection: Connection, new: Sequence[NewTurn]) -> int:
    """Returns the bytes that they add."""
    rows, bodies, total = [], [], 0
    for one in new:
        packed = one.packed
        service, environment, agent, sub_agent = packed.labels
        total += (size := _on_disk(len(packed.body) + len(one.footprint)) + _ROW_BYTES)
        row = {
            "seq": one.seq,
            "trace_id": bytes.fromhex(packed.trace_id),
            "span_id": bytes.fromhex(packed.span_id),
            "conversation_seq": one.conversation_seq,
            "sub_agent": sub_agent,
            "service": service,
            "environment": environment,
            "agent": agent,
            "checks": "".join([check.label[0] for check in packed.checks]),
            "late": one.late,
            "skip": one.skip and one.skip.value,
            "started_ms": packed.started // 1_000_000,
            "size": size,
        }
        rows.append(row)
        bodies.append({"seq": one.seq, "footprint": one.footprint, "data": packed.body})
    write_rows(connection, turns, rows)
    write_rows(connection, turn_bodies, bodies)
    return total


def _on_disk(size: int) -> int:
    """A row that fits a page is not split, so it takes its share of whole pages."""
    return _PAGE_BYTES // (_PAGE_BYTES // size) if size < _PAGE_BYTES else size


def grow(connection: Connection, sizes: Mapping[int, int]) -> int:
    """Charge what hangs on a turn to that turn, and return the total."""
    if sizes:
        add_size = update(turns).where(turns.c.seq == bindparam("turn")).values(size=turns.c.size + bindparam("more"))
        connection.execute(add_size, [{"turn": seq, "more": size} for seq, size in sorted(sizes.items())])
    return sum(sizes.values())


_COUNT_BYTES = update(state).values(turn_bytes=state.c.turn_bytes + bindparam("change"))


def count_bytes(connection: Connection, change: int) -> None:
    """The size cap goes by this count, because PostgreSQL's files do not shrink when rows are deleted."""
    if change:
        connection.execute(_COUNT_BYTES, {"change": change})


def set_skip(connection: Connection, seqs: Collection[int], reason: Skip | None) -> None:
    connection.execute(update(turns).where(turns.c.seq.in_(seqs)).values(skip=reason and reason.value))


_PAST = union_all(
    select(turns.c.trace_id, turn_bodies.c.footprint, null())
    .join_from(turns, turn_bodies, turn_bodies.c.seq == turns.c.seq)
    .where(turns.c.trace_id.in_(BATCH)),
    select(skips.c.trace_id, skips.c.footprint, skips.c.span_id).where(
        skips.c.trace_id.in_(BATCH), skips.c.reason != Skip.NO_GENAI_SPANS.value
    ),
)


def pasts(connection: Connection, token: int) -> dict[bytes, Past]:
    """Of the traces in the batch `token`."""
    found: dict[bytes, Past] = defaultdict(Past)
    for trace_id, footprint, skipped_span in connection.execute(_PAST, {"token": token}):
        past = found[trace_id]
        past.span_ids.update(footprint[at : at + _SPAN_ID_BYTES] for at in range(0, len(footprint), _SPAN_ID_BYTES))
        past.set_aside |= skipped_span == b""
    return dict(found)


def load(connection: Connection, *where: ColumnElement[bool]) -> list[StoredTurn]:
    """The turns that match, in the order in which they were scored."""
    query = select(turns, turn_bodies.c.data).join(turn_bodies, turn_bodies.c.seq == turns.c.seq).where(*where)
    return [
        StoredTurn(
            row.seq,
            row.conversation_seq,
            AgentLabels(row.service, row.environment, row.agent, row.sub_agent),
            row.late,
            row.skip and Skip(row.skip),
            *unpack_body(row.data),
        )
        for row in connection.execute(query.order_by(turns.c.seq)).all()
    ]


def of_trace(connection: Connection, trace_id: bytes) -> list[StoredTurn]:
    return load(connection, turns.c.trace_id == trace_id)


def of_conversation(connection: Connection, conversation_seq: int) -> list[StoredTurn]:
    """Its top-level turns, in the order in which they were spoken."""
    found = load(connection, turns.c.conversation_seq == conversation_seq, turns.c.sub_agent == false())
    return sorted(found, key=lambda stored: stored.turn.start_time_unix_nano or 0)


def before(connection: Connection, conversation_seq: int, turn: Turn) -> Turn | None:
    """The conversation's latest top-level turn that did not start after this one."""
    latest = (
        select(turns.c.seq)
        .where(turns.c.conversation_seq == conversation_seq, turns.c.sub_agent == false())
        .where(turns.c.started_ms <= (turn.start_time_unix_nano or 0) // 1_000_000)
        .order_by(turns.c.started_ms.desc(), turns.c.seq.desc())
        .limit(1)
    )
    seq = connection.scalar(latest)
    return next((stored.turn for stored in load(connection, turns.c.seq == seq)), None) if seq else None
