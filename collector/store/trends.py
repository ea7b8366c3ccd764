"""Counts of results over time, read from the tallies."""

import math
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, func, select

from collector.store.browsing import Filter
from collector.store.schema import tallies
from collector.store.tallies import HOUR, MINUTE, MINUTES_KEPT_SECONDS, UNBIASED

_STEPS = (*(MINUTE * n for n in (1, 2, 5, 10)), *(HOUR * n for n in (1, 2, 3, 6, 12, 24)))


class Buckets(NamedTuple):
    start: int
    step: int
    size: int

    @property
    def end(self) -> int:
        return self.start + self.step * self.size

    @classmethod
    def covering(cls, since: float, until: float, now: float, *, most: int) -> "Buckets":
        """Whole minutes or hours, about `most` of them at most."""
        steps = [step for step in _STEPS if step >= HOUR or since > now - MINUTES_KEPT_SECONDS]
        least = (until - since) / most
        step = next((step for step in steps if step >= least), math.ceil(least / steps[-1]) * steps[-1])
        width = _width(step)
        start = int(since // width * width)
        return cls(start, step, max(1, math.ceil((until - start) / step)))


class Counts(NamedTuple):
    passed: int = 0
    failed: int = 0
    not_applicable: int = 0
    errors: int = 0


def read(
    connection: Connection,
    wanted: Filter,
    buckets: Buckets,
    by: Sequence[str],
    *,
    leave_out: Collection[str] = (),
) -> dict[tuple[str, ...], dict[int, Counts]]:
    """For each combination of the columns `by`, its counts by bucket. `leave_out` names evaluators."""
    width = _width(buckets.step)
    bucket = ((tallies.c.start - buckets.start) // buckets.step).label("bucket")
    keys = [tallies.c[name] for name in by]
    query = select(bucket, *(func.sum(tallies.c[name]) for name in Counts._fields), *keys).where(
        tallies.c.width == width,
        tallies.c.start >= buckets.start,
        tallies.c.start < math.ceil(min(buckets.end, wanted.until or buckets.end)),
        tallies.c.evaluator.not_in(leave_out),
        tallies.c.sample.in_(UNBIASED),
        *_where(wanted),
    )
    found: dict[tuple[str, ...], dict[int, Counts]] = {}
    for row in connection.execute(query.group_by("bucket", *keys)).all():
        found.setdefault(row[5:], {})[row[0]] = Counts(*map(int, row[1:5]))
    return found


def count(connection: Connection, wanted: Filter, buckets: Buckets) -> Counts:
    return total(read(connection, wanted, buckets, ()).get((), {}).values())


def first_after(connection: Connection, since: float, now: float) -> float | None:
    """When results begin, to the minute or the hour, if not before `since`."""
    width = MINUTE if since > now - MINUTES_KEPT_SECONDS else HOUR
    starts = select(func.min(tallies.c.start)).where(tallies.c.width == width, tallies.c.start > int(since) - width)
    first = connection.scalar(starts)
    if first is not None and width == HOUR and first > now - MINUTES_KEPT_SECONDS:
        return first_after(connection, first, now) or first
    return None if first is None else max(first, since)


def total(counts: Collection[Counts]) -> Counts:
    return Counts(*map(sum, zip(*counts, strict=True)))


def _width(step: int) -> int:
    return MINUTE if step < HOUR else HOUR


def _where(wanted: Filter) -> list[ColumnElement[Any]]:
    named = {"evaluator": wanted.evaluator, "level": wanted.level}
    return wanted.agents_in(tallies) + [tallies.c[name] == value for name, value in named.items() if value]
