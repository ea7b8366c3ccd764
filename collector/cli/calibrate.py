"""`spanjudge calibrate`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from collector.cli.dataset_options import Cache, Evaluators, Level, NoCache, ToolErrors
from collector.cli.options import Config
from collector.errors import UserError


def calibrate(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(help="Dataset files with labels. Without any, the marks in the store.", metavar="[PATH]..."),
    ] = None,
    config: Config = None,
    evaluators: Evaluators = None,
    results: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Take the verdicts from the output of an earlier evaluate.")
    ] = None,
    compare: Annotated[
        list[str] | None,
        typer.Option(metavar="EVALUATOR=LABEL", help="Set an evaluator against a label of another name."),
    ] = None,
    output: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the figures and every disagreement as JSON, or to -.")
    ] = None,
    level: Level = None,
    tool_error_pattern: ToolErrors = None,
    cache: Cache = None,
    no_cache: NoCache = False,
) -> None:
    """Compare verdicts with labels, or with reviewers' marks."""
    from collector.cli.agreement import as_json, show
    from collector.cli.comparing import LabelledFiles, from_marks
    from collector.cli.output import STANDARD_OUTPUT, writing
    from collector.cli.scoring import Run
    from collector.cli.terminal import plain_console
    from collector.settings import load_settings

    settings = load_settings(config)
    if not paths and (results or compare):
        raise UserError("--results and --compare need the labelled files too")
    files = LabelledFiles(paths, settings, compare or ()) if paths else None
    with ExitStack() as stack:
        if output:
            inputs = [*(files.sources.files if files else ()), *filter(None, (config, cache, results))]
            file = stack.enter_context(writing(output, inputs, lambda: any(each.total for each in found)))
        if not files:
            found = from_marks(settings, evaluators or ())
        elif results:
            found = files.against_file(results, evaluators or ())
        else:
            wanted = evaluators or files.evaluators()
            run = Run(paths or (), settings, wanted, level, tool_error_pattern, False if no_cache else cache)
            found = files.against_run(run)
        if output:
            file.write(as_json(found))
    show(plain_console(stderr=output == STANDARD_OUTPUT), found)
    if (files and files.bad_rows) or any(each.errors for each in found) or not any(each.total for each in found):
        raise typer.Exit(1)
