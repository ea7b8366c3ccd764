"""Turns one trace's pieces into runs, each with its turns and with how long to wait for more of it."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice
from typing import Literal

from msgspec import Struct

from converters import spans
from converters.assembly.draft import Draft, family_of, skipped, spans_of
from converters.assembly.notes import Note, Run, resolve
from converters.assembly.options import Options
from converters.assembly.runs import top_level
from converters.assembly.tree import grow
from converters.assembly.waiting import busy_since, is_rest_of_finished, mark
from converters.dialects import classify, may_hold_genai
from converters.spans import Span

__all__ = [
    "MAX_TRACE_BYTES",
    "Assembly",
    "Note",
    "Options",
    "Run",
    "Unconvertible",
    "assemble",
    "assemble_many",
    "resolve",
]

# Each is whether it holds log records, and a serialised request.
Pieces = Sequence[tuple[bool, bytes]]

MAX_TRACE_BYTES = 64 * 2**20
MAX_TRACE_SPANS = 100_000
# More than this no longer fit its cache.
_TOGETHER = 32


class Unconvertible(Exception):
    def __init__(self, reason: Literal["too_large", "parent_cycle"]) -> None:
        super().__init__(reason)
        self.reason = reason


class Assembly(Struct):
    runs: list[Run] = []
    # How many of each piece's spans or log records belong to a run that was scored already.
    late: dict[int, int] = {}
    notes: list[Note] = []
    has_genai: bool = False
    orphan_logs: bool = False


def assemble(pieces: Pieces, options: Options, finished: Collection[bytes] = ()) -> Assembly:
    """`finished` holds the footprints of the trace's runs that were scored."""
    [found] = assemble_many([(pieces, finished)], options)
    if isinstance(found, Unconvertible):
        raise found
    return found


def assemble_many(
    traces: Iterable[tuple[Pieces, Collection[bytes]]], options: Options
) -> Iterator[Assembly | Unconvertible]:
    """A few at a time go through each stage together, which the processor predicts far better than one whole."""
    works = (_Work(pieces, frozenset(finished)) for pieces, finished in traces)
    while together := list(islice(works, _TOGETHER)):
        _advance(together, options)
        yield from [work.outcome() for work in together]


def _advance(works: list["_Work"], options: Options) -> None:
    active = [work for work in works if work.load()]
    for work in active:
        work.grow()
    for work in active:
        work.find_runs()
    drafts = [draft for work in active for draft in work.drafts]
    for stage in (Draft.prepare, Draft.tell, lambda draft: draft.write(options)):
        for draft in drafts:
            draft.advance(stage)


class _Work:
    """One trace on its way through the stages."""

    def __init__(self, pieces: Pieces, finished: frozenset[bytes]) -> None:
        self._pieces = pieces
        self._finished = finished
        self._found = Assembly()
        self._refusal: Unconvertible | None = None
        self._strays: list[Span] = []
        self.drafts: list[Draft] = []

    def load(self) -> bool:
        """False if there is nothing more to do."""
        pieces = self._pieces
        if sum([len(data) for _, data in pieces]) <= MAX_TRACE_BYTES:
            if not self._finished and not any(logs or may_hold_genai(data) for logs, data in pieces):
                return False
            if trace := spans.load(pieces, MAX_TRACE_SPANS):
                self._trace = trace
                return True
        self._refusal = Unconvertible("too_large")
        return False

    def grow(self) -> None:
        for span in self._trace.spans.values():
            classify(span)
            if span.kind:
                self._found.has_genai = True
        self._forest = grow(self._trace.spans, self._finished)

    def find_runs(self) -> None:
        forest, finished, found = self._forest, self._finished, self._found
        tops, strays = top_level(forest)
        if forest.in_cycle and any(span.kind for span in forest.in_cycle):
            if not tops and not finished:
                self._refusal = Unconvertible("parent_cycle")
                return
            found.runs.append(skipped(forest.in_cycle, "conversion_error", "idle"))
        late = forest.late
        busy = busy_since(tops, strays)
        for scope in tops:
            family = family_of(scope)
            if finished and is_rest_of_finished(scope, finished):
                late += spans_of(family)
            else:
                self.drafts.append(Draft(family, forest, self._trace.id, busy, found.notes))
        for tool in strays:
            (late if mark(tool.lost_ancestor) in finished else self._strays).append(tool)

        if finished:
            late += [span for span in forest.root.members if span.kind and mark(span.id) in finished]
            found.late = dict(Counter(index for span in set(late) for index in span.pieces))
        for span_id, indexes in self._trace.orphan_logs.items():
            if span_id not in finished:
                found.orphan_logs = found.has_genai = True
                continue
            for index in indexes:
                found.late[index] = found.late.get(index, 0) + 1

    def outcome(self) -> Assembly | Unconvertible:
        self._found.runs += [draft.run for draft in self.drafts if draft.run]
        if strays := self._strays:
            self._found.runs.append(skipped(strays, "unfinished", "open" if strays[-1].lost_ancestor else "idle"))
        return self._refusal or self._found
