"""How `evaluate` and `rescore` end: the output file, the summary and the exit code."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path

import typer

from collector.cli.output import STANDARD_OUTPUT, row_writer, writing
from collector.cli.scoring import Run
from collector.cli.summary import Summary, parse_floors
from collector.cli.terminal import plain_console
from evaluators.api import RowResult
from evaluators.patience import DEFAULT_SECONDS


def score_and_report(
    run: Run,
    output: Path | None,
    other_inputs: Iterable[Path | None],
    *,
    min_pass_rates: Sequence[str] = (),
    named: Collection[str] = (),
    patience: float = DEFAULT_SECONDS,
    note: str = "",
) -> None:
    """Under a floor, the evaluators that the user `named` must each score some row."""
    floors = parse_floors(min_pass_rates, run.evaluators)
    summary = Summary(run.evaluators)
    with ExitStack() as stack:
        write = None
        if output:
            inputs = [*run.sources.files, *filter(None, other_inputs)]
            file = stack.enter_context(writing(output, inputs, lambda: not summary.came_to_nothing))
            write = stack.enter_context(row_writer(file, output.suffix, run.evaluators))

        def on_row(_: object, row: RowResult) -> None:
            summary.add(row)
            if write:
                write(row)

        run.go(on_row, patience)

    console = plain_console(stderr=output == STANDARD_OUTPUT)
    summary.show(console)
    if note:
        console.print(f"\n{note}")
    if shortfalls := summary.shortfalls(floors, named):
        plain_console(stderr=True).print(f"spanjudge: {'; '.join(shortfalls)}", soft_wrap=True)
        raise typer.Exit(1)
