"""Finds turns and conversations by filter, newest first, in reads that stay short however large the store is."""

import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, get_args

from sqlalchemy import ColumnElement, Connection, Table, false, func, or_, select

from collector.store.database import Store
from collector.store.schema import results, turns
from collector.store.sequence import seq_at
from collector.store.turns import StoredTurn, load
from evaluators.checks import CHECKS
from evaluators.results import Label, Level, Result

# A search reads slices of the table, each larger than the last, and gives up its place after this long.
SEARCH_SECONDS = 0.12
_FIRST_SLICE, _LARGEST_SLICE = 2_000, 64_000
# Stored bytes on one page, so that long transcripts make a page shorter and not slower.
PAGE_BYTES = 1_000_000
_BATCH = 200
_END = 2**63 - 1

_Scope = Callable[[ColumnElement[Any]], ColumnElement[bool]]


@dataclass(frozen=True, slots=True)
class Filter:
    """None is any. Times are those at which turns were checked; `until` is left out."""

    service: str | None = None
    environment: str | None = None
    agent: str | None = None
    evaluator: str | None = None
    result: Label | None = None
    level: Level | None = None
    since: float | None = None
    until: float | None = None

    def agents_in(self, table: Table) -> list[ColumnElement[bool]]:
        names = ("service", "environment", "agent")
        return [table.c[name] == value for name in names if (value := getattr(self, name)) is not None]

    def turns_where(self) -> list[ColumnElement[bool]]:
        return self.agents_in(turns) + ([turns.c.sub_agent == (self.level == "sub_agent")] if self.level else [])


class Page(NamedTuple):
    seqs: list[int]
    # Where the search goes on; None once it has reached the start of the range.
    before: int | None

    def load(self, connection: Connection) -> list[StoredTurn]:
        return load(connection, turns.c.seq.in_(self.seqs))[::-1]


def evaluators(connection: Connection) -> list[str]:
    """The checks, and every name that has a stored result: one step in the index for each."""
    names = select(func.min(results.c.evaluator).label("name")).cte("names", recursive=True)
    following = select(func.min(results.c.evaluator)).where(results.c.evaluator > names.c.name).scalar_subquery()
    names = names.union_all(select(following).where(names.c.name.is_not(None)))
    return [*CHECKS, *(name for name in connection.scalars(select(names.c.name)) if name and name not in CHECKS)]


def check_is(check: str, label: str) -> ColumnElement[bool]:
    return func.substr(turns.c.checks, CHECKS.index(check) + 1, 1) == label[0]


def results_of(
    connection: Connection, seqs: Collection[int], labels: Collection[str], also: str | None = None
) -> list[tuple[int, Result]]:
    """These turns' stored results with one of these labels, and those of the evaluator `also`."""
    query = select(results.c.turn_seq, results.c.record).where(
        results.c.turn_seq.in_(seqs), results.c.label.in_(labels) | (results.c.evaluator == (also or ""))
    )
    rows = connection.execute(query.order_by(results.c.created_at, results.c.position)).all()
    return [(seq, Result.model_validate_json(record)) for seq, record in rows]


def find(connection: Connection, wanted: Filter, before: int | None, limit: int, *, conversations: bool) -> Page:
    """With `conversations`, only the last matching turn of each."""
    names = evaluators(connection)
    whole = range(seq_at(wanted.since or 0), _END if wanted.until is None else seq_at(wanted.until))
    deadline, top = time.monotonic() + SEARCH_SECONDS, min(whole.stop, before or _END)
    seqs: list[int] = []
    size = 0
    for low, high in _slices(connection, whole.start, top):
        while True:
            if time.monotonic() > deadline and high != top:
                return Page(seqs, high)
            query = select(turns.c.seq, turns.c.conversation_seq, turns.c.size)
            query = query.where(*_matching(wanted, names, _between(low, high)))
            rows = connection.execute(query.order_by(turns.c.seq.desc()).limit(limit + 1)).all()
            last = _last_of(connection, {row[1] for row in rows}, wanted, names, whole) if conversations else None
            for seq, _, row_size in rows:
                if last is None or seq in last:
                    if len(seqs) == limit or size > PAGE_BYTES:
                        return Page(seqs, seq + 1)
                    seqs.append(seq)
                    size += row_size
            if len(rows) <= limit:
                break
            high = rows[-1].seq
    return Page(seqs, None)


def walk(store: Store, wanted: Filter, *, conversations: bool) -> Iterator[list[StoredTurn]]:
    """All that match, a batch at a time, which may be empty. No connection is held between batches."""
    wanted, before = replace(wanted, until=wanted.until or time.time() + 0.001), None
    while True:
        with store.read() as connection:
            page = find(connection, wanted, before, _BATCH, conversations=conversations)
            batch = page.load(connection)
        yield batch
        if (before := page.before) is None:
            return


def _slices(connection: Connection, bottom: int, high: int) -> Iterator[tuple[int, int]]:
    rows = _FIRST_SLICE
    while high > bottom:
        edge = select(turns.c.seq).where(_between(bottom, high)(turns.c.seq)).order_by(turns.c.seq.desc())
        low = connection.scalar(edge.offset(rows).limit(1)) or bottom
        yield low, high
        high, rows = low, min(4 * rows, _LARGEST_SLICE)


def _between(low: int, high: int) -> _Scope:
    return lambda seq: (seq >= low) & (seq < high)


def _last_of(
    connection: Connection, among: Collection[int], wanted: Filter, names: list[str], whole: range
) -> set[int]:
    """The last matching turn of each of these conversations; a sub-agent's only if no other matches."""
    other = turns.alias()
    theirs = select(other.c.seq).where(other.c.conversation_seq.in_(among))
    seqs = [seq for seq in connection.scalars(theirs) if seq in whole] if among else []
    if not seqs:
        return set()
    # The range is for PostgreSQL, which would read every failure there is before it looks at the subquery.
    where = _matching(wanted, names, lambda seq: _between(min(seqs), max(seqs) + 1)(seq) & seq.in_(theirs))
    rows = connection.execute(select(turns.c.conversation_seq, turns.c.sub_agent, turns.c.seq).where(*where))
    ranked = sorted((not row.sub_agent, row.seq, row.conversation_seq) for row in rows)
    return set({conversation: seq for _, seq, conversation in ranked}.values())


def _matching(wanted: Filter, names: list[str], scope: _Scope) -> list[ColumnElement[bool]]:
    """Failed checks and all other results are found by their index; the rest only by a turn's letters."""

    def has(*labels: str) -> ColumnElement[bool]:
        found = select(results.c.turn_seq).where(
            results.c.evaluator.in_([wanted.evaluator] if wanted.evaluator else names),
            results.c.label.in_(labels),
            scope(results.c.turn_seq),
        )
        return turns.c.seq.in_(found.where(results.c.level == wanted.level) if wanted.level else found)

    where = [scope(turns.c.seq), *wanted.turns_where()]
    evaluator, label = wanted.evaluator, wanted.result
    if label in ("fail", "error"):
        return [*where, has(label)]
    if wanted.level == "conversation" or (evaluator and evaluator not in CHECKS):
        where.append(has(label) if label else has(*get_args(Label)))
    elif label and evaluator:
        where.append(check_is(evaluator, label))
    elif label:
        where.append(or_(turns.c.checks.contains(label[0]), has(label)))
    if label == "pass" and not evaluator:
        where.append(has("fail", "error") == false())
    return where
