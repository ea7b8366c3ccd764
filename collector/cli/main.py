"""The entry point. Commands import what they need when they run, so that `--help` is quick."""

import sys

import typer

from collector.errors import UserError

app = typer.Typer(
    help="Online evaluation of AI agents: OpenTelemetry spans in, Prometheus metrics out.",
    no_args_is_help=True,
    add_completion=False,
    # Tracebacks with local variables would print conversations and secrets.
    pretty_exceptions_enable=False,
)


def main() -> None:
    try:
        app()
    except UserError as error:
        print(f"spanjudge: {error}", file=sys.stderr)
        sys.exit(2)
