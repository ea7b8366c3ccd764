"""What changed: one window against the one before it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from collector.store import outcomes, schema, trends, turns
from collector.store.browsing import Filter, results_of
from collector.store.outcomes import Outcome
from collector.store.sequence import time_of
from collector.store.trends import Buckets
from collector.web.causes import Case, Cause, rank_causes, rank_components
from collector.web.overview import DEFAULT_SECONDS, component_names, points_of
from collector.web.rates import Rate, Tally, evidence_of_drop, extra_failures, likeliest_drop, summed, tally_of
from collector.web.visit import Visit, moment
from evaluators.results import Result

# Of the failures and of the passes of each window: how many turns are opened, and how many stored bytes.
_CASES, _CASE_BYTES = 150, 500_000
_RECENT_SECONDS = 3 * 3600
_SHORTEST_BASELINE_SECONDS = 30 * 60
# Past this many verdicts around a drop, its minute or hour is exact enough.
_REFINED_UP_TO = 50_000
# Nearly four standard deviations, because the window may be the worst of many, and turns fail together.
_CLEAR_EVIDENCE = 7
_POINTS = 40


@dataclass(slots=True)
class Window:
    since: datetime
    until: datetime
    rate: Rate


@dataclass(slots=True)
class Changes:
    evaluator: str | None = None
    before: Window | None = None
    after: Window | None = None
    # Whether the window starts where the pass rate most likely dropped, and not where the request said.
    found_window: bool = False
    # Whether the rise in failures is more than chance.
    clear: bool = False
    extra_failures: float = 0
    # Whether the counts, and the causes' figures, are estimates from a sample.
    estimated: bool = False
    turns_read: int = 0
    causes: list[Cause] = field(default_factory=list)
    components: list[Cause] = field(default_factory=list)
    # Passes and failures for each of equal steps, from the start of `before` to the end of `after`.
    points: list[Tally] = field(default_factory=list)


@dataclass(slots=True)
class _Guess:
    """The evaluator whose failures rose most surely, and when."""

    # The evidence of a clear drop, then the number of failures.
    rank: tuple[float, float]
    evaluator: str
    split: float
    # The time in which to look more closely, unless it holds too many verdicts.
    around: tuple[float, float] | None


def changes(visit: Visit) -> Changes:
    """Without `since`, or with nothing before it, the window is looked for."""
    wanted = replace(visit.filter(), result=None)
    until = min(wanted.until or visit.now, visit.now)
    wanted = replace(wanted, until=until)
    if (since := wanted.since) and since < until:
        start = max(1, 2 * since - until)
        first = trends.first_after(visit.connection, start, visit.now) or until
        if first < since and (guess := _guess(visit, wanted, start, until, split=since)):
            compared = _compare(
                visit, replace(wanted, evaluator=guess.evaluator), start, since, until, found_window=False
            )
            if compared.before and compared.before.rate.pass_rate is not None:
                return compared
    oldest = since or until - DEFAULT_SECONDS
    starts = dict.fromkeys([max(oldest, until - _RECENT_SECONDS), oldest])
    guesses = [_guess(visit, wanted, start, until) for start in starts]
    guess = max(filter(None, guesses), key=lambda guess: guess.rank, default=None)
    if guess is None:
        return Changes(wanted.evaluator)
    wanted = replace(wanted, evaluator=guess.evaluator)
    split = _refine(visit, wanted, guess)
    start = split - max(until - split, _SHORTEST_BASELINE_SECONDS)
    return _compare(visit, wanted, start, split, until, found_window=True)


def _guess(visit: Visit, wanted: Filter, since: float, until: float, split: float | None = None) -> _Guess | None:
    first = trends.first_after(visit.connection, since, visit.now)
    if first is None or first >= until:
        return None
    buckets = Buckets.covering(first, until, visit.now, most=40)
    leave_out = () if wanted.evaluator else component_names(visit.runtime)
    found, guesses = trends.read(visit.connection, wanted, buckets, ["evaluator"], leave_out=leave_out), []
    for (evaluator,), counts in found.items():
        points = points_of(counts, buckets)
        if split is None:
            evidence, at = likeliest_drop(points) or (0, sorted(counts)[len(counts) // 2])
        else:
            at = max(0, round((split - buckets.start) / buckets.step))
            evidence = evidence_of_drop(summed(points[:at]), summed(points[at:]))
        # Where no step shows a drop, one may still hide within any of them.
        evidence, low, high = (evidence, max(0, at - 1), at + 1) if evidence > _CLEAR_EVIDENCE else (0, 0, buckets.size)
        if sum(total := summed(points)):
            begins, when, ends = (buckets.start + step * buckets.step for step in (low, at, high))
            few = sum(summed(points[low:high])) <= _REFINED_UP_TO
            guesses.append(_Guess((evidence, total[1]), evaluator, when, (begins, min(ends, until)) if few else None))
    return max(guesses, key=lambda guess: guess.rank, default=None)


def _refine(visit: Visit, wanted: Filter, guess: _Guess) -> float:
    """From the step of the tallies to the very turn."""
    nearby = outcomes.sample(visit.connection, wanted, *guess.around, visit.now) if guess.around else []
    # Turns that were checked together have one time, and cannot be split.
    by_time = defaultdict(list)
    for outcome in nearby:
        by_time[time_of(outcome.seq)].append(outcome)
    times = list(by_time)
    if drop := likeliest_drop([tally_of(together) for together in by_time.values()]):
        return (times[drop.position - 1] + times[drop.position]) / 2
    return guess.split if guess.rank[0] or len(times) < 2 else times[len(times) // 2] - 0.0005


def _compare(visit: Visit, wanted: Filter, start: float, split: float, until: float, *, found_window: bool) -> Changes:
    before = outcomes.sample(visit.connection, wanted, start, split, visit.now)
    after = outcomes.sample(visit.connection, wanted, split, until, visit.now)
    if found_window and before:
        start = time_of(before[0].seq)
    found = Changes(wanted.evaluator, _window(start, split, before), _window(split, until, after), found_window)
    steps: list[list[Outcome]] = [[] for _ in range(min(_POINTS, max(4, len(before + after) // 30)))]
    for outcome in before + after:
        steps[min(len(steps) - 1, int((time_of(outcome.seq) - start) / (until - start) * len(steps)))].append(outcome)
    found.points = [_effective(step) for step in steps]
    if before and after:
        found.extra_failures = max(0, extra_failures(tally_of(before), tally_of(after)))
        found.clear = evidence_of_drop(_effective(before), _effective(after)) > _CLEAR_EVIDENCE
        found.estimated = any(outcome.weight > 1 for outcome in before + after)
    if found.extra_failures:
        earlier, later = _cases(visit, wanted, before), _cases(visit, wanted, after)
        found.turns_read = len(earlier) + len(later)
        found.estimated |= found.turns_read < len(before) + len(after)
        if earlier and later:
            found.causes, found.components = rank_causes(earlier, later), rank_components(earlier, later)
    return found


def _window(since: float, until: float, sample: Sequence[Outcome]) -> Window:
    passed, failed = tally_of(sample)
    sure = Rate.of(*map(round, _effective(sample)))
    return Window(
        moment(since), moment(until), replace(Rate.of(round(passed), round(failed)), low=sure.low, high=sure.high)
    )


def _effective(sample: Sequence[Outcome]) -> Tally:
    """The counts of a plain sample that is as sure of its rate as this one, whose labels were thinned apart."""
    passed, failed = tally_of(sample)
    failures = sum(outcome.failed for outcome in sample)
    passes = len(sample) - failures
    if not passes or not failures:
        return passes, failures
    scale = (1 / passed + 1 / failed) / (1 / passes + 1 / failures)
    return passed * scale, failed * scale


def _cases(visit: Visit, wanted: Filter, sample: Sequence[Outcome]) -> list[Case]:
    chosen: dict[int, Outcome] = {}
    for failed in (True, False):
        alike = [outcome for outcome in sample if outcome.failed == failed]
        chosen |= {one.seq: one for one in outcomes.thin(visit.connection, alike, _CASES, _CASE_BYTES)}
    own: dict[int, Result] = {}
    components = defaultdict(list)
    for seq, result in results_of(visit.connection, [seq for seq in chosen if chosen[seq].failed], ["fail"]):
        if result.evaluator == wanted.evaluator:
            own[seq] = result
        elif result.name == wanted.evaluator:
            components[seq].append(result.evaluator)
    return [
        Case(stored, one.failed, one.weight, one.version, own.get(stored.seq), components[stored.seq])
        for stored in turns.load(visit.connection, schema.turns.c.seq.in_(chosen))
        for one in [chosen[stored.seq]]
    ]
