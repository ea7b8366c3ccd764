"""Options that `evaluate` and `calibrate` share."""

from pathlib import Path
from typing import Annotated, Literal

import typer

Evaluators = Annotated[
    list[str] | None,
    typer.Option(
        "--evaluator",
        metavar="NAME",
        help="Run only this check, criterion, built-in evaluator or evaluator file. May be repeated.",
    ),
]
Level = Annotated[
    Literal["turn", "conversation"] | None,
    typer.Option(help="Score the last turn or the whole conversation, whatever the rows' shape and the criteria say."),
]
ToolErrors = Annotated[
    str | None,
    typer.Option(
        "--tool-error-pattern",
        metavar="REGEX",
        help="For rows whose tool results have no status: those that match failed, the rest succeeded.",
    ),
]
Cache = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Keep the judge's replies here, not under ~/.cache/spanjudge.")
]
NoCache = Annotated[bool, typer.Option("--no-cache", help="Ask the judge anew and keep no reply.")]
