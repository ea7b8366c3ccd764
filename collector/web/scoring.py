"""Scores rows that a request brings. Nothing is stored, and no agent's metrics change."""

import asyncio
import threading
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import aclosing
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import Connection

from collector.pipeline.shared_budget import locked_budget
from collector.runtime import Runtime
from collector.web.visit import Refused, parse_body
from evaluators.api import RowResult, evaluate_rows
from evaluators.criteria import CriteriaError, Criterion, evaluator_file
from evaluators.patience import Patience
from evaluators.selection import Selection, select
from evaluators.subjects import Subject
from evaluators.suite import Evaluation, JudgeCall, JudgeUnavailable, Suite

MAX_BODY_BYTES = 16 << 20
MAX_ROWS = 1000
_MAX_CRITERIA = 50
_IN_FLIGHT = 16
_PATIENCE_SECONDS = 30
_POLL_SECONDS = 0.1


class Order(BaseModel):
    model_config = ConfigDict(extra="forbid")

    rows: list[Any] = Field(min_length=1, max_length=MAX_ROWS)
    evaluators: list[str] = Field(default=[], max_length=_MAX_CRITERIA)
    testing_criteria: list[Criterion] = Field(default=[], max_length=_MAX_CRITERIA)
    level: Literal["turn", "conversation"] | None = None


def evaluate(runtime: Runtime, _params: Mapping[str, str], body: bytes, gone: threading.Event) -> dict[str, Any]:
    order = parse_body(Order, body)
    chosen = choose(runtime, [*order.evaluators, *order.testing_criteria], order.level)
    return {"rows": score(runtime, order.rows, chosen, order.level, gone)}


def choose(runtime: Runtime, wanted: Sequence[str | Criterion], level: str | None) -> Selection:
    for each in wanted:
        # A Python file would be run, and a rubric's file read.
        if evaluator_file(each.strip() if isinstance(each, str) else each.evaluator_name):
            raise Refused("a request cannot name a file; put it in the settings, and ask for the criterion's name")
    try:
        return select(wanted, runtime.settings.criteria(), runtime.settings.judge, level)
    except ValueError as error:
        raise Refused(str(error) if isinstance(error, CriteriaError) else "an evaluator's name is not valid") from None


def score(
    runtime: Runtime,
    rows: Iterable[object],
    chosen: Selection,
    level: Literal["turn", "conversation"] | None,
    gone: threading.Event,
) -> list[RowResult]:
    """Blocks. It has an event loop of its own, so that reading large rows does not hold up the one that ingests."""

    async def work() -> list[RowResult]:
        async with aclosing(_BudgetedSuite(runtime, chosen.criteria)) as suite:
            patience = Patience(_PATIENCE_SECONDS)
            scored = evaluate_rows(
                rows, suite, names=chosen.names, level=level, patience=patience, in_flight=_IN_FLIGHT
            )
            return [row async for row in scored]

    async def until_gone() -> list[RowResult]:
        task = asyncio.create_task(work())
        while not (await asyncio.wait([task], timeout=_POLL_SECONDS))[0]:
            if gone.is_set() or runtime.condition.stopping:
                raise Refused("the service is stopping", 503)
        return task.result()

    try:
        return asyncio.run(until_gone())
    except CriteriaError as error:
        raise Refused(str(error)) from None


class _BudgetedSuite(Suite):
    """Pays from the hourly budget as a backlog does, and so leaves room for live turns."""

    def __init__(self, runtime: Runtime, criteria: Sequence[Criterion]) -> None:
        super().__init__(criteria, runtime.settings.judge)
        self._runtime = runtime

    async def evaluate(
        self, subject: Subject, names: Collection[str] | None = None, inputs: Mapping[str, Any] | None = None
    ) -> Evaluation:
        estimate = self.estimate_tokens(subject, names)
        minute, reserved = self._reserve(estimate) if estimate else (0, 0)
        calls: list[JudgeCall] = []
        try:
            evaluation = await super().evaluate(subject, names, inputs)
            calls = evaluation.calls
            return evaluation
        except JudgeUnavailable as outage:
            calls = outage.calls
            raise
        finally:
            if reserved or calls:
                self._settle(minute, reserved, calls)

    def _reserve(self, estimate: int) -> tuple[int, int]:
        def reserve(connection: Connection) -> tuple[int, int | None]:
            with locked_budget(connection, self._runtime.settings, time.time()) as budget:
                return (budget.minute, budget.reserve(estimate, late=True)) if budget else (0, 0)

        minute, reserved = self._runtime.store.write(reserve)
        if reserved is None:
            raise JudgeUnavailable("The hourly token budget is spent (judge.tokens_per_hour).", 0, permanent=True)
        return minute, reserved

    def _settle(self, minute: int, reserved: int, calls: Sequence[JudgeCall]) -> None:
        used = {"input": sum(call.input_tokens for call in calls), "output": sum(call.output_tokens for call in calls)}
        for kind, tokens in used.items():
            self._runtime.metrics.judge_tokens.labels(kind).inc(tokens)

        def settle(connection: Connection) -> None:
            with locked_budget(connection, self._runtime.settings, time.time()) as budget:
                if budget:
                    budget.settle(
                        minute=minute or budget.minute, reserved=reserved, estimate=0, used=sum(used.values())
                    )

        self._runtime.store.write(settle)
