"""Reviewers' marks: whether a verdict was right."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any, NamedTuple

import orjson
from sqlalchemy import Connection, and_, delete, select

from collector.store.database import upsert
from collector.store.schema import marks, results, turns
from collector.store.turns import StoredTurn
from evaluators.calibration import LabelledVerdict
from evaluators.results import Result


class Marked(NamedTuple):
    """Marks say nothing about another rubric, model or threshold, so versions are kept apart."""

    evaluator: str
    version: str


def save(connection: Connection, stored: StoredTurn, result: Result, right: bool | None, now: float) -> None:
    """None takes the mark back."""
    key = {"turn_seq": stored.seq, "evaluator": result.evaluator, "version": result.version}
    if right is None:
        connection.execute(delete(marks).filter_by(**key))
        return
    values = {"right": right, "marked_at": now}
    whole = stored.conversation_seq if result.level == "conversation" else None
    insert = upsert(connection.dialect, marks).values(**key, **values, conversation_seq=whole)
    connection.execute(insert.on_conflict_do_update(index_elements=list(key), set_=values))


def of_turns(connection: Connection, seqs: Collection[int]) -> dict[tuple[int, str, str], bool]:
    query = select(marks.c.turn_seq, marks.c.evaluator, marks.c.version, marks.c.right).where(
        marks.c.turn_seq.in_(seqs)
    )
    return {(seq, evaluator, version): right for seq, evaluator, version, right in connection.execute(query)}


def labelled_verdicts(connection: Connection) -> dict[Marked, list[LabelledVerdict]]:
    """Latest mark first. A verdict's id is its trace and span id, with a slash between."""
    same = and_(*(results.c[name] == marks.c[name] for name in ("turn_seq", "evaluator", "version")))
    query = (
        select(marks.c.evaluator, marks.c.version, marks.c.right, results.c.record)
        .add_columns(turns.c.trace_id, turns.c.span_id, turns.c.conversation_seq)
        .select_from(marks.join(turns, turns.c.seq == marks.c.turn_seq).outerjoin(results, same))
        .order_by(marks.c.marked_at.desc())
    )
    found = defaultdict(list)
    for row in connection.execute(query).all():
        # A check that passed has no row of its own.
        result: dict[str, Any] = (
            orjson.loads(row.record) if row.record else {"passed": True, "score": 1, "threshold": 1, "reason": ""}
        )
        passed = result["passed"]
        found[Marked(row.evaluator, row.version)].append(
            LabelledVerdict(
                id=f"{row.trace_id.hex()}/{row.span_id.hex()}",
                label=passed == row.right,
                verdict=passed,
                score=result["score"],
                threshold=result["threshold"],
                cluster=str(row.conversation_seq),
                reason=result["reason"],
            )
        )
    return dict(found)
