"""What `calibrate` prints and writes."""

from collections.abc import Sequence

from pydantic_core import to_json
from rich.console import Console

from collector.cli.terminal import excerpt, table
from evaluators.calibration import Estimate, Report

DISAGREEMENTS_SHOWN = 10


class Agreement(Report):
    evaluator: str
    # The label in the files, or else the version of the evaluator whose verdicts were marked.
    label: str | None = None
    version: str | None = None
    not_applicable: int = 0
    errors: int = 0


def as_json(agreements: Sequence[Agreement]) -> str:
    return to_json({"evaluators": agreements}, indent=2).decode() + "\n"


def show(console: Console, agreements: Sequence[Agreement]) -> None:
    for each in agreements:
        against = f"the label {each.label}" if each.label else f"marks on version {each.version}"
        console.print(excerpt(f"{each.evaluator} against {against}"), style="bold")
        console.print(f"{each.total:,} compared, {each.not_applicable:,} not applicable, {each.errors:,} errors\n")
        if each.total:
            _figures(console, each)
            _disagreements(console, each)


def _figures(console: Console, report: Report) -> None:
    cells = report.confusion
    matrix = table("", "Verdict: pass", "Verdict: fail")
    matrix.add_row("Should pass", f"{cells.true_pass:,}", f"{cells.false_fail:,}")
    matrix.add_row("Should fail", f"{cells.false_pass:,}", f"{cells.true_fail:,}")
    console.print(matrix)
    console.print(f"\nBalanced accuracy  {_estimate(report.balanced_accuracy)}")
    console.print(f"Cohen's kappa      {_estimate(report.kappa)}")
    if (best := report.best_threshold) and best.threshold == report.threshold:
        console.print(f"Best threshold     {best.threshold:g}, the current one")
    elif best:
        gain = f"balanced accuracy {best.balanced_accuracy:.3f} on these same rows"
        console.print(f"Best threshold     {best.threshold:g} (now {report.threshold:g}): {gain}")
    console.print()


def _estimate(estimate: Estimate | None) -> str:
    if estimate is None:
        return "undefined until both labels occur"
    return f"{estimate.value:.3f}  (95% interval {estimate.low:.3f} to {estimate.high:.3f})"


def _disagreements(console: Console, report: Report) -> None:
    for each in report.disagreements[:DISAGREEMENTS_SHOWN]:
        kind = "missed failure" if each.verdict else "false alarm"
        console.print(f"  {excerpt(f'{each.id}: {kind}. {each.reason}')}", soft_wrap=True)
    if (more := len(report.disagreements) - DISAGREEMENTS_SHOWN) > 0:
        console.print(f"  and {more:,} more, which --output lists")
    if report.disagreements:
        console.print()
