"""One turn, trace or conversation, with its results."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, exists, false, select, true

from collector.export.report import result_id
from collector.pipeline.dispatch import criteria_on_request
from collector.runtime import Runtime
from collector.store import jobs, marks, results, schema, turns
from collector.store.browsing import PAGE_BYTES
from collector.store.sequence import time_of
from collector.store.turns import StoredTurn
from collector.web import states
from collector.web.states import State
from collector.web.visit import Refused, Visit, moment, parse_id
from evaluators.results import Result

TURNS_PER_PAGE = 20
# Sub-agents' turns are numbered right after their top-level turn. So many of them are shown with it.
_SUB_AGENTS = 50
_TURNS = schema.turns.c
_SPOKEN = (_TURNS.started_ms, _TURNS.seq)


class Scored(NamedTuple):
    id: str
    sample: str
    result: Result
    # A reviewer's mark: whether the verdict is right.
    right: bool | None


@dataclass(slots=True)
class Reading:
    stored: StoredTurn
    # Checks first, then criteria.
    results: list[Scored]
    state: State
    sub_agents: list["Reading"] = field(default_factory=list)

    def record(self) -> dict[str, Any]:
        """As `spanjudge convert` prints it, with its results."""
        listed = [{**one.result.model_dump(mode="json"), "id": one.id, "sample": one.sample} for one in self.results]
        return {**self.stored.turn.model_dump(mode="json"), "results": listed}

    def unjudged(self, runtime: Runtime) -> bool:
        """Whether asking the judge now would add a verdict, or replace an error."""
        given = {(one.result.evaluator, one.result.version) for one in self.results if one.result.label != "error"}
        return self.state.state != "judging" and any(
            (series.evaluator, series.version) not in given
            for criterion in criteria_on_request(runtime, self.stored)
            for series in criterion.series
        )

    def described(self) -> dict[str, Any]:
        return {
            "turn": self.record(),
            "time": moment(time_of(self.stored.seq)),
            "conversation": str(self.stored.conversation_seq),
            **asdict(self.state),
            "marks": {one.id: one.right for one in self.results if one.right is not None},
            "sub_agents": [reading.described() for reading in self.sub_agents],
        }


class Portion(NamedTuple):
    """Some of a trace's or conversation's top-level turns."""

    readings: list[Reading]
    # Counted from 1.
    first: int
    total: int


def read(visit: Visit, found: Sequence[StoredTurn]) -> list[Reading]:
    seqs = [stored.seq for stored in found]
    marked = marks.of_turns(visit.connection, seqs)
    queued = {job.turn_seq for job in jobs.of_turns(visit.connection, seqs)}
    listed = {one.seq: one.checks_with_sample for one in found}
    checks = {check.name for stored in found for check in stored.checks}
    for kept in results.load(visit.connection, seqs):
        if kept.result.evaluator not in checks:
            listed[kept.turn_seq].append((kept.sample, kept.result))
    readings = []
    for stored in found:
        scored = [
            Scored(result_id(stored.turn.id, one), sample, one, marked.get((stored.seq, one.evaluator, one.version)))
            for sample, one in listed[stored.seq]
        ]
        state = states.of_turn(visit.runtime, stored, [one.result for one in scored], queued=stored.seq in queued)
        readings.append(Reading(stored, scored, state))
    return readings


def named_turn(visit: Visit) -> StoredTurn:
    trace_id, span_id = _trace_id(visit), parse_id(visit.params["span_id"], "span", 16)
    found = turns.load(visit.connection, _TURNS.trace_id == trace_id, _TURNS.span_id == span_id)
    if not found:
        raise Refused("there is no such turn; it may be past retention", 404)
    return found[0]


def turn(visit: Visit) -> dict[str, Any]:
    stored = named_turn(visit)
    of_conversation = select(_TURNS.span_id).where(
        _TURNS.conversation_seq == stored.conversation_seq, _TURNS.sub_agent == false()
    )
    siblings = [span_id.hex() for span_id in visit.connection.scalars(of_conversation.order_by(*_SPOKEN))]
    caller = select(_TURNS.span_id).where(
        _TURNS.trace_id == _trace_id(visit), _TURNS.sub_agent == false(), _TURNS.seq < stored.seq
    )
    top = visit.connection.scalar(caller.order_by(_TURNS.seq.desc()).limit(1)) if stored.labels.sub_agent else None
    own = top.hex() if top else stored.turn.span_id
    return {
        "reading": _with_sub_agents(visit, [stored])[0],
        "top_span_id": top and top.hex(),
        "number": siblings.index(own) + 1 if own in siblings else 1,
        "total": len(siblings),
        "has_prompt": visit.connection.scalar(select(exists().where(schema.judge_calls.c.turn_seq == stored.seq))),
    }


def turn_record(visit: Visit) -> dict[str, Any]:
    return _with_sub_agents(visit, [named_turn(visit)])[0].described()


def judge_calls(visit: Visit) -> dict[str, Any]:
    calls = results.load_calls(visit.connection, named_turn(visit).seq)
    return {"calls": [{**call, "created_at": moment(call["created_at"])} for call in calls]}


def trace(visit: Visit) -> dict[str, Any]:
    trace_id = _trace_id(visit)
    portion = _portion(visit, _TURNS.trace_id == trace_id)
    state = states.of_trace(visit, trace_id, [reading.state for reading in portion.readings])
    return {"trace_id": trace_id.hex(), "state": state, "portion": portion}


def trace_records(visit: Visit) -> dict[str, Any]:
    trace_id = _trace_id(visit)
    # Before the turns are read, or a trace that is converted in between would look unknown.
    earlier = states.of_trace(visit, trace_id, [])
    readings = read(visit, turns.of_trace(visit.connection, trace_id))
    top_level = [reading.state for reading in readings if not reading.stored.labels.sub_agent]
    return {
        "trace_id": trace_id.hex(),
        **asdict(states.of_trace(visit, trace_id, top_level) if readings else earlier),
        "turns": [reading.record() for reading in readings],
    }


def conversation(visit: Visit) -> dict[str, Any]:
    """Its own results are those of the last time that it was judged."""
    seq = visit.number("conversation")
    portion = _portion(visit, _TURNS.conversation_seq == seq)
    if not portion.readings:
        raise Refused("there is no such conversation; it may be past retention", 404)
    judged = select(schema.results.c.turn_seq).where(
        schema.results.c.turn_seq.in_(select(_TURNS.seq).where(_TURNS.conversation_seq == seq)),
        schema.results.c.level == "conversation",
    )
    last = max(visit.connection.scalars(judged), default=None)
    holder = read(visit, turns.load(visit.connection, _TURNS.seq == last)) if last else []
    return {"portion": portion, "holder": next(iter(holder), None)}


def conversation_records(visit: Visit) -> dict[str, Any]:
    found = conversation(visit)
    portion, holder = found["portion"], found["holder"]
    return {
        "conversation_id": portion.readings[0].stored.turn.conversation_id,
        "total": portion.total,
        "first": portion.first,
        "turns": [reading.described() for reading in portion.readings],
        "results": [one for one in holder.record()["results"] if one["level"] == "conversation"] if holder else [],
    }


def _trace_id(visit: Visit) -> bytes:
    return parse_id(visit.params["trace_id"], "trace", 32)


def _portion(visit: Visit, where: ColumnElement[bool]) -> Portion:
    query = select(_TURNS.seq, _TURNS.size).where(where, _TURNS.sub_agent == false()).order_by(*_SPOKEN)
    listed = visit.connection.execute(query).all()
    first = min(visit.number("first") or 1, max(1, len(listed)))
    seqs, room = [], PAGE_BYTES
    for seq, size in listed[first - 1 : first - 1 + TURNS_PER_PAGE]:
        if room > 0:
            seqs.append(seq)
            room -= size
    found = sorted(turns.load(visit.connection, _TURNS.seq.in_(seqs)), key=lambda stored: seqs.index(stored.seq))
    return Portion(_with_sub_agents(visit, found), first, len(listed))


def _with_sub_agents(visit: Visit, callers: list[StoredTurn]) -> list[Reading]:
    readings = read(visit, callers + _sub_agents(visit.connection, callers))
    by_id = {reading.stored.turn.id: reading for reading in readings}
    for reading in readings[len(callers) :]:
        if caller := by_id.get(reading.stored.turn.parent_turn or ""):
            caller.sub_agents.append(reading)
    return readings[: len(callers)]


def _sub_agents(connection: Connection, callers: list[StoredTurn]) -> list[StoredTurn]:
    following = {caller.seq + step for caller in callers for step in range(1, _SUB_AGENTS + 1)}
    of_traces = _TURNS.trace_id.in_({bytes.fromhex(caller.turn.trace_id or "") for caller in callers})
    seqs = connection.scalars(select(_TURNS.seq).where(of_traces, _TURNS.sub_agent == true())) if callers else ()
    return turns.load(connection, _TURNS.seq.in_(following.intersection(seqs)))
