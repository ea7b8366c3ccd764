"""A worker's chores: idle conversations, retention, and backlogs too old to matter."""

import time

from collector.pipeline.dispatch import queue_idle_conversations
from collector.pipeline.verdicts import shed_old_jobs
from collector.reasons import Skip
from collector.runtime import Runtime
from collector.store import agents, backlog, outbox, retention
from collector.store.sequence import seq_at

_IDLE_POLL_SECONDS = 0.5
_SWEEP_SECONDS = 5
# Between steps of a long sweep, so that ingest gets its turn at the store.
_BREATH_SECONDS = 0.005
# Of the cap. Deleting starts here, so that the store stays under it between sweeps.
_HIGH_WATER = 0.9
_RAW_SHARE = 0.05


class Housekeeping:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._store = runtime.store
        self._limits = runtime.settings.retention

    def queue_conversations(self) -> float:
        more = self._store.write(lambda connection: queue_idle_conversations(connection, self._runtime, time.time()))
        return 0 if more else _IDLE_POLL_SECONDS

    def sweep(self) -> float:
        now, kept_seconds = time.time(), self._limits.days * 86400
        timing, cap = self._runtime.settings.assembly, self._limits.max_store_gb * 1e9
        self._store.write(lambda connection: agents.forget_unseen(connection, now))
        with self._store.read() as connection:
            measured = backlog.measure(connection, now)
        room_for_turns = _HIGH_WATER * cap - measured.raw_bytes - measured.outbox_bytes
        # Other traffic is kept only in case a run follows under it, and must not crowd out turns.
        raw_seconds = timing.max_wait_seconds if measured.raw_bytes < _RAW_SHARE * cap else timing.idle_seconds
        while self._goes_on() and (freed := self._store.write(lambda c: retention.remove_raw(c, now - raw_seconds))):
            room_for_turns += freed
        while self._goes_on() and self._store.write(lambda c: retention.remove_expired(c, now, kept_seconds)):
            pass
        while self._goes_on() and self._remove_turns("age", seq_at(now - kept_seconds)):
            pass
        while self._goes_on() and self._turn_bytes() > room_for_turns and self._remove_turns("size", seq_at(now)):
            pass
        while self._goes_on() and (shed := self._store.write(lambda c: shed_old_jobs(c, self._runtime, now))):
            self._runtime.metrics.skipped.labels(Skip.EXPIRED).inc(shed)
        for destination in ("export", "forward"):
            while self._goes_on() and self._shed_outbox(destination, now):
                pass
        return _SWEEP_SECONDS

    def _turn_bytes(self) -> int:
        """Read at each step, because other replicas make room at the same time."""
        with self._store.read() as connection:
            return retention.turn_bytes(connection)

    def _goes_on(self) -> bool:
        time.sleep(_BREATH_SECONDS)
        return not self._runtime.condition.stopping

    def _remove_turns(self, reason: str, before_seq: int) -> int:
        removed = self._store.write(lambda connection: retention.remove_oldest(connection, before_seq=before_seq))
        self._runtime.metrics.turns_removed.labels(reason).inc(removed.turns)
        self._runtime.metrics.skipped.labels(Skip.EXPIRED).inc(removed.jobs)
        return removed.turns

    def _shed_outbox(self, destination: outbox.Destination, now: float) -> bool:
        created_before, max_bytes = now - self._limits.backlog_hours * 3600, self._limits.max_outbox_mb * 1e6
        dropped = self._store.write(
            lambda connection: outbox.shed(connection, destination, created_before=created_before, max_bytes=max_bytes)
        )
        for signal, count in dropped.items():
            self._runtime.metrics.exports.labels(destination, signal, "dropped").inc(count)
        return bool(dropped)
