"""What every part of the running service shares."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass, field

from prometheus_client import CollectorRegistry

from collector.errors import UserError
from collector.export.endpoints import Endpoint, export_endpoints
from collector.export.metrics import Evaluator, Metrics
from collector.settings import Settings
from collector.store.database import Store
from converters.schema import Turn
from evaluators.checks import run_checks
from evaluators.suite import CriteriaError, Suite


@dataclass
class Condition:
    """How the service is doing, as last measured."""

    store_up: bool = False
    # Overdue or about to be. Between measurements, ingest adds what it accepts.
    spans_due_soon: int = 0
    full_of_raw_spans: bool = False
    stopping: bool = False


@dataclass
class Runtime:
    settings: Settings
    store: Store
    suite: Suite
    metrics: Metrics
    exports: dict[str, Endpoint]
    condition: Condition = field(default_factory=Condition)
    # Decoding a large request and converting a large trace each take several times its size, so they take turns.
    large_work: threading.Lock = field(default_factory=threading.Lock)

    @classmethod
    def create(cls, settings: Settings) -> "Runtime":
        try:
            suite = Suite(settings.criteria(), settings.judge)
        except CriteriaError as error:
            raise UserError(f"testing_criteria: {error}") from None
        metrics = Metrics(CollectorRegistry(), list(_evaluators(suite)))
        exports = export_endpoints(settings.export)
        return cls(settings, Store(settings.store.get_secret_value()), suite, metrics, exports)


def _evaluators(suite: Suite) -> Iterator[Evaluator]:
    for check in run_checks(Turn(id="", query=[], response=[])):
        for level in ("turn", "sub_agent"):
            yield Evaluator(check.name, check.name, "check", check.version, level, "all")
    for criterion in suite.criteria:
        levels = [criterion.level or "turn"] * criterion.on_top_level + ["sub_agent"] * criterion.on_sub_agents
        sampled = criterion.judged or criterion.sampling_rate is not None
        sample = "targeted" if criterion.only_failed_checks else "random" if sampled else "all"
        for level in levels:
            for series in criterion.series:
                kind = "component" if series.component else "criterion"
                yield Evaluator(series.evaluator, criterion.name, kind, series.version, level, sample)
