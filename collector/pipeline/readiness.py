"""Decides, by arrival time alone, which runs of a trace are ready and what becomes of its pieces. Pure."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from collector.reasons import Skip
from collector.settings.model import Assembly as Timing
from collector.store.packing import unpack
from collector.store.pieces import StoredPiece
from collector.store.turns import Past
from converters.assembly import MAX_TRACE_BYTES, Note, Options, Run, Unconvertible, assemble


@dataclass(slots=True)
class TimedRun:
    run: Run
    arrived_at: float
    due_at: float


@dataclass(slots=True)
class Look:
    """One look at a trace."""

    trace_id: bytes
    pieces: Sequence[StoredPiece]
    runs: list[TimedRun] = field(default_factory=list)
    notes: Sequence[Note] = ()
    # Why the whole trace is not scored.
    skip: Skip | None = None
    late_spans: int = 0
    # Indexes of pieces that hold spans of what was settled before.
    spent: set[int] = field(default_factory=set)
    orphan_logs: bool = False


def look_at(
    trace_id: bytes, pieces: Sequence[StoredPiece], past: Past | None, options: Options, timing: Timing
) -> Look:
    if past and past.set_aside:
        # The rest of such a trace would make a turn with holes in it.
        return Look(trace_id, pieces, spent=set(range(len(pieces))), late_spans=sum(piece.spans for piece in pieces))
    if sum([piece.raw_size for piece in pieces]) > MAX_TRACE_BYTES:
        return set_aside(trace_id, pieces, Skip.TOO_LARGE)
    try:
        assembly = assemble([(p.logs, unpack(p.data)) for p in pieces], options, past.span_ids if past else ())
    except Unconvertible as error:
        return set_aside(trace_id, pieces, Skip(error.reason))
    runs = []
    for run in assembly.runs:
        arrived_at = max([pieces[index].arrived_at for index in run.pieces])
        longer = 0 if run.wait == "settle" else timing.idle_seconds if run.wait == "idle" else timing.max_wait_seconds
        runs.append(TimedRun(run, arrived_at, arrived_at + max(timing.settle_seconds, longer)))
    return Look(
        trace_id,
        pieces,
        runs,
        assembly.notes,
        None if assembly.has_genai or past else Skip.NO_GENAI_SPANS,
        sum([count for index, count in assembly.late.items() if not pieces[index].seen]),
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
        if timed.due_at <= now:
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
