"""How well one evaluator's verdicts agree with known labels."""

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pydantic import BaseModel

_DRAWS = 2000


@dataclass(frozen=True, slots=True)
class LabelledVerdict:
    """A pass or a fail beside what it should have been. True is a pass."""

    id: str
    label: bool
    verdict: bool
    score: float | None = None
    threshold: float | None = None
    # Verdicts that tend to be wrong together (one task, one conversation) share a cluster.
    cluster: str | None = None
    reason: str = ""


class Confusion(BaseModel):
    """Named by the verdict: a false pass is a failure that the evaluator missed."""

    true_pass: int
    false_fail: int
    false_pass: int
    true_fail: int


class Estimate(BaseModel):
    """A figure with its 95% interval."""

    value: float
    low: float
    high: float


class BestThreshold(BaseModel):
    threshold: float
    balanced_accuracy: float
    lower_is_better: bool


class Report(BaseModel):
    """A figure is None where it is undefined, as balanced accuracy is until both labels occur."""

    total: int
    confusion: Confusion
    balanced_accuracy: Estimate | None
    kappa: Estimate | None
    # The threshold that most of the verdicts were given under.
    threshold: float | None
    best_threshold: BestThreshold | None
    disagreements: list[LabelledVerdict]


class _Cells(NamedTuple):
    true_pass: float
    false_fail: float
    false_pass: float
    true_fail: float


def calibrate(verdicts: Iterable[LabelledVerdict]) -> Report:
    """The same verdicts give the same figures, in whatever order they come."""
    verdicts = list(verdicts)
    cells = _count(verdicts)
    draws = _resample(verdicts) if verdicts else []
    thresholds = Counter(each.threshold for each in verdicts if each.threshold is not None)
    threshold = max(sorted(thresholds), key=thresholds.__getitem__, default=None)
    return Report(
        total=len(verdicts),
        confusion=Confusion(**cells._asdict()),
        balanced_accuracy=_estimate(_balanced_accuracy, cells, draws),
        kappa=_estimate(_kappa, cells, draws),
        threshold=threshold,
        best_threshold=None if threshold is None else _best_threshold(verdicts, threshold),
        disagreements=[each for each in verdicts if each.label != each.verdict],
    )


def _count(verdicts: Iterable[LabelledVerdict]) -> _Cells:
    cells = [0, 0, 0, 0]
    for each in verdicts:
        cells[2 * (not each.label) + (not each.verdict)] += 1
    return _Cells(*cells)


def _balanced_accuracy(cells: _Cells) -> float | None:
    good, bad = cells.true_pass + cells.false_fail, cells.false_pass + cells.true_fail
    return (cells.true_pass / good + cells.true_fail / bad) / 2 if good and bad else None


def _kappa(cells: _Cells) -> float | None:
    true_pass, false_fail, false_pass, true_fail = cells
    by_chance = (true_pass + false_pass) * (false_pass + true_fail) + (true_pass + false_fail) * (
        false_fail + true_fail
    )
    return 2 * (true_pass * true_fail - false_pass * false_fail) / by_chance if by_chance else None


def _resample(verdicts: Sequence[LabelledVerdict]) -> list[_Cells]:
    """A Bayesian bootstrap over clusters, with half a cluster added to each cell (Jeffreys' prior).

    The prior keeps ten agreements out of ten from reading as certainty, as they would in a plain bootstrap.
    Clusters with equal counts share one gamma weight, so the cost does not grow with their number.
    """
    clusters: defaultdict[str | int, list[LabelledVerdict]] = defaultdict(list)
    for position, each in enumerate(verdicts):
        clusters[position if each.cluster is None else each.cluster].append(each)
    kinds = sorted(Counter(map(_count, clusters.values())).items())
    mean_size = len(verdicts) / len(clusters)
    gamma = random.Random(0).gammavariate
    draws = []
    for _ in range(_DRAWS):
        true_pass, false_fail, false_pass, true_fail = (gamma(0.5, mean_size) for _ in range(4))
        for cells, repeats in kinds:
            weight = gamma(repeats, 1)
            true_pass += weight * cells.true_pass
            false_fail += weight * cells.false_fail
            false_pass += weight * cells.false_pass
            true_fail += weight * cells.true_fail
        draws.append(_Cells(true_pass, false_fail, false_pass, true_fail))
    return draws


def _estimate(figure: Callable[[_Cells], float | None], cells: _Cells, draws: list[_Cells]) -> Estimate | None:
    value = figure(cells)
    if value is None:
        return None
    values = sorted(drawn for drawn in map(figure, draws) if drawn is not None)
    tail = len(values) // 40
    return Estimate(value=value, low=min(value, values[tail]), high=max(value, values[-1 - tail]))


def _lower_is_better(verdicts: Iterable[LabelledVerdict]) -> bool:
    """Read from the verdicts themselves: a severity passes under its threshold and fails above it."""
    votes = 0
    for each in verdicts:
        if each.score is not None and each.threshold is not None and each.score != each.threshold:
            votes += 1 if (each.score < each.threshold) == each.verdict else -1
    return votes > 0


def _best_threshold(verdicts: Sequence[LabelledVerdict], current: float) -> BestThreshold | None:
    """The threshold with the highest balanced accuracy. Of equals, the one nearest to the current."""
    lower_is_better = _lower_is_better(verdicts)
    counts = Counter((each.score, each.label) for each in verdicts if each.score is not None)
    scores = {score for score, _ in counts}
    good, bad = (sum(counts[score, label] for score in scores) for label in (True, False))
    if not good or not bad:
        return None
    candidates = []
    true_pass = false_pass = 0
    for threshold in sorted(scores | {current}, reverse=not lower_is_better):
        true_pass += counts[threshold, True]
        false_pass += counts[threshold, False]
        # Passing everything is no advice.
        if threshold == current or true_pass + false_pass < good + bad:
            # Whole numbers, so that equals are equal.
            merit = true_pass * bad + (bad - false_pass) * good
            candidates.append((merit, -abs(threshold - current), threshold))
    merit, _, best = max(candidates)
    return BestThreshold(threshold=best, balanced_accuracy=merit / (2 * good * bad), lower_is_better=lower_is_better)
