"""A uniform sample of one evaluator's passes or failures."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, count
from math import isqrt
from random import Random
from typing import NamedTuple

from sqlalchemy import Connection, false, func, select

from collector.store import trends
from collector.store.browsing import Filter, check_is
from collector.store.schema import results, turn_bodies, turns
from collector.store.sequence import seq_at
from collector.store.tallies import UNBIASED
from evaluators.checks import CHECKS

# About how many outcomes of each label are read, and how many of other agents' may be passed over for them.
_WANTED, _PASSED_OVER = 1500, 15_000


class Outcome(NamedTuple):
    seq: int
    failed: bool
    # How many outcomes this one stands for.
    weight: float
    # None for a check.
    version: str | None


def sample(connection: Connection, wanted: Filter, since: float, until: float, now: float) -> list[Outcome]:
    """Oldest first, of the unbiased samples only. Failures are thinned apart from passes, so rare ones all show."""
    buckets = trends.Buckets.covering(since, until, now, most=20)
    everyone = Filter(evaluator=wanted.evaluator)
    own, of_all = (trends.count(connection, replace(each, until=until), buckets) for each in (wanted, everyone))
    check = wanted.evaluator in CHECKS
    one_pass_in = max(own.passed // _WANTED, 0 if check else of_all.passed // _PASSED_OVER)
    one_failure_in = max(own.failed // _WANTED, of_all.failed // _PASSED_OVER)
    within = replace(wanted, since=since, until=until)
    return sorted(
        _every_nth(connection, within, "pass", one_pass_in) | _every_nth(connection, within, "fail", one_failure_in)
    )


def thin(connection: Connection, outcomes: Sequence[Outcome], most: int, most_bytes: int) -> list[Outcome]:
    """A random few whose bodies can be read quickly. Together they weigh as much as all."""
    drawn = Random(0).sample(outcomes, min(most, len(outcomes)))
    lengths = select(turn_bodies.c.seq, func.length(turn_bodies.c.data))
    sizes = dict(connection.execute(lengths.where(turn_bodies.c.seq.in_([one.seq for one in drawn]))).all())
    drawn = drawn[: 1 + sum(total < most_bytes for total in accumulate(sizes.get(one.seq, 0) for one in drawn))]
    return [one._replace(weight=one.weight * len(outcomes) / len(drawn)) for one in drawn]


def _every_nth(connection: Connection, wanted: Filter, label: str, one_in: int) -> set[Outcome]:
    """Only an index is scanned. The rest is asked in a column, so that every planner looks up just what remains."""
    stride, evaluator = _prime_from(one_in), wanted.evaluator or ""
    check = evaluator in CHECKS
    if check and label == "pass":
        scanned = turns.alias()
        seq, where = scanned.c.seq, [scanned.c.agent == wanted.agent] if wanted.agent else []
    else:
        scanned = results.alias()
        seq, where = scanned.c.turn_seq, [scanned.c.evaluator == evaluator, scanned.c.label == label]
    own = select(turns.c.checks).where(turns.c.seq == seq, *wanted.turns_where()).correlate(scanned)
    if check:
        match = own.where(check_is(evaluator, label), turns.c.late == false())
    else:
        match = select(results.c.version).filter_by(turn_seq=seq, evaluator=evaluator, label=label, counted=True)
        match = match.where(results.c.sample.in_(UNBIASED), own.exists()).limit(1)
    where += [seq >= seq_at(wanted.since or 0), seq < seq_at(wanted.until or 0), seq % stride == 0]
    rows = connection.execute(select(seq, match.scalar_subquery()).where(*where)).all()
    return {Outcome(seq, label == "fail", stride, None if check else found) for seq, found in rows if found is not None}


def _prime_from(least: int) -> int:
    """So that no rhythm in the traffic falls in step with the stride."""
    if least < 3:
        return 1
    return next(n for n in count(least) if all(n % divisor for divisor in range(2, isqrt(n) + 1)))
