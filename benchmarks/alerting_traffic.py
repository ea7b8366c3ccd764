"""Simulated conversations, reduced to what the service's counters would gain in each minute."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
DAY = 1440
MINUTES_BETWEEN_TURNS = 1.0


@dataclass(frozen=True)
class Scenario:
    per_minute: float
    # The correlation between two verdicts of one conversation.
    correlation: float = 0.0
    # How far a pass rate of 90% moves each way over a day. Other rates move by the same share of their failures.
    swing: float = 0.0
    # The mean of a geometric distribution.
    turns_per_conversation: float = 4.0


@dataclass(frozen=True)
class Counts:
    """One evaluator's verdicts, and its pairs of verdicts within a conversation, by minute."""

    passes: Floats
    fails: Floats
    pass_pass: Floats
    pass_fail: Floats
    fail_fail: Floats


class Traffic:
    """One agent's turns. Each call of `verdicts` is another evaluator's view of them."""

    def __init__(self, scenario: Scenario, minutes: int, random: np.random.Generator) -> None:
        self._scenario, self._minutes, self._random = scenario, minutes, random
        conversations = random.poisson(scenario.per_minute * minutes / scenario.turns_per_conversation)
        self._lengths = random.geometric(1 / scenario.turns_per_conversation, conversations)
        self._firsts = np.cumsum(self._lengths) - self._lengths
        starts = np.repeat(np.sort(random.uniform(0, minutes, conversations)), self._lengths)
        self._time = starts + self._earlier(random.exponential(MINUTES_BETWEEN_TURNS, len(starts)))
        self._minute = self._time.astype(np.intp)
        self._position = self._earlier(np.ones(len(starts)))
        hour = 2 * np.pi * (np.arange(self._minute.max(initial=0) + 1) / DAY + random.random())
        self._time_of_day = (1 + scenario.swing / 0.1 * np.sin(hour))[self._minute]
        self._turns, self._pairs = self._by_minute(None), self._by_minute(self._position)

    def verdicts(self, pass_rate: float, drop: tuple[float, float, float] | None = None) -> Counts:
        """`drop` is a first minute, a last minute, and how much lower the pass rate is between them."""
        risk = (1 - pass_rate) * self._time_of_day
        if drop:
            start, end, size = drop
            risk = risk + size * ((start <= self._time) & (self._time < end))
        failed = self._luck() < risk
        failed_before = self._earlier(failed.astype(np.float64))
        minute, before, position = self._minute[failed], failed_before[failed], self._position[failed]
        fails, fail_fail = self._by_minute(None, minute), self._by_minute(before, minute)
        pass_fail = self._by_minute(failed_before) + self._by_minute(position, minute) - 2 * fail_fail
        return Counts(self._turns - fails, fails, self._pairs - pass_fail - fail_fail, pass_fail, fail_fail)

    def _luck(self) -> Floats:
        """A turn draws its own luck or shares its conversation's, which leaves the pass rate as it is."""
        own = self._random.random(len(self._time))
        if not self._scenario.correlation:
            return own
        shared = np.repeat(self._random.random(len(self._lengths)), self._lengths)
        return np.where(self._random.random(len(own)) < self._scenario.correlation**0.5, shared, own)

    def _earlier(self, values: Floats) -> Floats:
        """For each turn, the sum over the earlier turns of its conversation."""
        running: Floats = np.cumsum(values) - values
        running -= np.repeat(running[self._firsts], self._lengths)
        return running

    def _by_minute(self, weights: Floats | None, minute: NDArray[np.intp] | None = None) -> Floats:
        totals = np.bincount(self._minute if minute is None else minute, weights, self._minutes)
        return totals[: self._minutes].astype(np.float64)
