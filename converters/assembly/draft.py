"""Makes a run of one top-level scope and its sub-agents."""

from collections.abc import Callable
from typing import Literal

from converters.assembly import notes, turns
from converters.assembly.executions import executions_of
from converters.assembly.notes import Note, Run
from converters.assembly.options import Options
from converters.assembly.runs import put_in_order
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
        family += [(child, scope) for child in scope.children]
    return family


def spans_of(family: Family) -> list[Span]:
    """A call's second report may sit anywhere in the tree."""
    found = [span for scope, _ in family for span in scope.members]
    return found + [span for scope, _ in family for call in scope.calls for span in call.spans[1:]]


def skipped(members: list[Span], skip: Literal["step", "unfinished", "conversion_error"], wait: Wait) -> Run:
    pieces = {index for span in members for index in span.pieces}
    ids = frozenset(span.id for span in members)
    return Run([], min(ids), skip, wait, pieces, ids)


class Draft:
    """Its stages are `prepare`, `tell` and `write`. The first one to set `run` is the last."""

    def __init__(self, family: Family, forest: Forest, trace_id: bytes, busy: int | None, written: list[Note]) -> None:
        self._family = family
        self._members = spans_of(family)
        self._forest = forest
        self._trace_id = trace_id
        self._busy = busy
        self._written = written
        self._told: dict[Scope, Story] = {}
        self.run: Run | None = None

    def advance(self, stage: Callable[["Draft"], None]) -> None:
        """One bad run does not sink its trace."""
        if self.run is None:
            try:
                stage(self)
            except Exception as error:
                self.run = skipped(self._members, "conversion_error", "idle")
                self.run.failure = error

    def prepare(self) -> None:
        top = self._family[0][0]
        self._wait = wait_for(top, self._busy)
        self._lone = lone = not top.heads and len(top.calls) == 1 and not top.tools and not top.children
        for scope, _ in self._family:
            self._written += notes.notes_on_calls(scope, self._trace_id, lone)
        self._anchor = anchor = turns.anchor(top)
        if lone and top.calls[0].asks_for_tools and not (anchor.parent and anchor.parent.ending):
            self.run = skipped(self._members, "step", self._wait)
            self.run.lone = True

    def tell(self) -> None:
        told = self._told
        for scope, _ in reversed(self._family):
            delegates = [told[child] for child in scope.children if child.via is None and not child.called]
            told[scope] = tell(scope, executions_of(scope, self._forest.inner_tools, told), delegates)

    def write(self, options: Options) -> None:
        top, anchor, told = self._family[0][0], self._anchor, self._told
        made: dict[Scope | None, Turn] = {}
        for scope, caller in self._family:
            made[scope] = turns.write(scope, told[scope], self._trace_id.hex(), made.get(caller), options)

        footprint = {span.id for span in self._members}
        if anchor.lost_ancestor:
            footprint.add(mark(anchor.lost_ancestor))
        pieces = {index for span in self._members for index in span.pieces}
        if not top.heads and anchor.parent:
            pieces.update(anchor.parent.pieces)
        run = Run(list(made.values()), anchor.id, None, self._wait, pieces, frozenset(footprint), self._lone)
        notes.add_wants(run, top, told[top])
        if run.turns[0].status == "paused":
            self._written += notes.notes_on_pause(run.turns[0], told[top], self._trace_id)
        self.run = run
