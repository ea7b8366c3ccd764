"""Every agent's pass rates over time."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from collector.runtime import Runtime
from collector.store import trends, unscored
from collector.store.trends import Buckets, Counts
from collector.web.rates import Rate, Tally, likeliest_drop
from collector.web.states import skipped
from collector.web.visit import Visit, moment
from evaluators.checks import CHECKS

DEFAULT_SECONDS = 24 * 3600
_SHORTEST_SECONDS = 5 * 60
_POINTS = 36
# Chance gives this much less than once in a thousand series, even with the best of their points picked.
_DROP_EVIDENCE = 12
_DROP_SIZE = 0.03
_BY = ("service", "environment", "agent", "evaluator", "level")


@dataclass(slots=True)
class Trend:
    evaluator: str
    level: str
    component: bool
    rate: Rate
    not_applicable: int
    errors: int
    # Passes and failures for each step of time.
    points: list[Tally]
    dropped_at: datetime | None


@dataclass(slots=True)
class Agent:
    service: str
    environment: str
    agent: str
    evaluators: list[Trend]


def overview(visit: Visit) -> dict[str, Any]:
    """Components are left out until an agent or an evaluator is named."""
    wanted, now = visit.filter(), visit.now
    until = min(wanted.until or now, now)
    since = min(wanted.since or until - DEFAULT_SECONDS, until - 1)
    first = trends.first_after(visit.connection, since, now)
    # A young store's few minutes would otherwise be one point at the edge of a day.
    buckets = Buckets.covering(max(since, min(first or since, until - _SHORTEST_SECONDS)), until, now, most=_POINTS)
    components = component_names(visit.runtime)
    leave_out = () if wanted.agent or wanted.evaluator else components
    found = trends.read(visit.connection, replace(wanted, until=until), buckets, _BY, leave_out=leave_out)
    agents: dict[tuple[str, ...], Agent] = {}
    for key in sorted(found, key=lambda key: (key[4] == "sub_agent", _place(key[3]), key)):
        service, environment, name, evaluator, level = key
        agent = agents.setdefault(key[:3], Agent(service, environment, name, []))
        agent.evaluators.append(_trend(evaluator, level, evaluator in components, found[key], buckets))
    empty = not agents and trends.first_after(visit.connection, 1, now) is None
    return {
        "since": moment(buckets.start),
        "until": moment(until),
        "step_seconds": buckets.step,
        "agents": sorted(agents.values(), key=_urgency),
        "arrivals": _arrivals(visit) if empty else None,
    }


def component_names(runtime: Runtime) -> set[str]:
    return {series.evaluator for criterion in runtime.suite.criteria for series in criterion.series if series.component}


def points_of(counts: Mapping[int, Counts], buckets: Buckets) -> list[Tally]:
    return [counts[at][:2] if at in counts else (0, 0) for at in range(buckets.size)]


def _trend(evaluator: str, level: str, component: bool, counts: Mapping[int, Counts], buckets: Buckets) -> Trend:
    total, points = trends.total(counts.values()), points_of(counts, buckets)
    dropped_at = None
    if (drop := likeliest_drop(points)) and drop.evidence > _DROP_EVIDENCE:
        after = trends.total([count for at, count in counts.items() if at >= drop.position])
        earlier = (total.failed - after.failed) / (total.passed + total.failed - after.passed - after.failed)
        if after.failed / (after.passed + after.failed) - earlier > _DROP_SIZE:
            dropped_at = moment(buckets.start + drop.position * buckets.step)
    return Trend(
        evaluator, level, component, Rate.of(*total[:2]), total.not_applicable, total.errors, points, dropped_at
    )


def _place(evaluator: str) -> int:
    return CHECKS.index(evaluator) if evaluator in CHECKS else -1


def _urgency(agent: Agent) -> tuple[bool, int, str]:
    """Those with a drop, then the busiest."""
    verdicts = max(trend.rate.passed + trend.rate.failed for trend in agent.evaluators)
    return not any(trend.dropped_at for trend in agent.evaluators), -verdicts, agent.agent


def _arrivals(visit: Visit) -> dict[str, Any]:
    """What has come so far, before the first turn."""
    return {
        "spans": int(visit.runtime.metrics.registry.get_sample_value("spanjudge_spans_received_total") or 0),
        "waiting_trace": unscored.latest_waiting(visit.connection),
        **skipped(visit, 5),
    }
