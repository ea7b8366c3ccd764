"""Every Prometheus metric. Series exist at zero before their first event, or `rate` would miss it."""

import threading
from collections import Counter as Counts
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import product
from typing import NamedTuple, get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, disable_created_metrics

from collector.reasons import Skip
from collector.receiver.refusals import Outcome
from collector.store.agents import AgentLabels
from collector.store.tallies import Series
from evaluators.results import Label, Result

AGENT = ("service", "environment", "agent")
SERIES = (*AGENT, "evaluator", "level", "sample")
PAIRS = ("pass_pass", "pass_fail", "fail_fail")
QUEUES = ("assembly", "judge", "export", "forward")
SIGNALS = ("traces", "logs")


class Evaluator(NamedTuple):
    """A check, a criterion or a composite's component, at one level."""

    name: str
    criterion: str
    kind: str
    version: str
    level: str
    sample: str


class Counted:
    """What one transaction adds to the metrics. It is applied once that has committed."""

    def __init__(self) -> None:
        self.turns: Counts[AgentLabels] = Counts()
        self.results: Counts[tuple[Series, str]] = Counts()
        self.failed_traces: dict[Series, str] = {}
        self.scores: list[tuple[Series, float, str]] = []
        self.pairs: dict[tuple[Series, str], int] = defaultdict(int)
        self.skips: Counts[Skip] = Counts()
        self.waits: list[tuple[str, float]] = []
        self.late_spans = 0

    def add_result(self, series: Series, result: Result, trace_id: str, *, scored: bool) -> None:
        self.results[series, result.label] += 1
        if result.label == "fail":
            self.failed_traces[series] = trace_id
        if scored and result.score is not None:
            self.scores.append((series, result.score, trace_id))

    def add_pairs(self, series: Series, label: str, verdicts: dict[str, list[int]]) -> None:
        """Pair a verdict with its conversation's earlier ones, from which alerts learn how turns fail together."""
        if not (failed := label == "fail") and label != "pass":
            return
        whose = f"{series.labels.agent} {series.evaluator}" if series.labels.sub_agent else series.evaluator
        passes, failures = verdicts.get(whose, (0, 0))
        verdicts[whose] = [passes, failures + 1] if failed else [passes + 1, failures]
        if passes:
            self.pairs[series, PAIRS[failed]] += passes
        if failures:
            self.pairs[series, PAIRS[failed + 1]] += failures


