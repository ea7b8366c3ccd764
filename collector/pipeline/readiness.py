"""Decides, by arrival time alone, which runs of a trace are ready and what becomes of its pieces. Pure."""

from collections.abc import Iterator, Mapping, Sequence
from operator import attrgetter

from msgspec import Struct

from collector.reasons import Skip
from collector.settings.model import Assembly as Timing
from collector.store.bodies import PackedTurn
from collector.store.packing import unpack
from collector.store.pieces import StoredPiece
from collector.store.turns import Past
from converters.assembly import MAX_TRACE_BYTES, Assembly, Note, Options, Run, assemble

_RAW_SIZE = attrgetter("raw_size")


class TimedRun(Struct):
    run: Run
    arrived_at: float
    due_at: float
    # Due, and not held back for another trace.
    ready: bool
    # Takes the place of the run's turns once they are final and checked.
    checked: list[PackedTurn] = []


class Look(Struct):
    """One look at a trace."""

    trace_id: bytes
    pieces: Sequence[StoredPiece]
    runs: list[TimedRun] = []
    notes: Sequence[Note] = ()
    # Why the whole trace is not scored.
    skip: Skip | None = None
    late_spans: int = 0
    # Indexes of pieces that hold spans of what was settled before.
    spent: set[int] = set()
    orphan_logs: bool = False


def look_at(
    traces: Mapping[bytes, Sequence[StoredPiece]],
    pasts: Mapping[bytes, Past],
    options: Options,
    timing: Timing,
    now: float,
) -> Iterator[Look]:
    readable = []
    for trace_id, pieces in traces.items():
        if trace_id in pasts and pasts[trace_id].set_aside:
            # The rest of such a trace would make a turn with holes in it.
            late_spans = sum(piece.spans for piece in pieces)
            yield Look(trace_id, pieces, spent=set(range(len(pieces))), late_spans=late_spans)
        elif sum(map(_RAW_SIZE, pieces)) > MAX_TRACE_BYTES:
            yield set_aside(trace_id, pieces, Skip.TOO_LARGE)
        else:
            readable.append(trace_id)
    unpacked = ((map(_unpacked, traces[one]), pasts[one].span_ids if one in pasts else ()) for one in readable)
    for trace_id, found in zip(readable, assemble(unpacked, options), strict=True):
        if found.refusal:
            yield set_aside(trace_id, traces[trace_id], Skip(found.refusal))
        else:
            yield _timed(trace_id, traces[trace_id], found, trace_id in pasts, timing, now)


def _unpacked(piece: StoredPiece) -> tuple[bool, bytes]:
    return piece.logs, unpack(piece.data)


def _timed(
    trace_id: bytes, pieces: Sequence[StoredPiece], assembly: Assembly, has_past: bool, timing: Timing, now: float
) -> Look:
    runs = []
    for run in assembly.runs:
        arrived_at = max([pieces[index].arrived_at for index in run.pieces])
        longer = 0 if run.wait == "settle" else timing.idle_seconds if run.wait == "idle" else timing.max_wait_seconds
        due_at = arrived_at + max(timing.settle_seconds, longer)
        runs.append(TimedRun(run, arrived_at, due_at, ready=due_at <= now))
    return Look(
        trace_id,
        pieces,
        runs,
        assembly.notes,
        None if assembly.has_genai or has_past else Skip.NO_GENAI_SPANS,
        sum([count for index, count in assembly.late.items() if not pieces[index].seen]) if assembly.late else 0,
        set(assembly.late),
        assembly.orphan_logs,
    )


def set_aside(trace_id: bytes, pieces: Sequence[StoredPiece], reason: Skip) -> Look:
    return Look(trace_id, pieces, skip=reason, spent=set(range(len(pieces))))


def fate_of_pieces(look: Look, now: float, timing: Timing) -> tuple[list[int], dict[int, float | None]]:
    """The ids of the pieces to delete, and the next due time of each that stays."""
    needed: set[int] = set()
    spent = set(look.spent)
    due_at = None
    for timed in look.runs:
        if timed.ready:
            spent.update(timed.run.pieces)
        else:
            needed.update(timed.run.pieces)
            due_at = min(timed.due_at, due_at or timed.due_at)
    remove, keep = [], {}
    for index, piece in enumerate(look.pieces):
        # What belongs to no run yet, such as an HTTP parent or an early log record, may belong to a later one.
        unclaimed = index not in spent or (piece.logs and look.orphan_logs)
        if index in needed or (unclaimed and now - piece.arrived_at < timing.max_wait_seconds):
            keep[piece.id] = due_at
        else:
            remove.append(piece.id)
    return remove, keep
