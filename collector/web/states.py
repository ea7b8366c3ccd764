"""Why a turn or a trace is, or is not, scored, and what to do about it."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from collector.reasons import Skip
from collector.runtime import Runtime
from collector.store import unscored
from collector.store.turns import StoredTurn
from collector.web.visit import Elsewhere, Refused, Visit
from converters.schema import Missing
from evaluators.results import Result

# A state, what it means, and the remedy. A trace takes the first that any of its turns or runs is in.
_STATES: dict[str, tuple[str, str | None]] = {
    "waiting": ("Its spans have arrived, and are scored once no more come.", "Wait a few seconds."),
    "judging": (
        "The checks have run, and the criteria are queued.",
        "Wait a few seconds. If it lasts, the judge is away or the budget is spent: see the log and "
        "spanjudge_backlog_age_seconds.",
    ),
    "judge_error": (
        "An evaluator gave no valid verdict, so the result is an error, and counts as neither pass nor fail.",
        "Read the result's reason and the judge's reply, fix the cause, and ask for the turn to be judged again.",
    ),
    Skip.CONTENT_OFF: (
        "Its messages were not recorded in full, so whatever needs them is not applicable.",
        "Switch on content capture in the agent's instrumentation.",
    ),
    Skip.EXPIRED: (
        "It waited for the judge longer than retention.backlog_hours.",
        "Ask for the turn to be judged now, or score the time range with spanjudge rescore.",
    ),
    Skip.OVER_BUDGET: (
        "The checks have run, but the hourly token budget left no room for the judge.",
        "Ask for the turn to be judged now, or raise judge.tokens_per_hour.",
    ),
    Skip.NOT_SAMPLED: (
        "The checks have run, but its conversation was not drawn for the judge.",
        "Ask for the turn to be judged now, or raise sampling.rate.",
    ),
    "scored": ("Every evaluator that applies has given its result.", None),
    Skip.CONVERSION_ERROR: (
        "Its spans could not be turned into a turn.",
        "This is a fault in spanjudge, and the log has its stack. Please report it with a recording of the trace.",
    ),
    Skip.TOO_LARGE: (
        "It is past the limit on a trace's size or number of spans.",
        "Start a new trace for each turn, and keep files and images out of the recorded messages.",
    ),
    Skip.PARENT_CYCLE: (
        "Its spans name each other as parents, in a circle.",
        "Fix how the sender passes on its context, or how it makes span ids.",
    ),
    Skip.UNFINISHED: (
        "The run's end did not arrive within assembly.max_wait_seconds.",
        "Flush the exporter before the agent's process exits, see that no sampler drops single spans, or raise "
        "that wait.",
    ),
    Skip.DUPLICATE: (
        "Its model call repeats one of a turn in another trace, which is scored there.",
        "Two instrumentations record the same calls. Switch one off.",
    ),
    Skip.STEP: (
        "Its model call is an early step of a turn, which is scored in the trace of its last call.",
        "To get one trace for a turn, open a span around the agent's loop.",
    ),
    Skip.NO_GENAI_SPANS: (
        "None of its spans is a model call, a tool call or an agent run.",
        "Instrument the agent's framework or model client, with the tracer provider that exports to spanjudge.",
    ),
    "unknown": (
        "No span of it has arrived, or it is no longer kept.",
        "Check the exporter's endpoint and sampler. Exporters send every 5 seconds or so. Turns are kept for "
        "retention.days, and a trace without GenAI spans is remembered for an hour.",
    ),
}
_ORDER = list(_STATES)
_TRACE_ID = re.compile(r"(?<![0-9a-f])(?:[0-9a-f]{32}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})(?![0-9a-f])")


@dataclass(frozen=True, slots=True)
class State:
    state: str
    explanation: str
    remedy: str | None

    @classmethod
    def of(cls, name: str, *, explanation: str | None = None, remedy: str | None = None) -> "State":
        usual = _STATES[name]
        return cls(str(name), explanation or usual[0], remedy or usual[1])


def of_turn(runtime: Runtime, stored: StoredTurn, results: Sequence[Result], *, queued: bool) -> State:
    turn = stored.turn
    judged = {criterion.name for criterion in runtime.suite.criteria if criterion.judged}
    if queued:
        return State.of("judging")
    if any(result.label == "error" for result in {result.evaluator: result for result in results}.values()):
        return State.of("judge_error")
    if {Missing.ANSWER, Missing.USER_MESSAGE}.issubset(turn.missing):
        return State.of(Skip.CONTENT_OFF, remedy=turn.remedy)
    if Missing.ANSWER in turn.missing and turn.status == "completed":
        explanation = "Its answer never arrived, or was not recorded, so whatever needs it is not applicable."
        return State.of(Skip.UNFINISHED, explanation=explanation, remedy=turn.remedy)
    if stored.skip and not any(result.name in judged for result in results):
        return State.of(stored.skip)
    if not runtime.settings.judge.model:
        return State.of("scored", explanation="No judge is set, so no model has read it.", remedy="Set judge.model.")
    return State.of("scored")


def of_trace(visit: Visit, trace_id: bytes, of_turns: Iterable[State]) -> State:
    states = [*of_turns, *map(State.of, unscored.reasons(visit.connection, trace_id))]
    held = unscored.held(visit.connection, trace_id)
    if held.due_at is not None and held.seen:
        seconds = max(1, round(held.due_at - visit.now))
        explanation = f"A run in it is not over, or its top span has not arrived. The next look is in {seconds} s."
        states.append(State.of("waiting", explanation=explanation, remedy="Wait for the run to end."))
    elif held.due_at is not None:
        states.append(State.of("waiting"))
    elif held.pieces and not states:
        explanation = "Some of it has arrived, but no run of an agent so far."
        states.append(State.of("waiting", explanation=explanation, remedy="See that all its spans are exported."))
    return min(states, key=lambda state: _ORDER.index(state.state), default=State.of("unknown"))


def look_up(visit: Visit) -> dict[str, Any] | Elsewhere:
    """Takes a trace id as people have it: bare, with 0x or dashes, in a traceparent, or in a backend's URL."""
    if not (pasted := visit.params.get("id", "").strip().lower()):
        return skipped(visit)
    if found := _TRACE_ID.search(pasted):
        return Elsewhere(f"/traces/{found[0].replace('-', '')}")
    # Jaeger and Tempo leave out leading zeros.
    if re.fullmatch("[0-9a-f]{16,31}", pasted):
        return Elsewhere(f"/traces/{pasted.zfill(32)}")
    raise Refused("that holds no trace id, which is 32 hexadecimal digits")


def skipped(visit: Visit, limit: int = 20) -> dict[str, Any]:
    examples = unscored.examples(visit.connection, limit)
    return {"skipped": [{"trace_id": trace_id, **asdict(State.of(reason))} for trace_id, reason in examples]}
