"""Pass rates with their intervals, and where in time one dropped."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import log
from typing import NamedTuple, Protocol

from evaluators.statistics import wilson_interval

# Passes and failures. A sample's are weighted, and so not whole.
Tally = tuple[float, float]


@dataclass(frozen=True, slots=True)
class Rate:
    passed: int
    failed: int
    # With its 95% interval. None without a verdict.
    pass_rate: float | None
    low: float
    high: float

    @classmethod
    def of(cls, passed: int, failed: int) -> "Rate":
        total = passed + failed
        return cls(passed, failed, passed / total if total else None, *wilson_interval(passed, total))


class Weighted(Protocol):
    """A sampled verdict, which stands for `weight` of them."""

    @property
    def failed(self) -> bool: ...

    @property
    def weight(self) -> float: ...


class Drop(NamedTuple):
    evidence: float
    # The first position after it.
    position: int


def surprise(tally: Tally, expected_failure_rate: float) -> float:
    """The log-likelihood ratio of the observed rate against the expected one."""
    passed, failed = tally
    total = passed + failed
    pairs = ((failed, expected_failure_rate), (passed, 1 - expected_failure_rate))
    return sum(count * log(count / (total * rate)) for count, rate in pairs if count > 0 and rate > 0)


def evidence_of_drop(before: Tally, after: Tally) -> float:
    """The log-likelihood ratio of two rates against one; 0 unless failures rose."""
    if after[1] * before[0] <= before[1] * after[0]:
        return 0
    pooled = (before[1] + after[1]) / (sum(before) + sum(after))
    return surprise(before, pooled) + surprise(after, pooled)


def extra_failures(before: Tally, after: Tally) -> float:
    """How many more there were than at the earlier rate."""
    return after[1] - before[1] / sum(before) * sum(after)


def summed(tallies: Iterable[Tally]) -> Tally:
    passed = failed = 0.0
    for more_passed, more_failed in tallies:
        passed, failed = passed + more_passed, failed + more_failed
    return passed, failed


def tally_of(sample: Iterable[Weighted]) -> Tally:
    return summed((0, one.weight) if one.failed else (one.weight, 0) for one in sample)


def likeliest_drop(series: Sequence[Tally]) -> Drop | None:
    all_passed, all_failed = summed(series)
    best, passed, failed = None, 0.0, 0.0
    for position, (more_passed, more_failed) in enumerate(series):
        if more_passed or more_failed:
            evidence = evidence_of_drop((passed, failed), (all_passed - passed, all_failed - failed))
            if evidence > (best.evidence if best else 0):
                best = Drop(evidence, position)
        passed, failed = passed + more_passed, failed + more_failed
    return best
