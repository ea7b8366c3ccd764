"""The shipped drop alert in NumPy, fast enough for years of traffic. A test holds it to the PromQL, minute by minute.

Index t of every array is the evaluation at the end of minute t - 1. NaN stands for an absent series.
"""

from dataclasses import astuple
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from benchmarks.alerting_traffic import Counts, Floats
from monitoring import statistics as shipped

Flags = NDArray[np.bool_]
Value = TypeVar("Value", bound=np.generic)


class _Window:
    def __init__(self, sums: Floats) -> None:
        passes, self.fails, pass_pass, pass_fail, self.fail_fail = sums
        self.verdicts: Floats = np.where(passes + self.fails > 0, passes + self.fails, np.nan)
        self.rate = p = passes / self.verdicts
        shared = self.fail_fail * p**2 + pass_pass * (1 - p) ** 2 - pass_fail * p * (1 - p)
        self.design_effect = np.fmax(1, 1 + 2 * shared / (self.verdicts * p * (1 - p)))

    def effective(self, day: "_Window") -> Floats:
        own = self.design_effect / shipped.DESIGN_EFFECT_SLACK
        design_effect: Floats = np.where(np.isnan(day.verdicts), own, np.fmax(own, day.design_effect))
        return self.verdicts / design_effect


class DropAlert:
    """`firing` is the state at each evaluation. `evidence` holds each window's log-likelihood ratio."""

    def __init__(self, counts: Counts) -> None:
        totals = _totals(counts)
        self._tiles = totals - _shifted(totals, shipped.TILE, 0)
        self.firing: Flags = np.zeros(totals.shape[1], dtype=bool)
        with np.errstate(divide="ignore", invalid="ignore"):
            self._windows = {w: _Window(totals - _shifted(totals, w, 0)) for w in shipped.SHORT_WINDOWS}
            self._windows |= {w: _Window(_sum_of_tiles(self._tiles, w)) for w in shipped.LONG_WINDOWS}
            # The state feeds back into the baseline, so all that follows a change of state is computed again.
            now = 0
            while (changes := np.flatnonzero(self._next_state()[now:] != self.firing[now:])).size:
                now += int(changes[0])
                self.firing[now:] = not self.firing[now]
                now += 1

    def _next_state(self) -> Flags:
        was_firing = _shifted(self.firing, 1, False)
        day, recent = (_Window(_sum_of_tiles(self._tiles * ~was_firing, w)) for w in shipped.BASELINES.values())
        weight = 1 / (1 / shipped.BASELINE_CAP + 1 / day.effective(day))
        limit = day.rate - shipped.MIN_DROP
        minutes_fired: NDArray[np.int64] = np.cumsum(was_firing)
        starts, judged, recovered = (np.zeros_like(self.firing) for _ in range(3))
        self.evidence: dict[int, Floats] = {}
        for minutes, window in self._windows.items():
            fired, effective = minutes_fired - _shifted(minutes_fired, minutes, 0), window.effective(day)
            baseline = np.fmin(day.rate, recent.rate) if minutes in shipped.SHORT_WINDOWS else day.rate
            self.evidence[minutes] = _evidence(
                window.rate, effective, _shifted(baseline, minutes, np.nan), _shifted(weight, minutes, np.nan)
            )
            spread = window.fails**2 / (window.fails + 2 * window.fail_fail) >= shipped.MIN_CONVERSATIONS
            starts |= (self.evidence[minutes] >= shipped.EVIDENCE) & spread & (fired == 0)
            margin = shipped.RECOVERY * np.sqrt(limit * (1 - limit) / effective) * (minutes != shipped.WINDOWS[-1])
            recovered |= (window.rate - limit > margin) & (fired == minutes)
            judged |= ~np.isnan(window.rate + limit)
        return starts | (was_firing & judged & ~recovered)


def fixed_threshold(counts: Counts, threshold: float) -> Flags:
    """The usual rule, for comparison: under the threshold over 15 minutes with at least 10 verdicts, for 5 minutes."""
    totals = _totals(counts)
    passes, fails = (totals - _shifted(totals, 15, 0))[:2]
    under = np.cumsum((passes + fails >= 10) & (passes < threshold * (passes + fails)))
    return np.asarray(under - _shifted(under, 6, 0) == 6)


def _evidence(rate: Floats, verdicts: Floats, baseline: Floats, weight: Floats) -> Floats:
    evidence = np.full_like(rate, np.nan)
    sizeable = baseline - rate >= shipped.MIN_DROP
    p, n, b, m = rate[sizeable], verdicts[sizeable], baseline[sizeable], weight[sizeable]
    pooled = (n * p + m * b) / (n + m)
    evidence[sizeable] = n * _divergence(p, pooled) + m * _divergence(b, pooled)
    return evidence


def _divergence(rate: Floats, reference: Floats) -> Floats:
    return np.log((rate / reference) ** rate * ((1 - rate) / (1 - reference)) ** (1 - rate))


def _totals(counts: Counts) -> Floats:
    return np.pad(np.cumsum(astuple(counts), axis=1), ((0, 0), (1, 0)))


def _sum_of_tiles(tiles: Floats, minutes: int) -> Floats:
    """A subquery: the tiles that end on a multiple of their length, from `minutes` ago to now."""
    totals = np.cumsum(tiles * (np.arange(tiles.shape[1]) % shipped.TILE == 0), axis=1)
    return np.asarray(totals - _shifted(totals, minutes + 1, 0))


def _shifted(values: NDArray[Value], minutes: int, fill: float) -> NDArray[Value]:
    result = np.full_like(values, fill)
    result[..., minutes:] = values[..., :-minutes]
    return result
