"""Turns one trace's pieces into runs, each with its turns and with how long to wait for more of it."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Literal

from converters import spans
from converters.assembly import notes, turns
from converters.assembly.executions import executions_of
from converters.assembly.notes import Note, Run, resolve
from converters.assembly.options import Options
from converters.assembly.runs import put_in_order, top_level
from converters.assembly.story import Story
from converters.assembly.transcript import tell
from converters.assembly.tree import Forest, Scope, grow
from converters.assembly.waiting import Wait, busy_since, is_rest_of_finished, mark, wait_for
from converters.dialects import classify, may_hold_genai
from converters.schema import Turn
from converters.spans import Span

__all__ = ["MAX_TRACE_BYTES", "Assembly", "Note", "Options", "Run", "Unconvertible", "assemble", "resolve"]

MAX_TRACE_BYTES = 64 * 2**20
MAX_TRACE_SPANS = 100_000


class Unconvertible(Exception):
    def __init__(self, reason: Literal["too_large", "parent_cycle"]) -> None:
        super().__init__(reason)
        self.reason = reason


@dataclass(slots=True)
class Assembly:
    runs: list[Run] = field(default_factory=list)
    # How many of each piece's spans or log records belong to a run that was scored already.
    late: dict[int, int] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)
    has_genai: bool = False
    orphan_logs: bool = False


def assemble(pieces: Sequence[tuple[bool, bytes]], options: Options, finished: Collection[bytes] = ()) -> Assembly:
    """`pieces` are `(logs, data)` pairs. `finished` holds the footprints of the trace's runs that were scored."""
    if sum(len(data) for _, data in pieces) > MAX_TRACE_BYTES:
        raise Unconvertible("too_large")
    if not finished and not any(logs or may_hold_genai(data) for logs, data in pieces):
        return Assembly()
    trace = spans.load(pieces, MAX_TRACE_SPANS)
    if trace is None:
        raise Unconvertible("too_large")
    for span in trace.spans.values():
        classify(span)
    finished = frozenset(finished)
    forest = grow(trace.spans, finished)
    tops, strays = top_level(forest)

    found = Assembly(has_genai=any(span.kind for span in trace.spans.values()))
    if any(span.kind for span in forest.in_cycle):
        if not tops and not finished:
            raise Unconvertible("parent_cycle")
        found.runs.append(_skipped(forest.in_cycle, "conversion_error", "idle"))
    late = forest.late
    busy = busy_since(tops, strays)
    for scope in tops:
        family = _family(scope)
        if finished and is_rest_of_finished(scope, finished):
            late += _spans_of(family)
            continue
        try:
            found.runs.append(_run(family, forest, trace.id, options, wait_for(scope, busy), found.notes))
        except Exception as error:
            found.runs.append(_skipped(_spans_of(family), "conversion_error", "idle"))
            found.runs[-1].failure = error
    late += [tool for tool in strays if mark(tool.lost_ancestor) in finished]
    if strays := [tool for tool in strays if mark(tool.lost_ancestor) not in finished]:
        found.runs.append(_skipped(strays, "unfinished", "open" if strays[-1].lost_ancestor else "idle"))

    if finished:
        late += [span for span in forest.root.members if span.kind and mark(span.id) in finished]
        found.late = dict(Counter(index for span in set(late) for index in span.pieces))
    for span_id, indexes in trace.orphan_logs.items():
        if span_id not in finished:
            found.orphan_logs = found.has_genai = True
            continue
        for index in indexes:
            found.late[index] = found.late.get(index, 0) + 1
    return found


def _family(top: Scope) -> list[tuple[Scope, Scope | None]]:
    """The scope and its sub-agents, each with its caller, callers first."""
    family: list[tuple[Scope, Scope | None]] = [(top, None)]
    for scope, _ in family:
        put_in_order(scope)
        family += [(child, scope) for child in scope.children]
    return family


def _spans_of(family: list[tuple[Scope, Scope | None]]) -> list[Span]:
    """A call's second report may sit anywhere in the tree."""
    found = [span for scope, _ in family for span in scope.members]
    return found + [span for scope, _ in family for call in scope.calls for span in call.spans[1:]]


def _run(
    family: list[tuple[Scope, Scope | None]],
    forest: Forest,
    trace_id: bytes,
    options: Options,
    wait: Wait,
    written: list[Note],
) -> Run:
    top, members = family[0][0], _spans_of(family)
    lone = not top.heads and len(top.calls) == 1 and not top.tools and not top.children
    for scope, _ in family:
        written += notes.notes_on_calls(scope, trace_id, lone)
    anchor = turns.anchor(top)
    if lone and top.calls[0].asks_for_tools and not (anchor.parent and anchor.parent.ending):
        run = _skipped(members, "step", wait)
        run.lone = True
        return run

    told: dict[Scope, Story] = {}
    for scope, _ in reversed(family):
        delegates = [told[child] for child in scope.children if child.via is None and not child.called]
        told[scope] = tell(scope, executions_of(scope, forest.inner_tools, told), delegates)
    made: dict[Scope | None, Turn] = {}
    for scope, caller in family:
        made[scope] = turns.write(scope, told[scope], trace_id.hex(), made.get(caller), options)

    footprint = {span.id for span in members}
    if anchor.lost_ancestor:
        footprint.add(mark(anchor.lost_ancestor))
    pieces = {index for span in members for index in span.pieces}
    if not top.heads and anchor.parent:
        pieces.update(anchor.parent.pieces)
    run = Run(list(made.values()), anchor.id, None, wait, pieces, frozenset(footprint), lone)
    notes.add_wants(run, top, told[top])
    if run.turns[0].status == "paused":
        written += notes.notes_on_pause(run.turns[0], told[top], trace_id)
    return run


def _skipped(members: list[Span], skip: Literal["step", "unfinished", "conversion_error"], wait: Wait) -> Run:
    pieces = {index for span in members for index in span.pieces}
    ids = frozenset(span.id for span in members)
    return Run([], min(ids), skip, wait, pieces, ids)