class Metrics:
    def __init__(self, registry: CollectorRegistry, evaluators: Sequence[Evaluator]) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        ProcessCollector(registry=registry)
        self.registry = registry
        self._evaluators = evaluators
        self._agents: set[AgentLabels] = set()
        self._series: set[Series] = set()
        self._lock = threading.Lock()

        def counter(name: str, meaning: str, **labels: Iterable[str]) -> Counter:
            metric = Counter(f"spanjudge_{name}", meaning, list(labels), registry=registry)
            for values in product(*labels.values()) if labels else ():
                metric.labels(*values)
            return metric

        def gauge(name: str, meaning: str, *labels: str) -> Gauge:
            return Gauge(f"spanjudge_{name}", meaning, labels, registry=registry)

        def histogram(name: str, meaning: str, buckets: Sequence[float], *labels: str) -> Histogram:
            return Histogram(f"spanjudge_{name}", meaning, labels, buckets=buckets, registry=registry)

        self.spans_received = counter("spans_received", "Spans acknowledged.")
        self.logs_received = counter("log_records_received", "GenAI log records acknowledged.")
        self.requests = counter(
            "requests", "OTLP requests.", transport=("grpc", "http"), signal=(*SIGNALS, "metrics"), outcome=Outcome
        )
        self.spans_dropped = counter("spans_dropped", "Spans left out.", reason=("invalid_id", "late", "own"))
        self.skipped = counter("skipped", "Traces, runs and turns that were not scored or not judged.", reason=Skip)
        self.turns = counter("turns", "Turns converted and checked.", **dict.fromkeys(AGENT, ()))
        self.evaluations = counter("evaluations", "Results.", **dict.fromkeys((*SERIES, "result"), ()))
        self.scores = histogram("score", "Criteria's scores.", (0, 1, 2, 3, 4, 5, 7), *SERIES)
        self.pairs = counter(
            "verdict_pairs",
            "Pairs of verdicts within one conversation.",
            **dict.fromkeys((*AGENT, "evaluator", "level", "pair"), ()),
        )
        self.judge_tokens = counter("judge_tokens", "Tokens that the judge used.", kind=("input", "output"))
        self.judge_cached_tokens = counter("judge_cached_tokens", "Input tokens served from the provider's cache.")
        self.judge_calls = counter("judge_calls", "Calls to the judge.", outcome=("ok", "invalid", "unavailable"))
        self.judge_duration = histogram(
            "judge_duration_seconds", "Time that the judge took to answer.", (0.25, 0.5, 1, 2, 4, 8, 15, 30, 60, 120)
        )
        self.time_to_score = histogram(
            "time_to_score_seconds",
            "Time from the arrival of a turn's last span to its results.",
            (1, 2.5, 5, 6.5, 8, 10, 15, 30, 60, 300, 900, 3600),
            "stage",
        )
        self.exports = counter(
            "exports",
            "Outbox entries.",
            destination=("export", "forward"),
            signal=SIGNALS,
            outcome=("sent", "failed", "dropped"),
        )
        self.turns_removed = counter("turns_removed", "Turns deleted by retention.", reason=("age", "size"))
        self.backlog = gauge("backlog", "Overdue spans, waiting jobs and outbox entries.", "queue")
        self.backlog_age = gauge("backlog_age_seconds", "How long the oldest item is overdue.", "queue")
        self.sampling_rate = gauge("sampling_rate", "Share of new conversations that go to the judge.", "kind")
        self.budget_tokens = gauge("budget_tokens", "The hourly budget, and the last hour's spending.", "kind")
        self.store_bytes = gauge("store_bytes", "The store's content, and its cap.", "kind")
        self.store_up = gauge("store_up", "Whether this replica reaches the store.")

        for stage in ("checks", "judge"):
            self.time_to_score.labels(stage)
        for queue in QUEUES:
            self.backlog.labels(queue)
            self.backlog_age.labels(queue)
        info = gauge("evaluator_info", "The evaluators in use.", "evaluator", "criterion", "kind", "version")
        for evaluator in evaluators:
            info.labels(evaluator.name, evaluator.criterion, evaluator.kind, evaluator.version).set(1)

    def apply(self, counted: Counted) -> None:
        with self._lock:
            for labels in {*counted.turns, *(series.labels for series, _ in counted.results)}:
                self._introduce(labels)
            for labels, count in counted.turns.items():
                self.turns.labels(*labels[:3]).inc(count)
            for (series, label), count in counted.results.items():
                self._create(series)
                exemplar = {"trace_id": counted.failed_traces[series]} if label == "fail" else None
                self.evaluations.labels(*_values(series), label).inc(count, exemplar)
            for series, score, trace_id in counted.scores:
                self.scores.labels(*_values(series)).observe(score, {"trace_id": trace_id})
            for (series, pair), count in counted.pairs.items():
                self.pairs.labels(*_values(series)[:-1], pair).inc(count)
        for reason, count in counted.skips.items():
            self.skipped.labels(reason).inc(count)
        stages = {stage: self.time_to_score.labels(stage) for stage in ("checks", "judge")}
        for stage, seconds in counted.waits:
            stages[stage].observe(seconds)
        self.spans_dropped.labels("late").inc(counted.late_spans)

    def introduce(self, agents: Collection[AgentLabels]) -> None:
        with self._lock:
            for labels in agents:
                self._introduce(labels)

    def forget(self, agents: Collection[AgentLabels]) -> None:
        """Remove the series of agents that lost their slot."""
        with self._lock:
            self._agents.difference_update(agents)
            gone = {labels[:3] for labels in agents} - {labels[:3] for labels in self._agents}
            self._series = {series for series in self._series if series.labels[:3] not in gone}
            for values, metric in product(gone, (self.turns, self.evaluations, self.scores, self.pairs)):
                metric.remove_by_labels(dict(zip(AGENT, values, strict=True)))

    def _introduce(self, labels: AgentLabels) -> None:
        if labels in self._agents:
            return
        self._agents.add(labels)
        self.turns.labels(*labels[:3])
        for evaluator in self._evaluators:
            if (evaluator.level == "sub_agent") != labels.sub_agent:
                continue
            series = Series(labels, evaluator.name, evaluator.level, evaluator.sample)
            self._create(series)
            if evaluator.kind != "check":
                self.scores.labels(*_values(series))
            if evaluator.kind != "component" and evaluator.level != "conversation":
                for pair in PAIRS:
                    self.pairs.labels(*_values(series)[:-1], pair)

    def _create(self, series: Series) -> None:
        if series not in self._series:
            self._series.add(series)
            for label in get_args(Label):
                self.evaluations.labels(*_values(series), label)


def _values(series: Series) -> tuple[str, ...]:
    return (*series.labels[:3], series.evaluator, series.level, series.sample)
