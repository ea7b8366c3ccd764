"""Counts of results by minute and by hour, so that pages need not count turns."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from sqlalchemy import Connection, Dialect, Insert

from collector.store.agents import AgentLabels
from collector.store.bulk import write_rows
from collector.store.database import upsert
from collector.store.schema import tallies

# The samples that count in a pass rate.
UNBIASED = ("all", "random")
MINUTE, HOUR = 60, 3600
# Older windows are read by the hour.
MINUTES_KEPT_SECONDS = 2 * 24 * HOUR
COLUMNS = {"pass": "passed", "fail": "failed", "not_applicable": "not_applicable", "error": "errors"}
_KEY = tuple(tallies.primary_key.columns.keys())


class Series(NamedTuple):
    labels: AgentLabels
    evaluator: str
    level: str
    sample: str


def add(connection: Connection, counts: Mapping[tuple[Series, str], int], now: float) -> None:
    """Takes counts by series and label."""
    by_key: dict[tuple[object, ...], dict[str, int]] = defaultdict(lambda: dict.fromkeys(COLUMNS.values(), 0))
    for ((labels, *rest), label), count in counts.items():
        for width in (MINUTE, HOUR):
            by_key[(width, int(now // width * width), *labels[:3], *rest)][COLUMNS[label]] += count
    write_rows(connection, _add, [{**dict(zip(_KEY, key, strict=True)), **by_key[key]} for key in sorted(by_key)])


def _add(dialect: Dialect) -> Insert:
    insert = upsert(dialect, tallies)
    sums = {name: tallies.c[name] + insert.excluded[name] for name in COLUMNS.values()}
    return insert.on_conflict_do_update(index_elements=_KEY, set_=sums)
