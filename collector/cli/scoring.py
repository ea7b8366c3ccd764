"""A run over files: what `evaluate` and `calibrate` both do."""

import asyncio
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import aclosing, contextmanager, nullcontext
from itertools import tee
from pathlib import Path
from threading import Thread
from typing import Literal

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

from collector.cli.reply_cache import DiskCache, default_path
from collector.cli.sources import Sources
from collector.cli.terminal import excerpt, plain_console
from collector.errors import UserError
from collector.settings import Settings
from converters.rows.files import FileRow
from evaluators.api import RowResult, evaluate_rows, mapped_columns
from evaluators.checks import CHECKS
from evaluators.patience import DEFAULT_SECONDS, Patience
from evaluators.selection import select
from evaluators.suite import CriteriaError, Suite

MAX_BAD_ROWS_SHOWN = 100


class Run:
    """Raises UserError when it is made, if it cannot start."""

    def __init__(
        self,
        paths: Sequence[Path],
        settings: Settings,
        wanted: Sequence[str],
        level: Literal["turn", "conversation"] | None,
        tool_error_pattern: str | None,
        cache: Path | Literal[False] | None,
    ) -> None:
        try:
            self._tool_errors = re.compile(tool_error_pattern) if tool_error_pattern else None
        except re.error as error:
            raise UserError(f"--tool-error-pattern is not a regular expression: {error}") from None
        self._cache = None if cache is False else DiskCache(cache or default_path())
        try:
            criteria, self.names = select(wanted, settings.testing_criteria, settings.judge, level)
            self._suite = suite = Suite(criteria, settings.judge, self._cache)
            self.sources = Sources(paths, mapped_columns(suite), settings.conversion_options(suite.attribute_names))
        except CriteriaError as error:
            raise UserError(str(error)) from None
        series = [each for criterion in suite.criteria for each in criterion.series]
        self.evaluators = [name for name in self.names if name in CHECKS] + [each.evaluator for each in series]
        self.metrics = {each.metric for each in series}
        self._level = level
        self._in_flight = max(2 * settings.judge.max_concurrency, 64)
        self._messages = plain_console(stderr=True)

    def go(self, on_row: Callable[[FileRow, RowResult], None], patience_seconds: float = DEFAULT_SECONDS) -> None:
        judged = any(criterion.judged for criterion in self._suite.criteria)
        with self._cache.opened() if self._cache and judged else nullcontext(), self._progress() as advance:
            asyncio.run(self._go(on_row, advance, Patience(patience_seconds, self._say)))

    async def _go(
        self, on_row: Callable[[FileRow, RowResult], None], advance: Callable[[], None], patience: Patience
    ) -> None:
        bad_rows = 0
        async with aclosing(self._suite):
            for rows, names in self._passes():
                ahead, behind = tee(rows)
                scored = evaluate_rows(
                    ahead,
                    self._suite,
                    names=names,
                    level=self._level,
                    tool_errors=self._tool_errors,
                    patience=patience,
                    in_flight=self._in_flight,
                )
                async with aclosing(scored):
                    async for row in scored:
                        if row.error and (bad_rows := bad_rows + 1) <= MAX_BAD_ROWS_SHOWN:
                            self._say(row.error)
                        on_row(next(behind), row)
                        advance()
        if bad_rows > MAX_BAD_ROWS_SHOWN:
            self._say(f"and {bad_rows - MAX_BAD_ROWS_SHOWN:,} more rows that could not be read")

    def _passes(self) -> Iterator[tuple[Iterator[FileRow], list[str]]]:
        """As online, telemetry's turns get the checks and the turn-level criteria, and its conversations the rest."""
        whole = [each.name for each in self._suite.criteria if each.level == "conversation"]
        by_turn = [name for name in self.names if name not in whole]
        if not self.sources.telemetry or self._level == "conversation" or not by_turn:
            yield self.sources.rows(conversations=True), self.names
            return
        if not whole:
            yield self.sources.rows(conversations=False), self.names
            return
        yield self.sources.dataset_rows(), self.names
        yield self.sources.records(conversations=False), by_turn
        yield (row for row in self.sources.records(conversations=True) if not row.problem), whole

    def _say(self, message: str) -> None:
        self._messages.print(f"spanjudge: {excerpt(message, 1000)}", soft_wrap=True)

    @contextmanager
    def _progress(self) -> Iterator[Callable[[], None]]:
        if not self._messages.is_terminal:
            yield lambda: None
            return
        columns = "Scoring", BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
        with Progress(*columns, console=self._messages, transient=True, redirect_stdout=False) as progress:
            task = progress.add_task("", total=None)
            Thread(target=lambda: progress.update(task, total=self.sources.count()), daemon=True).start()
            yield lambda: progress.advance(task)
