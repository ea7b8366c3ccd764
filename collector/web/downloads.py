"""The filtered turns or conversations as a dataset that `spanjudge evaluate` reads."""

import io
import time
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic_core import to_json

from collector.runtime import Runtime
from collector.store import browsing, turns
from collector.store.browsing import Filter
from collector.store.sequence import time_of
from collector.store.turns import StoredTurn
from collector.web.reading import Reading, read
from collector.web.visit import Visit, moment
from converters.conversation import join
from evaluators.flat import FlatWriter
from evaluators.subjects import last_text

_FOR_PEOPLE = ("id", "time", "service", "environment", "agent_name", "user_text", "agent_text")
_PLAIN = ("conversation_id", "trace_id", "parent_turn", "status", "error", "tool_definitions_complete")
_NESTED = ("query", "response", "tool_definitions", "missing", "attributes")


def turn_lines(runtime: Runtime, wanted: Filter) -> Iterator[bytes]:
    for batch in browsing.walk(runtime.store, wanted, conversations=False):
        yield b"".join(_line(reading.record(), reading, whole=False) for reading in _read(runtime, batch))


def conversation_lines(runtime: Runtime, wanted: Filter) -> Iterator[bytes]:
    for batch in browsing.walk(runtime.store, wanted, conversations=True):
        yield b""
        for stored in batch:
            with runtime.store.read() as connection:
                spoken = turns.of_conversation(connection, stored.conversation_seq)
            for last in _read(runtime, sorted(spoken, key=lambda each: each.seq)[-1:]):
                record = join([each.turn for each in spoken]).model_dump(mode="json")
                results = [one for one in last.record()["results"] if one["level"] == "conversation"]
                yield _line({**record, "results": results}, last, whole=True)


def turn_table(runtime: Runtime, wanted: Filter) -> Iterator[bytes]:
    with runtime.store.read() as connection:
        evaluators = browsing.evaluators(connection)
    file = io.StringIO()
    # Tells spreadsheets that it is UTF-8.
    file.write("\N{ZERO WIDTH NO-BREAK SPACE}")
    writer = FlatWriter(file, evaluators, (*_FOR_PEOPLE, *_PLAIN, *_NESTED))
    for batch in browsing.walk(runtime.store, wanted, conversations=False):
        for reading in _read(runtime, batch):
            writer.write(_cells(reading.stored), [one.result for one in reading.results])
        yield file.getvalue().encode()
        file.seek(0)
        file.truncate()


def _read(runtime: Runtime, found: Sequence[StoredTurn]) -> list[Reading]:
    with runtime.store.read() as connection:
        return read(Visit(runtime, connection, {}, time.time()), found)


def _line(record: dict[str, Any], reading: Reading, *, whole: bool) -> bytes:
    """With reviewers' marks as the labels that `spanjudge calibrate` reads."""
    marked = [one for one in reading.results if one.right is not None and (one.result.level == "conversation") == whole]
    if marked:
        record["labels"] = {one.result.evaluator: one.result.passed == one.right for one in marked}
    return to_json(record, inf_nan_mode="null") + b"\n"


def _cells(stored: StoredTurn) -> dict[str, Any]:
    turn = stored.turn
    record = turn.model_dump(mode="json")
    # Escaped, so that the guard against formulas, which looks behind every semicolon, leaves the data as it is.
    record |= {name: to_json(record[name]).decode().replace(";", "\\u003b") for name in _NESTED}
    record |= {"user_text": last_text(turn.query, "user"), "agent_text": last_text(turn.response, "assistant")}
    return record | {"time": moment(time_of(stored.seq)).isoformat()}
