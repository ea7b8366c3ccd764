"""Makes a run of one top-level scope and its sub-agents."""

from typing import Literal

from converters.assembly import notes, turns
from converters.assembly.executions import executions_of
from converters.assembly.notes import Note, Run
from converters.assembly.options import Options
from converters.assembly.runs import put_in_order
from converters.assembly.stages import Staged
from converters.assembly.story import Story
from converters.assembly.transcript import tell
from converters.assembly.tree import Forest, Scope
from converters.assembly.waiting import Wait, mark, wait_for
from converters.schema import Turn
from converters.spans import Span

# Scopes, each with its caller, callers first.
Family = list[tuple[Scope, Scope | None]]


def family_of(top: Scope) -> Family:
    family: Family = [(top, None)]
    for scope, _ in family:
        put_in_order(scope)
        for child in scope.children:
            family.append((child, scope))
    return family


def spans_of(family: Family) -> list[Span]:
    found = []
    for scope, _ in family:
        found += scope.members
        for call in scope.calls:
            found += call.spans[1:]  # a call's second report may sit anywhere in the tree
    return found


def skipped(members: list[Span], skip: Literal["step", "unfinished", "conversion_error"], wait: Wait) -> Run:
    pieces = {index for span in members for index in span.pieces}
    ids = {span.id for span in members}
    return Run([], min(ids), skip, wait, pieces, ids)


def draft(
    family: Family, forest: Forest, trace_id: bytes, busy: int | None, options: Options, written: list[Note]
) -> Staged[Run]:
    """Adds to `written` what other traces may need to know of it."""
    top = family[0][0]
    wait, anchor = wait_for(top, busy), turns.anchor(top)
    lone = not top.heads and len(top.calls) == 1 and not top.tools and not top.children
    for scope, _ in family:
        written += notes.notes_on_calls(scope, trace_id, lone)
    if lone and top.calls[0].asks_for_tools and not (anchor.parent and anchor.parent.ending):
        run = skipped(spans_of(family), "step", wait)
        run.lone = True
        return run

    told: dict[Scope, Story] = {}
    for scope, _ in reversed(family):
        yield
        told[scope] = yield from tell(scope, executions_of(scope, forest.inner_tools, told), told)
    made: dict[Scope | None, Turn] = {}
    for scope, caller in family:
        yield
        made[scope] = yield from turns.write(scope, told[scope], trace_id.hex(), made.get(caller), options)

    footprint, pieces = set(), set()
    for span in spans_of(family):
        footprint.add(span.id)
        pieces.update(span.pieces)
    if anchor.lost_ancestor:
        footprint.add(mark(anchor.lost_ancestor))
    if not top.heads and anchor.parent:
        pieces.update(anchor.parent.pieces)
    run = Run(list(made.values()), anchor.id, None, wait, pieces, footprint, lone)
    if lone or told[top].inherited:
        notes.add_wants(run, top, told[top])
    if told[top].status == "paused":
        written += notes.notes_on_pause(made[top], told[top], trace_id)
    return run
