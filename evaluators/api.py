"""Scores rows, turns and conversations. The command, the Python API and the HTTP API are shells around this."""

import asyncio
import re
from collections import deque
from collections.abc import AsyncGenerator, Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field

from converters.rows.cells import RowError
from converters.rows.files import FileRow, read_rows
from converters.rows.records import columns_of, id_of
from converters.schema import Conversation, Turn
from evaluators.checks import CHECKS, run_checks
from evaluators.compiling import Compiled
from evaluators.criteria import Criterion
from evaluators.judge.settings import JudgeSettings
from evaluators.mapping import DataMapping, Row, View, row_at_level
from evaluators.patience import Patience
from evaluators.results import Result
from evaluators.selection import select
from evaluators.subjects import Subject, level_of
from evaluators.suite import JudgeCall, JudgeUnavailable, ReplyCache, Suite

ROWS_IN_FLIGHT = 256


class RowResult(BaseModel):
    """One line of `evaluate`'s output. A row that could not be read has an `error` and no results."""

    id: str | int
    results: list[Result]
    error: str | None = Field(default=None, exclude_if=lambda error: error is None)
    calls: list[JudgeCall] = Field(default_factory=list, exclude=True, repr=False)

    def __getitem__(self, evaluator: str) -> Result:
        """By the name of a check or a criterion, or `criterion.component`."""
        return {result.evaluator: result for result in self.results}[evaluator]


async def evaluate_rows(
    rows: Iterable[object],
    suite: Suite,
    *,
    names: Collection[str] | None = None,
    level: Literal["turn", "conversation"] | None = None,
    tool_errors: re.Pattern[str] | None = None,
    patience: Patience | None = None,
    in_flight: int = ROWS_IN_FLIGHT,
) -> AsyncGenerator[RowResult, None]:
    """One result for each row, in their order, with at most `in_flight` rows in memory.

    A row is a dict, a FileRow, a Turn or a Conversation. `names` picks among the checks and the suite's criteria.
    Raises CriteriaError, before any row is read, for a `data_mapping` that cannot work.
    """
    scorer = _Scorer(suite, names, level, tool_errors, patience or Patience())
    running: deque[asyncio.Task[RowResult]] = deque()
    try:
        for number, row in enumerate(rows, 1):
            running.append(asyncio.create_task(scorer.score(row, number)))
            # Starts the row, and lets a server that shares the loop go on with its work.
            await asyncio.sleep(0)
            while running and (running[0].done() or len(running) >= in_flight):
                yield await running.popleft()
        while running:
            yield await running.popleft()
    finally:
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)


def evaluate(
    rows: Iterable[Mapping[str, Any] | Turn | Conversation] | str | PathLike[str],
    evaluators: Sequence[str | Mapping[str, Any] | Criterion] = (),
    *,
    judge: JudgeSettings | Mapping[str, Any] | None = None,
    level: Literal["turn", "conversation"] | None = None,
    tool_error_pattern: str | None = None,
    cache: ReplyCache | None = None,
) -> list[RowResult]:
    """Score rows, or the rows of a dataset file.

    `evaluators` are names or testing criteria. Without any, the checks run, and both composites if there is a judge.
    """
    settings = JudgeSettings.model_validate(judge or {})
    chosen = select([evaluators] if isinstance(evaluators, str) else evaluators, None, settings, level)
    tool_errors = re.compile(tool_error_pattern) if tool_error_pattern else None

    async def run() -> list[RowResult]:
        async with aclosing(Suite(chosen.criteria, settings, cache)) as suite:
            source = read_rows(Path(rows), mapped_columns(suite)) if isinstance(rows, str | PathLike) else rows
            scored = evaluate_rows(source, suite, names=chosen.names, level=level, tool_errors=tool_errors)
            return [row async for row in scored]

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        # A notebook has a loop running already.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, run()).result()
    return asyncio.run(run())


def mapped_columns(suite: Suite) -> list[str]:
    """The columns that the criteria name, for `read_rows`. Raises CriteriaError."""
    return [column for criterion in suite.criteria for column in DataMapping(criterion).columns]


