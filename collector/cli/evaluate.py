"""`spanjudge evaluate`."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from collector.cli.dataset_options import Cache, Evaluators, Level, NoCache, ToolErrors
from collector.cli.options import Config


def evaluate(
    paths: Annotated[
        list[Path], typer.Argument(help="JSON Lines, JSON, CSV or OTLP files, or folders of them.", metavar="PATH...")
    ],
    config: Config = None,
    evaluators: Evaluators = None,
    output: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Write each row's results to a .jsonl, .json or .csv file, or to - (stdout)."
        ),
    ] = None,
    min_pass_rate: Annotated[
        list[str] | None,
        typer.Option(metavar="RATE", help="Exit with 1 under this rate: 0.9 for each evaluator, NAME=0.9 for one."),
    ] = None,
    level: Level = None,
    tool_error_pattern: ToolErrors = None,
    cache: Cache = None,
    no_cache: NoCache = False,
    patience: Annotated[
        float, typer.Option(metavar="SECONDS", min=0, help="How long to wait for a judge that has stopped answering.")
    ] = 300,
) -> None:
    """Score dataset rows or OTLP files."""
    from collector.cli.output import STANDARD_OUTPUT, row_writer, writing
    from collector.cli.scoring import Run
    from collector.cli.summary import Summary, parse_floors
    from collector.cli.terminal import plain_console
    from collector.settings import load_settings
    from evaluators.api import RowResult

    settings = load_settings(config)
    run = Run(paths, settings, evaluators or (), level, tool_error_pattern, False if no_cache else cache)
    floors = parse_floors(min_pass_rate or (), run.evaluators)
    summary = Summary(run.evaluators)
    with ExitStack() as stack:
        sinks: list[Callable[[RowResult], None]] = [summary.add]
        if output:
            inputs = [*run.sources.files, *filter(None, (config, cache))]
            file = stack.enter_context(writing(output, inputs, lambda: not summary.came_to_nothing))
            sinks.append(stack.enter_context(row_writer(file, output.suffix, run.evaluators)))

        def on_row(_: object, row: RowResult) -> None:
            for sink in sinks:
                sink(row)

        run.go(on_row, patience)

    console = plain_console(stderr=output == STANDARD_OUTPUT)
    summary.show(console)
    if not (settings.judge.model or evaluators or settings.testing_criteria):
        console.print("\nOnly the checks ran. Set judge.model (SPANJUDGE_JUDGE__MODEL) to add a judge.")
    if shortfalls := summary.shortfalls(floors, run.names if evaluators else ()):
        plain_console(stderr=True).print(f"spanjudge: {'; '.join(shortfalls)}", soft_wrap=True)
        raise typer.Exit(1)
