"""Measures the store for the gauges, for `/readyz`, and to know when senders must be slowed down."""

import math
import time

from collector.pipeline.budget import Budget
from collector.runtime import Runtime
from collector.store import agents, backlog
from collector.store.agents import AgentLabels
from collector.store.database import StoreUnavailable

_PERIOD_SECONDS = 1
# The longer measuring takes, the less often: at most a twentieth of the time.
_REST_FACTOR = 20
_LONGEST_REST_SECONDS = 15


class Watch:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._listed: set[AgentLabels] = set()

    def step(self) -> float:
        runtime, now = self._runtime, time.time()
        try:
            with runtime.store.read() as connection:
                measured = backlog.measure(connection, now)
                listed = set(agents.listed(connection))
        except StoreUnavailable:
            self._set_store_up(False)
            raise
        self._set_store_up(True)
        runtime.condition.spans_due_soon = measured.spans_due_soon
        # Retention can make room only by deleting turns, and should not have to delete them all.
        runtime.condition.full_of_raw_spans = measured.raw_bytes > runtime.settings.retention.max_store_gb * 1e9 / 2
        runtime.metrics.forget(self._listed - listed)
        if runtime.settings.role != "receiver":
            runtime.metrics.introduce(listed)
        self._listed = listed
        self._set_gauges(measured, now)
        return min(max(_PERIOD_SECONDS, _REST_FACTOR * (time.time() - now)), _LONGEST_REST_SECONDS)

    def _set_store_up(self, up: bool) -> None:
        self._runtime.condition.store_up = up
        self._runtime.metrics.store_up.set(up)

    def _set_gauges(self, measured: backlog.Backlog, now: float) -> None:
        settings, metrics = self._runtime.settings, self._runtime.metrics
        for name, queue in measured.queues.items():
            metrics.backlog.labels(name).set(queue.size)
            metrics.backlog_age.labels(name).set(queue.overdue_seconds)
        metrics.store_bytes.labels("used").set(measured.total_bytes)
        metrics.store_bytes.labels("limit").set(settings.retention.max_store_gb * 1e9)
        per_hour = settings.judge.tokens_per_hour
        budget = Budget.resume(measured.budget, per_hour, now) if per_hour else None
        metrics.sampling_rate.labels("configured").set(settings.sampling.rate)
        metrics.sampling_rate.labels("effective").set(settings.sampling.rate * (budget.squeeze if budget else 1))
        metrics.budget_tokens.labels("limit").set(per_hour or math.inf)
        metrics.budget_tokens.labels("spent").set(budget.spent if budget else 0)
