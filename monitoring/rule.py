"""What all rules share: their shape, their label sets and their links."""

from textwrap import dedent
from typing import Any, Literal

Rule = dict[str, Any]

AGENT = "service, environment, agent"
SERIES = f"{AGENT}, evaluator, level"
UNBIASED = 'sample=~"all|random"'
# The chart replaces this text with its `pagesUrl`.
PAGES = "http://localhost:9464"


def duration(minutes: int) -> str:
    return f"{minutes}m" if minutes % 60 else f"{minutes // 60}h"


def record(name: str, expr: str, **labels: str) -> Rule:
    return {"record": name, "expr": dedent(expr).strip()} | ({"labels": labels} if labels else {})


def page(path: str, *labels: str, **fixed: str) -> str:
    """A link to one of the service's pages, filtered by the alert's labels."""
    query = [f"{label}={{{{ $labels.{label} | urlquery }}}}" for label in labels]
    query += [f"{name}={value}" for name, value in fixed.items()]
    return f"{PAGES}{path}?{'&'.join(query)}"


def alert(
    name: str, expr: str, *, severity: Literal["critical", "warning"], wait: str | None = None, **annotations: str
) -> Rule:
    links = {"runbook_url": f"{PAGES}/runbook#{name.lower()}", "turns_url": page("/turns", since="1h")}
    return (
        {"alert": name, "expr": dedent(expr).strip()}
        | ({"for": wait} if wait else {})
        | {"labels": {"severity": severity}, "annotations": links | annotations}
    )
