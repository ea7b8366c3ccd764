"""Templates, and the few formats that they share. Everything that they print is escaped."""

import json
import re
from base64 import b64encode
from collections.abc import Mapping
from datetime import datetime, timedelta
from functools import cache
from hashlib import sha256
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

from collector.store.sequence import time_of
from collector.web import charts
from collector.web.chat import chat_of
from collector.web.rates import Rate
from collector.web.visit import moment

if TYPE_CHECKING:
    from jinja2 import Environment

FOLDER = Path(__file__).parent
FILTERS = ("service", "environment", "agent", "evaluator", "result", "level", "since", "until")


@cache
def asset(name: str) -> tuple[str, str]:
    """A static file's text, and its hash."""
    text = (FOLDER / "static" / name).read_text(encoding="utf-8")
    return text, b64encode(sha256(text.encode()).digest()).decode()


def render(template: str, context: Mapping[str, Any]) -> str:
    return _environment().get_template(template).render(context)


@cache
def runbook() -> str:
    """Each heading's anchor is its text in lower case."""
    from markdown_it import MarkdownIt

    markdown = MarkdownIt("commonmark", {"html": False}).enable("table")
    tokens = markdown.parse((FOLDER / "runbook.md").read_text(encoding="utf-8"))
    for token, following in pairwise(tokens):
        if token.type == "heading_open":
            token.attrSet("id", "-".join(re.findall(r"[\w-]+", following.content.lower())))
    return str(markdown.renderer.render(tokens, markdown.options, {}))


@cache
def _environment() -> "Environment":
    # Imported at the first page, because many a collector never shows one.
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    environment = Environment(
        loader=FileSystemLoader(FOLDER / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": _percent, "count": _count, "spelled": _spelled, "duration": _duration}
    environment.filters |= {"iso": _iso, "words": lambda name: name.replace("_", " ")}
    environment.globals |= {"link": link, "asset": asset, "chat_of": chat_of, "rate_of": Rate.of}
    environment.globals |= {
        "chart": charts.chart,
        "floor_of": charts.floor_of,
        "timedelta": timedelta,
        "runbook": runbook,
    }
    environment.globals |= {"time_of": lambda seq: moment(time_of(seq))}
    return environment


def link(path: str, params: Mapping[str, Any] | None = None, **changes: Any) -> str:
    query = urlencode({name: value for name, value in {**(params or {}), **changes}.items() if value})
    return f"{path}?{query}" if query else path


def _percent(share: float | None, digits: int = 1) -> str:
    """Only all is 100%, and only none is 0%."""
    if share is None:
        return "\N{EN DASH}"
    least = 10**-digits
    return f"{share:.0%}" if share in (0, 1) else f"{min(max(100 * share, least), 100 - least):.{digits}f}%"


def _count(number: float) -> str:
    return f"{round(number):,}"


def _iso(time: datetime) -> str:
    return time.isoformat(timespec="milliseconds" if time.microsecond else "seconds").replace("+00:00", "Z")


def _duration(seconds: float) -> str:
    for unit, name in ((86400, "d"), (3600, "h"), (60, "min"), (1, "s")):
        if seconds >= (1 if unit == 1 else 2 * unit) or (seconds and seconds % unit == 0):
            return f"{round(seconds / unit, 1):g} {name}"
    return f"{seconds * 1000:.0f} ms"


def _spelled(value: Any) -> str:
    """Tool data: on one line if it is short, else indented."""
    if isinstance(value, str):
        return value
    line = json.dumps(value, ensure_ascii=False)
    return json.dumps(value, ensure_ascii=False, indent=2) if 120 < len(line) < 10_000 else line
