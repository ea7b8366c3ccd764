"""The entry point. Commands import what they need when they run, so that `--help` is quick."""

import sys
from typing import Annotated

import typer

from collector.cli.calibrate import calibrate
from collector.cli.convert import convert
from collector.cli.demo import demo
from collector.cli.erase import erase
from collector.cli.evaluate import evaluate
from collector.cli.rescore import rescore
from collector.cli.serve import serve
from collector.errors import UserError

app = typer.Typer(
    help="Online evaluation of AI agents: OpenTelemetry spans in, Prometheus metrics out.",
    no_args_is_help=True,
    add_completion=False,
    # Tracebacks with local variables would print conversations and secrets.
    pretty_exceptions_enable=False,
)
app.command()(serve)
app.command()(demo)
app.command()(convert)
app.command()(evaluate)
app.command()(calibrate)
app.command()(rescore)
app.command()(erase)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"spanjudge {version('spanjudge')}")
        raise typer.Exit


@app.callback()
def _options(
    _version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    try:
        app()
    except UserError as error:
        print(f"spanjudge: {error}", file=sys.stderr)
        sys.exit(2)
