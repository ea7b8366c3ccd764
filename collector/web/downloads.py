"""The filtered turns or conversations as a dataset that `spanjudge evaluate` reads."""

import io
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from pydantic_core import to_json

from collector.runtime import Runtime
from collector.store import browsing, schema, turns
from collector.store.browsing import Filter
from collector.store.sequence import time_of
from collector.web.reading import Reading, read
from collector.web.visit import Visit, moment
from converters.conversation import join
from evaluators.flat import FlatWriter
from evaluators.subjects import last_text

_AT_ONCE = 200
_COLUMNS = ("id", "time", "agent", "user_text", "agent_text", "conversation")


def turn_lines(runtime: Runtime, wanted: Filter) -> Iterator[bytes]:
    for _, readings in _batches(runtime, wanted, conversations=False):
        yield _lines([{**reading.record(), **_labels(reading, whole=False)} for reading in readings])


def conversation_lines(runtime: Runtime, wanted: Filter) -> Iterator[bytes]:
    for visit, readings in _batches(runtime, wanted, conversations=True):
        for reading in readings:
            with runtime.store.read() as connection:
                spoken = turns.of_conversation(connection, reading.stored.conversation_seq)
                last = read(replace(visit, connection=connection), [max(spoken, key=lambda s: s.seq)]) if spoken else []
            if last:
                record = join([stored.turn for stored in spoken]).model_dump(mode="json")
                results = [one for one in last[0].record()["results"] if one["level"] == "conversation"]
                yield _lines([{**record, "results": results, **_labels(last[0], whole=True)}])


def turn_table(runtime: Runtime, wanted: Filter) -> Iterator[bytes]:
    with runtime.store.read() as connection:
        evaluators = browsing.evaluators(connection)
    # The mark tells spreadsheets that it is UTF-8.
    file = io.StringIO()
    file.write("\N{ZERO WIDTH NO-BREAK SPACE}")
    writer = FlatWriter(file, evaluators, _COLUMNS)
    for _, readings in _batches(runtime, wanted, conversations=False):
        for reading in readings:
            writer.write(_cells(reading), [one.result for one in reading.results])
        yield file.getvalue().encode()
        file.seek(0)
        file.truncate()


def _batches(runtime: Runtime, wanted: Filter, *, conversations: bool) -> Iterator[tuple[Visit, list[Reading]]]:
    """Newest first. No connection is held while a slow client reads."""
    now, before = time.time(), None
    wanted = replace(wanted, until=min(wanted.until or now, now + 0.001))
    while True:
        with runtime.store.read() as connection:
            seqs, before = browsing.find(connection, wanted, before, _AT_ONCE, conversations=conversations)
            visit = Visit(runtime, connection, {}, now)
            readings = read(visit, turns.load(connection, schema.turns.c.seq.in_(seqs))[::-1])
        yield visit, readings
        if before is None:
            return


def _labels(reading: Reading, *, whole: bool) -> dict[str, Any]:
    """Reviewers' marks, as `spanjudge calibrate` reads labels."""
    marked = [one for one in reading.results if one.right is not None and (one.result.level == "conversation") == whole]
    return {"labels": {one.result.evaluator: one.result.passed == one.right for one in marked}} if marked else {}


def _lines(records: Sequence[dict[str, Any]]) -> bytes:
    return b"".join(to_json(record, inf_nan_mode="null") + b"\n" for record in records)


def _cells(reading: Reading) -> dict[str, Any]:
    """Plain columns for people, and one that `evaluate` reads: a record in `conversation` is taken whole."""
    turn = reading.stored.turn
    record = turn.model_dump(mode="json")
    # Escaped, so that the guard against formulas, which looks behind every semicolon, leaves the record as it is.
    whole = to_json({**record, "messages": None}, inf_nan_mode="null").decode().replace(";", "\\u003b")
    texts = {"user_text": last_text(turn.query, "user"), "agent_text": last_text(turn.response, "assistant")}
    checked = moment(time_of(reading.stored.seq)).isoformat()
    return {**texts, "id": turn.id, "time": checked, "agent": reading.stored.labels.agent, "conversation": whole}
