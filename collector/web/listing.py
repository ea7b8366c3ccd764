"""The lists of turns and of conversations."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import select

from collector.store import agents, browsing, schema
from collector.store.browsing import Filter, Page
from collector.store.sequence import time_of
from collector.store.turns import StoredTurn
from collector.web.visit import Elsewhere, Visit, moment
from evaluators.results import Result
from evaluators.subjects import last_text

_USUAL_ROWS, _MOST_ROWS = 50, 500
_PREVIEW_CHARACTERS = 240
_TROUBLE = ("fail", "error")


@dataclass(slots=True)
class Finding:
    evaluator: str
    level: str
    label: str
    score: float | None
    reason: str


@dataclass(slots=True)
class Row:
    trace_id: str | None
    span_id: str | None
    time: datetime
    service: str
    environment: str
    agent: str
    sub_agent: bool
    conversation: str
    conversation_id: str | None
    question: str
    answer: str
    # The result of the evaluator that was asked for, then whatever failed or is an error.
    findings: list[Finding]
    # Only in the list of conversations.
    turn_count: int | None = None


def list_turns(visit: Visit) -> dict[str, Any]:
    wanted, page = _find(visit, conversations=False)
    found = page.load(visit.connection)
    results = _results(visit, wanted, page.seqs)
    return {"turns": [_row(stored, wanted, results[stored.seq]) for stored in found], **_onward(page)}


def next_turn(visit: Visit) -> Elsewhere:
    """The newest match before the one being read, so that a reviewer can go through a list without returning to it."""
    page = browsing.find(visit.connection, visit.filter(), visit.number("before"), 1, conversations=False)
    for stored in page.load(visit.connection):
        return Elsewhere(f"/turns/{stored.turn.trace_id}/{stored.turn.span_id}", {**visit.params, "before": None})
    return Elsewhere("/turns", visit.params)


def list_conversations(visit: Visit) -> dict[str, Any]:
    """Each is shown by its last matching turn, with the findings of all its turns."""
    wanted, page = _find(visit, conversations=True)
    found = page.load(visit.connection)
    column = schema.turns.c
    members = defaultdict(list)
    query = select(column.conversation_seq, column.seq, column.sub_agent)
    for row in visit.connection.execute(query.where(column.conversation_seq.in_([s.conversation_seq for s in found]))):
        members[row.conversation_seq].append(row)
    # Of a long conversation only the last turns, besides the one that matched.
    recent = {seq: sorted(row.seq for row in rows)[-20:] for seq, rows in members.items()}
    results = _results(visit, wanted, {*page.seqs, *(seq for seqs in recent.values() for seq in seqs)})
    rows = []
    for stored in found:
        seqs = [*(seq for seq in recent.get(stored.conversation_seq, ()) if seq != stored.seq), stored.seq]
        listed = _row(stored, wanted, [result for seq in seqs for result in results[seq]])
        listed.turn_count = sum(not row.sub_agent for row in members[stored.conversation_seq])
        rows.append(listed)
    return {"conversations": rows, **_onward(page)}


def choices(visit: Visit) -> dict[str, list[str]]:
    """The values to offer for each filter."""
    listed = agents.listed(visit.connection)
    offered = {name: {getattr(labels, name) for labels in listed} for name in ("service", "environment", "agent")}
    return {
        **{name: sorted(values - {""}) for name, values in offered.items()},
        "evaluator": browsing.evaluators(visit.connection),
    }


def _find(visit: Visit, *, conversations: bool) -> tuple[Filter, Page]:
    wanted, limit = visit.filter(), visit.number("limit", _MOST_ROWS) or _USUAL_ROWS
    return wanted, browsing.find(visit.connection, wanted, visit.number("before"), limit, conversations=conversations)


def _onward(page: Page) -> dict[str, Any]:
    # As text, because JavaScript's numbers cannot hold it.
    return {"before": page.before and str(page.before), "searched_to": page.before and moment(time_of(page.before))}


def _results(visit: Visit, wanted: Filter, seqs: Collection[int]) -> dict[int, list[Result]]:
    found = defaultdict(list)
    for seq, result in browsing.results_of(visit.connection, seqs, _TROUBLE, wanted.evaluator):
        found[seq].append(result)
    return found


def _repeats(result: Result) -> bool:
    """A component's error is its composite's too."""
    return result.component and result.label == "error"


def _row(stored: StoredTurn, wanted: Filter, results: list[Result]) -> Row:
    turn = stored.turn
    asked = [check for check in stored.checks if check.name == wanted.evaluator]
    latest = {result.evaluator: result for result in [*results, *asked]}
    # A composite's reason only names its components, so theirs say more.
    explained = {result.name for result in latest.values() if result.component and result.label == "fail"}
    shown = [r for r in latest.values() if (r.name not in explained or r.component) and not _repeats(r)]
    shown.sort(key=lambda r: (r.evaluator != wanted.evaluator, r.name != wanted.evaluator, r.label != wanted.result))
    return Row(
        turn.trace_id,
        turn.span_id,
        moment(time_of(stored.seq)),
        *stored.labels,
        str(stored.conversation_seq),
        turn.conversation_id,
        last_text(turn.query, "user")[:_PREVIEW_CHARACTERS],
        last_text(turn.response, "assistant")[:_PREVIEW_CHARACTERS],
        [Finding(r.evaluator, r.level, r.label, r.score, r.reason[:_PREVIEW_CHARACTERS]) for r in shown],
    )
