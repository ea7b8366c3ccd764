"""What a run over a dataset came to, and whether that is good enough."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from rich.console import Console

from collector.cli.terminal import excerpt, table
from collector.errors import UserError
from evaluators.api import RowResult
from evaluators.checks import CHECKS
from evaluators.statistics import wilson_interval

EXAMPLES = 5


@dataclass(slots=True)
class _Tally:
    labels: Counter[str] = field(default_factory=Counter)
    component: bool = False
    # The first reason for each label.
    reasons: dict[str, str] = field(default_factory=dict)

    @property
    def scored(self) -> int:
        return self.labels["pass"] + self.labels["fail"]


class Summary:
    def __init__(self, evaluators: Sequence[str]) -> None:
        self.rows = self.bad_rows = 0
        self._tallies = {evaluator: _Tally() for evaluator in evaluators}
        self._first_problem = ""
        self._failures: list[str] = []
        self._judge: Counter[str] = Counter()

    def add(self, row: RowResult) -> None:
        self.rows += 1
        self.bad_rows += row.error is not None
        self._first_problem = self._first_problem or row.error or ""
        for result in row.results:
            tally = self._tallies[result.evaluator]
            tally.labels[result.label] += 1
            if result.label not in tally.reasons:
                tally.component, tally.reasons[result.label] = result.component, result.reason
            if result.label == "fail" and not result.component and len(self._failures) < EXAMPLES:
                self._failures.append(f"{row.id}: {result.evaluator}: {result.reason}")
        for call in row.calls:
            self._judge["cached" if call.from_cache else "calls"] += 1
            self._judge["tokens"] += call.input_tokens + call.output_tokens

    @property
    def errors(self) -> int:
        return sum(tally.labels["error"] for tally in self._tallies.values() if not tally.component)

    @property
    def came_to_nothing(self) -> bool:
        """No row could be read, or the criteria gave errors and no verdict."""
        verdicts = sum(tally.scored for name, tally in self._tallies.items() if name not in CHECKS)
        return self.bad_rows == self.rows or (self.errors > 0 and not verdicts)

    def shortfalls(self, floors: Mapping[str | None, float], named: Collection[str]) -> list[str]:
        """Why the run does not pass. `floors[None]` is for each check and criterion that has no floor of its own."""
        found = []
        if self.bad_rows:
            found.append(f"{self.bad_rows:,} of {self.rows:,} rows could not be read ({excerpt(self._first_problem)})")
        if self.errors:
            found.append(f"results that are errors: {self.errors:,}")
        if not self.rows:
            found.append("these files hold no rows and no agent turns")
        if not floors:
            return found
        for name, tally in self._tallies.items():
            floor = floors.get(name, None if tally.component else floors.get(None))
            if floor is None:
                continue
            if not tally.scored and (name in floors or name in named):
                found.append(f"{name} scored no row")
            elif tally.scored and tally.labels["pass"] / tally.scored < floor:
                found.append(f"{name} passed {tally.labels['pass']:,} of {tally.scored:,}, under {floor * 100:g}%")
        # Passing checks must not stand in for criteria that never applied.
        criteria = [tally for name, tally in self._tallies.items() if name not in CHECKS] if None in floors else []
        if not found and not any(tally.scored for tally in criteria or self._tallies.values()):
            found.append("no criterion scored any row" if criteria else "nothing was scored")
        return found

    def show(self, console: Console) -> None:
        rates = table("Evaluator", "Pass rate", "95% interval", "Pass", "Fail", "N/A", "Error")
        notes = []
        for name, tally in self._tallies.items():
            labels, rate, interval = tally.labels, "-", "-"
            if tally.scored:
                rate = f"{labels['pass'] / tally.scored:.1%}"
                interval = "{:.1%}-{:.1%}".format(*wilson_interval(labels["pass"], tally.scored))
            counts = (f"{labels[label]:,}" for label in ("pass", "fail", "not_applicable", "error"))
            rates.add_row(f"  {name.rpartition('.')[2]}" if tally.component else name, rate, interval, *counts)
            if not tally.component and labels["error"]:
                notes.append(f"{name}, first error: {tally.reasons['error']}")
            elif not tally.component and labels and not tally.scored:
                notes.append(f"{name} never applied: {tally.reasons['not_applicable']}")
        console.print(rates)
        totals = f"{self.rows:,} {'row' if self.rows == 1 else 'rows'}"
        if judge := self._judge:
            totals += (
                f"; judge calls: {judge['calls']:,} ({judge['tokens']:,} tokens), {judge['cached']:,} from the cache"
            )
        console.print(totals)
        for heading, lines in (("Not scored", notes), ("First failures", self._failures)):
            if lines:
                console.print(f"\n{heading}", style="bold")
                for line in lines:
                    console.print(f"  {excerpt(line)}", soft_wrap=True)


def parse_floors(given: Sequence[str], evaluators: Collection[str]) -> dict[str | None, float]:
    floors: dict[str | None, float] = {}
    for each in given:
        name, _, text = each.rpartition("=")
        try:
            rate = float(text[:-1]) / 100 if text.endswith("%") else float(text)
        except ValueError:
            rate = -1
        if not 0 <= rate <= 1:
            raise UserError(f"--min-pass-rate {each}: give a rate from 0 to 1, such as 0.9, 90% or NAME=0.9")
        if name and name not in evaluators:
            raise UserError(f"--min-pass-rate {each}: this run has no {name}, only {', '.join(evaluators)}")
        floors[name or None] = rate
    return floors