class _Scorer:
    def __init__(
        self,
        suite: Suite,
        names: Collection[str] | None,
        level: str | None,
        tool_errors: re.Pattern[str] | None,
        patience: Patience,
    ) -> None:
        self._suite = suite
        self._checks = [name for name in CHECKS if names is None or name in names]
        self._criteria = [criterion for criterion in suite.criteria if names is None or criterion.name in names]
        self._mappings = {criterion.name: DataMapping(criterion) for criterion in self._criteria}
        self._order = {criterion.name: position for position, criterion in enumerate(self._criteria)}
        self._level = level
        self._tool_errors = tool_errors
        self._patience = patience

    async def score(self, given: object, number: int) -> RowResult:
        row = given if isinstance(given, FileRow) else FileRow(f"row {number}", given)
        row_id: str | int = f"row-{number}"
        try:
            if row.problem:
                raise RowError(row.problem)
            if isinstance(row.value, Turn | Conversation):
                # It has no columns to map.
                row_id, subject = row.value.id, row.value
                views: dict[str, View | RowError] = dict.fromkeys(self._mappings, View(subject, {}))
            else:
                columns = columns_of(row.value)
                row_id = id_of(columns, number)
                subject, views = self._read(Row(columns, str(row_id), self._tool_errors))
            return await self._score(row_id, row_at_level(subject, self._level), views)
        except RowError as error:
            return RowResult(id=row_id, results=[], error=f"{row.where}: {error}")
        except Exception as error:
            # One row must not end the run. The exception's text may quote the row, so only its kind is given.
            return RowResult(
                id=row_id, results=[], error=f"{row.where}: the row could not be scored ({type(error).__name__})"
            )

    def _read(self, row: Row) -> tuple[Subject, dict[str, View | RowError]]:
        views: dict[str, View | RowError] = {}
        for name, mapping in self._mappings.items():
            try:
                views[name] = mapping.view(row)
            except RowError as error:
                views[name] = error
        try:
            return row.fullest(), views
        except RowError as error:
            raise next((view for view in views.values() if isinstance(view, RowError)), error) from None

    async def _score(self, row_id: str | int, subject: Subject, views: dict[str, View | RowError]) -> RowResult:
        checks = run_checks(subject)
        shared: list[tuple[View, list[str]]] = []
        results: list[Result] = []
        calls: list[JudgeCall] = []
        for criterion in self._criteria:
            view = views[criterion.name]
            if not _applies(criterion, subject, checks):
                continue
            if isinstance(view, RowError):
                results += self._suite.errors(subject, [criterion.name], f"{view}.", "invalid_input")
            elif names := next((names for other, names in shared if other == view), None):
                names.append(criterion.name)
            else:
                shared.append((view, [criterion.name]))
        for view, names in shared:
            attempt = partial(self._suite.evaluate, row_at_level(view.subject, self._level), names, view.inputs)
            try:
                evaluation = await self._patience.wait_out(attempt)
            except JudgeUnavailable as outage:
                results += await self._without_judge(view, names, outage)
            else:
                results += evaluation.results
                calls += evaluation.calls
        results.sort(key=lambda result: self._order[result.name])
        results[:0] = (check for check in checks if check.name in self._checks)
        return RowResult(id=row_id, results=results, calls=calls)

    async def _without_judge(self, view: View, names: list[str], outage: JudgeUnavailable) -> list[Result]:
        judged = {criterion.name for criterion in self._criteria if criterion.judged}.intersection(names)
        subject = row_at_level(view.subject, self._level)
        others = await self._suite.evaluate(subject, set(names) - judged, view.inputs)
        return others.results + self._suite.errors(subject, judged, outage.message, "judge_unavailable")


def _applies(criterion: Compiled, subject: Subject, checks: list[Result]) -> bool:
    """What came from telemetry meets filters and targets as it would online. Other rows have nothing to filter by."""
    if subject.trace_id is None:
        return True
    return (
        (criterion.on_sub_agents if level_of(subject) == "sub_agent" else criterion.on_top_level)
        and criterion.matches(subject)
        and not (criterion.only_failed_checks and all(check.label != "fail" for check in checks))
    )
