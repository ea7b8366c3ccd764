"""Stored results, and the judge's calls behind them."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import orjson
from sqlalchemy import Connection, delete, select

from collector.store.bulk import write_rows
from collector.store.packing import pack, unpack
from collector.store.schema import judge_calls, results
from evaluators.results import Result

_ROW_BYTES = 250


class StoredResult(NamedTuple):
    turn_seq: int
    sample: str
    counted: bool
    created_at: float
    result: Result


def add(connection: Connection, new: Sequence[StoredResult]) -> dict[int, int]:
    """Returns the bytes added, by turn."""
    rows: list[dict[str, Any]] = [
        {
            "turn_seq": stored.turn_seq,
            "evaluator": stored.result.evaluator,
            "version": stored.result.version,
            "level": stored.result.level,
            "label": stored.result.label,
            "sample": stored.sample,
            "counted": stored.counted,
            "created_at": stored.created_at,
            "position": position,
            "record": stored.result.model_dump_json().encode(),
        }
        for position, stored in enumerate(new)
    ]
    write_rows(connection, results, rows)
    sizes: dict[int, int] = defaultdict(int)
    for row in rows:
        sizes[row["turn_seq"]] += len(row["record"]) + _ROW_BYTES
    return sizes


def load(connection: Connection, turn_seqs: Collection[int]) -> list[StoredResult]:
    query = (
        select(results.c.turn_seq, results.c.sample, results.c.counted, results.c.created_at, results.c.record)
        .where(results.c.turn_seq.in_(turn_seqs))
        .order_by(results.c.created_at, results.c.position)
    )
    return [
        StoredResult(seq, sample, counted, created_at, Result.model_validate_json(record))
        for seq, sample, counted, created_at, record in connection.execute(query)
    ]


def remove(connection: Connection, stored: StoredResult) -> None:
    connection.execute(
        delete(results).filter_by(
            turn_seq=stored.turn_seq, evaluator=stored.result.evaluator, version=stored.result.version
        )
    )


def pack_call(call: object) -> bytes:
    return pack(orjson.dumps(call))


def add_calls(connection: Connection, calls: Sequence[tuple[int, str, bytes]], now: float) -> None:
    """Takes each packed call with its turn and level."""
    rows = [{"turn_seq": seq, "level": level, "created_at": now, "data": data} for seq, level, data in calls]
    write_rows(connection, judge_calls, rows)


def load_calls(connection: Connection, turn_seq: int) -> list[dict[str, Any]]:
    query = select(judge_calls).where(judge_calls.c.turn_seq == turn_seq).order_by(judge_calls.c.id)
    return [
        {"level": row.level, "created_at": row.created_at, **orjson.loads(unpack(row.data))}
        for row in connection.execute(query)
    ]
