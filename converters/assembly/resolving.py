"""Completes a run from the notes that other traces left, or finds it to be a copy."""

from bisect import bisect_right
from collections.abc import Iterable
from operator import itemgetter
from typing import Any

from msgspec.structs import replace

from converters.assembly.notes import MOMENT_NANOS, Note, Run
from converters.conversation import resumed
from converters.schema import Turn, Usage

_START = itemgetter(0)
# The values of notes, by their key.
Notebook = dict[str, list[Any]]


def notebook_of(notes: Iterable[Note]) -> Notebook:
    """Their order does not matter, nor does it if some come twice."""
    found: Notebook = {}
    for note in notes:
        found.setdefault(note.key, []).append(note.value)
    for key, values in found.items():
        if key.startswith("step:"):  # thousands share a key where a model repeats its call ids
            values.sort(key=_START)
    return found


def resolve(run: Run, notebook: Notebook) -> Run:
    """The run in the light of the notes that it wants."""
    if not run.turns or not run.wants:
        return run
    of_kind: dict[str, list[list[Any]]] = {}
    for key in dict.fromkeys(run.wants):
        of_kind.setdefault(key.partition(":")[0], []).append(notebook.get(key, []))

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
        return bool(together or (same_id and abs(start - other_start) < MOMENT_NANOS))
    # Of two lone reports the outer one is kept, unless only this one can find the other.
    yields = (other_start, other_span) < (start, span_id) or (response_id and not other_id)
    return bool(together and (same_id or library != other_library) and yields)


def _with_steps(turn: Turn, steps: list[list[Any]]) -> Turn:
    """A total that leaves out some of the calls would mislead, so it is given whole or not at all."""
    start = turn.start_time_unix_nano or 0
    known = [values[at - 1] for values in steps if (at := bisect_right(values, start, key=_START))]
    counts = [(turn.usage.input_tokens, turn.usage.output_tokens), *((step[1], step[2]) for step in known)]
    read, written = (
        None if len(known) < len(steps) or None in side else sum(side) for side in zip(*counts, strict=True)
    )
    return turn.model_copy(
        update={
            "usage": Usage(input_tokens=read, output_tokens=written),
            "start_time_unix_nano": min([start, *(step[0] for step in known)]),
        }
    )
