"""`spanjudge evaluate`."""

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
    from collector.cli.reporting import score_and_report
    from collector.cli.scoring import Run
    from collector.settings import load_settings

    settings = load_settings(config)
    run = Run(paths, settings, evaluators or (), level, tool_error_pattern, False if no_cache else cache)
    chose = settings.judge.model or evaluators or settings.testing_criteria
    score_and_report(
        run,
        output,
        (config, cache),
        min_pass_rates=min_pass_rate or (),
        named=run.names if evaluators else (),
        patience=patience,
        note="" if chose else "Only the checks ran. Set judge.model (SPANJUDGE_JUDGE__MODEL) to add a judge.",
    )
