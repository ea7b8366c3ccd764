"""Tables and text for a terminal. What comes from a dataset stays text there."""

import sys

from rich import box
from rich.console import Console
from rich.table import Table


def plain_console(*, stderr: bool = False) -> Console:
    # Redirected output on Windows, for one, cannot spell every character.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        # A log has no width, and a table that is squeezed to 80 columns loses its figures.
        console.width = 200
    return console


def table(first: str, *figures: str) -> Table:
    built = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    built.add_column(first, overflow="fold")
    for heading in figures:
        built.add_column(heading, justify="right", no_wrap=True)
    return built


def excerpt(text: str, length: int = 300) -> str:
    """One line, without the control characters that a terminal would obey."""
    line = " ".join("".join(each if each.isprintable() else " " for each in text[:length]).split())
    return line + "..." * (len(text) > length)
