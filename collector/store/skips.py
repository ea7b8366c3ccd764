"""Spans that made no turn, and why."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection

from collector.reasons import Skip
from collector.store.database import upsert
from collector.store.schema import skips

# Most traces of most services hold no GenAI span, and nobody asks about them for long.
_BRIEF_SECONDS = 3600


class Skipped(NamedTuple):
    trace_id: bytes
    reason: Skip
    span_id: bytes = b""
    footprint: bytes = b""


def add(connection: Connection, skipped: Sequence[Skipped], *, now: float, seconds: float) -> list[Skip]:
    """Returns the reasons of those that were not there before."""
    if not skipped:
        return []
    rows = [
        {
            "trace_id": skip.trace_id,
            "span_id": skip.span_id,
            "reason": skip.reason.value,
            "footprint": skip.footprint,
            "expires_at": now + (min(seconds, _BRIEF_SECONDS) if skip.reason is Skip.NO_GENAI_SPANS else seconds),
        }
        for skip in skipped
    ]
    insert = upsert(connection.dialect, skips).on_conflict_do_nothing().returning(skips.c.reason)
    return [Skip(reason) for reason in connection.scalars(insert, rows)]
