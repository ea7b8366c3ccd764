"""Takes the traces that are due through conversion and the checks, a batch at a time."""

import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field

from sqlalchemy import Connection

from collector.export.metrics import Counted
from collector.pipeline.labelling import Labeller
from collector.pipeline.linking import depends_on_others, link
from collector.pipeline.readiness import Look, TimedRun, fate_of_pieces, look_at, set_aside
from collector.pipeline.recording import record
from collector.pipeline.sampling import Sampler
from collector.reasons import Skip
from collector.runtime import Runtime
from collector.store import leases, notes, pieces, skips, turns
from collector.store.bodies import PackedTurn
from collector.store.database import StoreUnavailable
from collector.store.leases import Lease
from collector.store.pieces import StoredPiece
from collector.store.skips import Skipped
from collector.store.turns import Past
from collector.trouble import report_bug
from converters.assembly import Note
from evaluators.checks import run_checks

# Sooner while there is work, since a smaller batch holds up acknowledgements for less time.
_IDLE_SECONDS, _BUSY_SECONDS = 0.2, 0.05
# Claims that ended without a result: from the first number a trace is tried alone, past the second it is set aside.
SUSPECT_AFTER, GIVE_UP_AFTER = 2, 5


@dataclass
class _Changes:
    runs: list[TimedRun] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    remove: list[int] = field(default_factory=list)
    keep: dict[int, float | None] = field(default_factory=dict)
    late_spans: int = 0


class Assembler:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._store = runtime.store
        self._timing = runtime.settings.assembly
        self._options = runtime.settings.conversion_options(runtime.suite.attribute_names)
        self._labeller = Labeller(runtime.store, runtime.settings.metrics.max_agents)
        self._sampler = Sampler(runtime.suite, runtime.settings.sampling)
        # Kept while the store is away, so that an outage does not count against the traces.
        self._lease: Lease | None = None

    def step(self) -> float:
        """One batch. Returns the seconds to rest."""
        lease = self._lease = self._lease or self._store.write(
            lambda connection: leases.claim(connection, time.time(), suspect_after=SUSPECT_AFTER)
        )
        if lease is None:
            return _IDLE_SECONDS
        try:
            self._process(lease)
        except StoreUnavailable:
            raise
        except Exception as error:
            report_bug("conversion", error)
            attempts = SUSPECT_AFTER if len(lease.attempts) > 1 else GIVE_UP_AFTER
            self._store.write(lambda connection: leases.give_back(connection, lease, attempts=attempts))
        self._lease = None
        return 0 if lease.more_due else _BUSY_SECONDS

    def _process(self, lease: Lease) -> None:
        # Taken first: a piece that arrives after the load must not find its run already declared quiet.
        now = time.time()
        with self._store.read() as connection:
            loaded = pieces.load(connection, lease.token)
            pasts = turns.pasts(connection, lease.token)
        size = sum([piece.raw_size for its_pieces in loaded.values() for piece in its_pieces])
        with self._runtime.large_work if size > 2 * leases.BATCH_BYTES else nullcontext():
            changes = self._convert(lease, loaded, pasts, now)
        if counted := self._store.write(lambda connection: self._write(connection, lease, changes)):
            self._runtime.metrics.apply(counted)

    def _convert(
        self, lease: Lease, loaded: dict[bytes, list[StoredPiece]], pasts: dict[bytes, Past], now: float
    ) -> _Changes:
        hopeless = [trace_id for trace_id in loaded if lease.attempts[trace_id] > GIVE_UP_AFTER]
        looks = [set_aside(trace_id, loaded.pop(trace_id), Skip.CONVERSION_ERROR) for trace_id in hopeless]
        dependent = []
        for look in look_at(loaded, pasts, self._options, self._timing, now):
            looks.append(look)
            for timed in look.runs:
                if timed.ready and depends_on_others(timed):
                    dependent.append(timed)
                elif timed.ready:  # at once, while its turns are still in the processor's cache
                    self._check(timed)
        if dependent:
            link(self._store, lease, looks, self._timing, now)
        for timed in dependent:
            if timed.ready:
                self._check(timed)
        return self._changes(looks, now)

    def _check(self, timed: TimedRun) -> None:
        keep = bool(self._runtime.suite.criteria)
        timed.checked = [PackedTurn.of(turn, run_checks(turn), keep=keep) for turn in timed.run.turns]
        timed.run.turns = []

    def _changes(self, looks: Sequence[Look], now: float) -> _Changes:
        changes = _Changes()
        for look in looks:
            remove, keep = fate_of_pieces(look, now, self._timing)
            changes.remove += remove
            changes.keep.update(keep)
            changes.notes += look.notes
            changes.late_spans += look.late_spans
            if look.skip:
                changes.skipped.append(Skipped(look.trace_id, look.skip))
            for timed in look.runs:
                run = timed.run
                if not timed.ready:
                    continue
                if run.failure:
                    report_bug("conversion", run.failure)
                if run.skip:
                    changes.skipped.append(Skipped(look.trace_id, Skip(run.skip), run.span_id, b"".join(run.footprint)))
                else:
                    changes.runs.append(timed)
        changes.runs.sort(key=lambda timed: timed.checked[0].started)
        checked = [turn for run in changes.runs for turn in run.checked]
        capped = self._labeller.capped({turn.labels for turn in checked}, now)
        for turn in checked:
            turn.labels = capped[turn.labels]
        return changes

    def _write(self, connection: Connection, lease: Lease, changes: _Changes) -> Counted | None:
        if not leases.finish(connection, lease):
            return None
        now, counted = time.time(), Counted()
        counted.late_spans = changes.late_spans
        pieces.remove(connection, changes.remove)
        pieces.reschedule(connection, changes.keep)
        notes.add(connection, changes.notes, now=now, seconds=self._timing.max_wait_seconds)
        kept_seconds = self._runtime.settings.retention.days * 86400
        counted.skips.update(skips.add(connection, changes.skipped, now=now, seconds=kept_seconds))
        record(connection, self._runtime, self._sampler, changes.runs, counted, now)
        return counted
