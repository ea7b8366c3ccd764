"""What one trace must know of another: doubled calls, the earlier steps of a loop, and paused requests."""

from typing import Any, Literal

from msgspec import Struct

from converters.assembly.calls import ModelCall, usage_of
from converters.assembly.story import Story
from converters.assembly.tree import Scope
from converters.assembly.waiting import Wait
from converters.content.items import Call, Said
from converters.schema import Missing, Turn
from converters.values import digest, label

# How far apart two reports of one call may start. Some servers give every response the same id.
MOMENT_NANOS = 10 * 10**9


class Note(Struct):
    key: str
    trace_id: bytes
    value: Any
    # Needed until a person decides, not just for the minutes in which related traces arrive.
    lasting: bool = False


class Run(Struct):
    """One top-level turn, followed by its sub-agents' turns."""

    turns: list[Turn]
    span_id: bytes
    skip: Literal["step", "duplicate", "unfinished", "conversion_error"] | None
    wait: Wait
    pieces: set[int]
    footprint: set[bytes]
    lone: bool = False
    wants: list[str] = []
    # Whether it wants notes of earlier work, and not only of copies of its own.
    continues: bool = False
    # The note about a lone run's own call, to compare with others'.
    report: Any = None
    # What caused a `conversion_error`. Its message may quote the conversation, so log only its type.
    failure: Exception | None = None


def _key(kind: str, service: Any, subject: str) -> str:
    return kind + ":" + digest(f"{service}\0{subject}")


def _service(call: ModelCall) -> str | None:
    return label(call.spans[0].resource.get("service.name"))


def _report(call: ModelCall, lone: bool) -> list[Any]:
    span = call.spans[0]
    return [span.id.hex(), span.start, span.end, call.response_id, lone, digest(span.library) if lone else None]


def _reply_keys(kind: str, call: ModelCall, *offsets: int) -> list[str]:
    """The key holds the time, or a common answer such as "yes" would gather notes without end."""
    subject = (call.answer or "").strip() if kind == "answer" else call.response_id
    if not subject:
        return []
    key = _key(kind, _service(call), subject)
    return [f"{key}:{call.start // MOMENT_NANOS + offset}" for offset in offsets]


def _step_key(service: str | None, call: Call) -> str:
    return _key("step", service, f"{call.id} {call.name} {call.arguments}")


def notes_on_calls(scope: Scope, trace_id: bytes, lone: bool) -> list[Note]:
    """A lone call that asks for tools never makes a turn, so only replies need to be recognised again."""
    notes = []
    for call in scope.calls:
        if call.asks_for_tools:
            if lone and call.requests and call.requests[0].id:
                notes.append(
                    Note(_step_key(_service(call), call.requests[0]), trace_id, [call.start, *usage_of(call.spans)])
                )
            continue
        if lone:
            keys = _reply_keys("response", call, 0) or _reply_keys("answer", call, 0)
        elif call.spans[0].dialects[0].detached:
            keys = _reply_keys("answer", call, 0) + _reply_keys("response", call, 0)
        else:
            keys = _reply_keys("answer", call, 0) or _reply_keys("response", call, 0)
        for key in keys:
            notes.append(Note(key, trace_id, _report(call, lone)))
    return notes


def notes_on_pause(turn: Turn, story: Story, trace_id: bytes) -> list[Note]:
    waiting = [entry.id for entry in story.response if type(entry) is Call and entry.result is None and entry.id]
    if Missing.USER_MESSAGE in turn.missing:
        return []
    record = turn.model_dump_json(exclude={"tool_definitions", "attributes"})
    paused = [turn.id, turn.conversation_id, turn.start_time_unix_nano, record]
    return [Note(_key("paused", turn.service, call_id), trace_id, paused, lasting=True) for call_id in waiting[:4]]


def add_wants(run: Run, scope: Scope, story: Story) -> None:
    turn = run.turns[0]
    inherited = [entry for entry in story.inherited if not isinstance(entry, Said)]
    if Missing.USER_MESSAGE in turn.missing:
        run.wants += [_key("paused", turn.service, entry.id) for entry in inherited[-64:] if entry.id]
    if not scope.heads:
        run.wants += [_step_key(turn.service, call) for call in inherited if type(call) is Call and call.opens_step]
    run.continues = bool(run.wants)
    if run.lone:
        run.report = _report(scope.calls[0], lone=True)
        run.wants += [key for kind in ("answer", "response") for key in _reply_keys(kind, scope.calls[0], -1, 0, 1)]
