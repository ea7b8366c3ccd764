"""`spanjudge convert`."""

import gc
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from collector.cli.options import Config
from collector.errors import UserError


class Level(StrEnum):
    TURN = "turn"
    CONVERSATION = "conversation"


def relax_garbage_collection() -> None:
    """Conversion makes no reference cycles, and looking for them at the default pace slows it on large input."""
    gc.set_threshold(500_000)


def convert(
    paths: Annotated[list[Path], typer.Argument(help="OTLP files or folders of them.", metavar="PATH...")],
    level: Annotated[Level, typer.Option(help="One record for each turn, or for each conversation.")] = Level.TURN,
    config: Config = None,
) -> None:
    """Turn OTLP files into turn or conversation records, as JSON Lines on standard output."""
    from collector.settings import load_settings
    from converters.files import read_conversations, read_turns
    from converters.otlp.files import Skipped

    if absent := [path for path in paths if not path.exists()]:
        raise UserError(f"{absent[0]}: no such file or folder")
    unreadable = written = 0

    def report(problem: str) -> None:
        nonlocal unreadable
        unreadable += not isinstance(problem, Skipped)
        print(f"spanjudge: {problem}", file=sys.stderr)

    relax_garbage_collection()
    read = read_turns if level is Level.TURN else read_conversations
    for record in read(paths, load_settings(config).conversion_options(), report):
        sys.stdout.buffer.write(record.model_dump_json().encode() + b"\n")
        written += 1
    if unreadable:
        raise typer.Exit(1)
    if not written:
        print("spanjudge: these files hold no agent turns", file=sys.stderr)
