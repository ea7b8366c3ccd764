"""A uniform sample of one evaluator's passes or failures."""

from dataclasses import replace
from itertools import count
from math import isqrt
from typing import NamedTuple

from sqlalchemy import Connection, false, null, select, true

from collector.store import trends
from collector.store.browsing import Filter, check_is
from collector.store.schema import results, turns
from collector.store.sequence import seq_at
from evaluators.checks import CHECKS

# About how many outcomes of each label are read, and how many of other agents' may be passed over for them.
_WANTED, _PASSED_OVER = 1500, 15_000


class Outcome(NamedTuple):
    seq: int
    failed: bool
    # How many outcomes this one stands for.
    weight: float
    size: int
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
        _thinned(connection, within, "pass", one_pass_in) + _thinned(connection, within, "fail", one_failure_in)
    )


def _thinned(connection: Connection, wanted: Filter, label: str, one_in: int) -> list[Outcome]:
    stride, evaluator = _prime_from(one_in), wanted.evaluator or ""
    if evaluator in CHECKS and label == "pass":
        seq, where = turns.c.seq, [check_is(evaluator, label), turns.c.late == false(), *wanted.turns_where()]
        query = select(seq, turns.c.size, null())
    else:
        seq = results.c.turn_seq
        where = [results.c.evaluator == evaluator, results.c.label == label]
        where += [results.c.sample.in_(trends.UNBIASED), results.c.counted == true()]
        # Correlated, so that no planner starts from the turns.
        size = select(turns.c.size).where(turns.c.seq == seq, *wanted.turns_where()).scalar_subquery()
        query = select(seq, size, null() if evaluator in CHECKS else results.c.version)
    query = query.where(seq >= seq_at(wanted.since or 0), seq < seq_at(wanted.until or 0), seq % stride == 0, *where)
    rows = connection.execute(query).all()
    return [Outcome(seq, label == "fail", stride, size, version) for seq, size, version in rows if size is not None]


def _prime_from(least: int) -> int:
    """So that no rhythm in the traffic falls in step with the stride."""
    if least < 3:
        return 1
    return next(n for n in count(least) if all(n % divisor for divisor in range(2, isqrt(n) + 1)))
