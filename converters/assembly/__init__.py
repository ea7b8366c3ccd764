"""Turns one trace's pieces into runs, each with its turns and with how long to wait for more of it."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import Literal

from msgspec import Struct

from converters import spans
from converters.assembly.draft import draft, family_of, skipped, spans_of
from converters.assembly.notes import Note, Run
from converters.assembly.options import Options
from converters.assembly.resolving import notebook_of, resolve
from converters.assembly.runs import top_level
from converters.assembly.stages import Staged, in_step
from converters.assembly.tree import grow
from converters.assembly.waiting import busy_since, is_rest_of_finished, mark
from converters.dialects import classify, may_hold_genai
from converters.spans import Span, Trace

__all__ = ["MAX_TRACE_BYTES", "Assembly", "Note", "Options", "Run", "assemble", "notebook_of", "resolve"]

# Each is whether it holds log records, and a serialised request.
Pieces = Iterable[tuple[bool, bytes]]

MAX_TRACE_BYTES = 64 * 2**20
MAX_TRACE_SPANS = 100_000


class Assembly(Struct):
    runs: list[Run] = []
    # How many of each piece's spans or log records belong to a run that was scored already.
    late: dict[int, int] = {}
    notes: list[Note] = []
    has_genai: bool = False
    orphan_logs: bool = False
    # Why none of the trace could be converted.
    refusal: Literal["too_large", "parent_cycle"] | None = None


def assemble(traces: Iterable[tuple[Pieces, Collection[bytes]]], options: Options) -> Iterator[Assembly]:
    """Takes each trace's pieces, with the footprints of its runs that were scored."""
    return in_step(_assemble(pieces, frozenset(finished), options) for pieces, finished in traces)


def _assemble(pieces: Pieces, finished: frozenset[bytes], options: Options) -> Staged[Assembly]:
    trace = _load(list(pieces), finished)
    if isinstance(trace, Assembly):
        return trace
    yield
    found = Assembly(has_genai=classify(trace.spans.values()))
    forest = grow(trace.spans, finished)
    yield
    tops, strays = top_level(forest)
    if forest.in_cycle and any(span.kind for span in forest.in_cycle):
        if not tops and not finished:
            return Assembly(refusal="parent_cycle")
        found.runs.append(skipped(forest.in_cycle, "conversion_error", "idle"))
    late, busy = forest.late, busy_since(tops, strays)
    for scope in tops:
        family = family_of(scope)
        if finished and is_rest_of_finished(scope, finished):
            late += spans_of(family)
            continue
        try:
            run = yield from draft(family, forest, trace.id, busy, options, found.notes)
        except Exception as error:  # one bad run does not sink its trace
            run = skipped(spans_of(family), "conversion_error", "idle")
            run.failure = error
        found.runs.append(run)
    if finished:
        late += [tool for tool in strays if mark(tool.lost_ancestor) in finished]
        strays = [tool for tool in strays if mark(tool.lost_ancestor) not in finished]
        late += [span for span in forest.root.members if span.kind and mark(span.id) in finished]
        found.late = _count_late(late, trace, finished)
    if strays:
        found.runs.append(skipped(strays, "unfinished", "open" if strays[-1].lost_ancestor else "idle"))
    if trace.orphan_logs and not finished.issuperset(trace.orphan_logs):
        found.orphan_logs = found.has_genai = True
    return found


def _load(pieces: list[tuple[bool, bytes]], finished: frozenset[bytes]) -> Trace | Assembly:
    """The spans, or the outcome if there is nothing more to do."""
    size, worth_parsing = 0, bool(finished)
    for logs, data in pieces:
        if (size := size + len(data)) > MAX_TRACE_BYTES:
            return Assembly(refusal="too_large")
        worth_parsing = worth_parsing or logs or may_hold_genai(data)
    if not worth_parsing:
        return Assembly()
    return spans.load(pieces, MAX_TRACE_SPANS) or Assembly(refusal="too_large")


def _count_late(late: list[Span], trace: Trace, finished: frozenset[bytes]) -> dict[int, int]:
    of_logs = [indexes for span_id, indexes in trace.orphan_logs.items() if span_id in finished]
    return dict(Counter(index for indexes in [*(span.pieces for span in set(late)), *of_logs] for index in indexes))
