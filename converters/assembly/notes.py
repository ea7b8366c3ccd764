"""What one trace must know of another: doubled calls, the earlier steps of a loop, and paused requests."""

from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from converters.assembly.calls import ModelCall, usage_of
from converters.assembly.story import Story
from converters.assembly.tree import Scope
from converters.assembly.waiting import Wait
from converters.content.items import Call, Said
from converters.conversation import resumed
from converters.schema import Missing, Turn, Usage
from converters.values import digest, label

# How far apart two reports of one call may start. Some servers give every response the same id.
_MOMENT_NANOS = 10 * 10**9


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
    return [f"{key}:{call.start // _MOMENT_NANOS + offset}" for offset in offsets]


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


def resolve(run: Run, notes: Sequence[Note]) -> Run:
    """The run in the light of the notes that it wants. Their order does not matter."""
    if not run.turns or not run.wants:
        return run
    found: dict[str, list[Any]] = {key: [] for key in run.wants}
    for note in notes:
        if note.key in found:
            found[note.key].append(note.value)
    of_kind: dict[str, list[list[Any]]] = {}
    for key, values in found.items():
        of_kind.setdefault(key.partition(":")[0], []).append(values)

    reports = (report for kind in ("answer", "response") for values in of_kind.get(kind, ()) for report in values)
    if any(_is_copy(run.report, other) for other in reports):
        return replace(run, turns=[], skip="duplicate")
    turn = run.turns[0]
    if "step" in of_kind:
        turn = _with_steps(turn, of_kind["step"])
    paused = {
        turn_id: record
        for values in of_kind.get("paused", ())
        for turn_id, conversation_id, start, record in values
        if start <= turn.start_time_unix_nano
        and turn.conversation_id in (None, conversation_id or turn.conversation_id)
    }
    # Some models reuse call ids, and another user's request must never be taken for this one's.
    if len(paused) == 1:
        turn = resumed(turn, Turn.model_validate_json(*paused.values()))
    return replace(run, turns=[turn, *run.turns[1:]])


def _is_copy(own: list[Any], other: list[Any]) -> bool:
    span_id, start, end, response_id, _, library = own
    other_span, other_start, other_end, other_id, other_is_lone, other_library = other
    if other_span == span_id or (response_id and other_id and response_id != other_id):
        return False
    same_id = bool(response_id and other_id)
    together = start <= other_end and other_start <= end
    if not other_is_lone:
        return bool(together or (same_id and abs(start - other_start) < _MOMENT_NANOS))
    # Of two lone reports the outer one is kept, unless only this one can find the other.
    yields = (other_start, other_span) < (start, span_id) or (response_id and not other_id)
    return bool(together and (same_id or library != other_library) and yields)


def _with_steps(turn: Turn, steps: list[list[Any]]) -> Turn:
    """A total that leaves out some of the calls would mislead, so it is given whole or not at all."""
    start = turn.start_time_unix_nano or 0
    found = [max((step for step in values if step[0] <= start), key=lambda s: s[0], default=None) for values in steps]
    known = [step for step in found if step is not None]
    counts = [(turn.usage.input_tokens, turn.usage.output_tokens), *((step[1], step[2]) for step in known)]
    read, written = (
        None if len(known) < len(found) or None in side else sum(side) for side in zip(*counts, strict=True)
    )
    return turn.model_copy(
        update={
            "usage": Usage(input_tokens=read, output_tokens=written),
            "start_time_unix_nano": min([start, *(step[0] for step in known)]),
        }
    )
