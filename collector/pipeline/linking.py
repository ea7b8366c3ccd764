"""Completes the runs that depend on other traces: duplicates, steps, resumed runs and history kept by a server."""

import time
from bisect import bisect_right, insort
from collections import defaultdict
from collections.abc import Sequence

from sqlalchemy import Connection

from collector.pipeline.readiness import Look, TimedRun
from collector.settings.model import Assembly as Timing
from collector.store import conversations, leases, notes, pieces, turns
from collector.store.database import Store
from collector.store.leases import Lease
from converters.assembly import notebook_of, resolve
from converters.conversation import needs_previous, with_history
from converters.schema import Turn

_LONGEST_WAIT_SECONDS = 3
_POLL_SECONDS = 0.05
# Puts a run just behind another in the queue.
_BEHIND_SECONDS = 1e-5
_SLACK_SECONDS = 1


def link(store: Store, lease: Lease, looks: Sequence[Look], timing: Timing, now: float) -> None:
    ready = [(look, timed) for look in looks for timed in look.runs if timed.ready]
    with store.read() as connection:
        _wait_for_earlier_batches(connection, lease)
        _hold_back_lone_calls(connection, lease, ready, timing, now)
        _hold_back_successors(connection, lease, looks, timing)
        runs = [timed for _, timed in ready if timed.ready]
        _resolve_notes(connection, looks, [timed for timed in runs if timed.run.wants])
        unchecked = [timed.run.turns for timed in runs if timed.run.turns]
        lacking = {conversations.key_of(run[0]) for run in unchecked if needs_previous(run[0])}
        checked = (timed.checked[0] for timed in runs if timed.checked)
        _restore_history(connection, unchecked + [[one.turn] for one in checked if one.conversation_key in lacking])


def depends_on_others(timed: TimedRun) -> bool:
    return bool(timed.run.wants) or _builds_on_earlier(timed)


def _builds_on_earlier(timed: TimedRun) -> bool:
    run = timed.run
    return bool(run.turns) and (run.continues or needs_previous(run.turns[0]))


def _wait_for_earlier_batches(connection: Connection, lease: Lease) -> None:
    """What we depend on may be in another replica's hands right now."""
    deadline = time.time() + _LONGEST_WAIT_SECONDS
    while (now := time.time()) < deadline and leases.has_earlier(connection, lease, now):
        time.sleep(_POLL_SECONDS)


def _hold_back_lone_calls(
    connection: Connection, lease: Lease, ready: Sequence[tuple[Look, TimedRun]], timing: Timing, now: float
) -> None:
    """A lone call may repeat one in a trace that arrived just after it, and has left no notes yet."""
    unseen: dict[tuple[str, float], bool] = {}
    for look, timed in ready:
        if not timed.run.lone or not timed.run.wants:
            continue
        service, arrived_by = key = look.pieces[0].service, timed.arrived_at + timing.settle_seconds
        if key not in unseen:
            unseen[key] = pieces.has_unseen_tree(connection, service, arrived_by=arrived_by, token=lease.token)
        if unseen[key]:
            timed.ready, timed.due_at = False, max(arrived_by + timing.settle_seconds, now + _POLL_SECONDS)


def _hold_back_successors(connection: Connection, lease: Lease, looks: Sequence[Look], timing: Timing) -> None:
    """A run that builds on earlier ones goes behind whatever ended before it began, and arrived within its wait."""
    runs = sorted(
        ((look, timed) for look in looks for timed in look.runs if timed.run.turns), key=lambda p: _start_ms(p[1])
    )
    successors = [(look, timed) for look, timed in runs if timed.ready and _builds_on_earlier(timed)]
    if not successors:
        return
    reach = 2 * timing.settle_seconds + _SLACK_SECONDS
    due_by = max(timed.arrived_at for _, timed in successors) + reach
    others = pieces.due_soon(connection, due_by=due_by, ended_by_ms=_start_ms(successors[-1][1]), token=lease.token)
    others.sort(key=lambda other: other[1], reverse=True)
    # The due times of what has ended so far: by service from the store, and by conversation from this batch.
    ahead: dict[str | bytes | None, list[float]] = defaultdict(list)
    for look, timed in runs:
        while others and others[-1][1] <= _start_ms(timed):
            service, _, due_at = others.pop()
            insort(ahead[service], due_at)
        conversation = conversations.key_of(timed.run.turns[0])
        if timed.ready and _builds_on_earlier(timed):
            limit = timed.arrived_at + reach
            queues = ahead[look.pieces[0].service], ahead[conversation]
            if waits := [queue[index - 1] for queue in queues if (index := bisect_right(queue, limit))]:
                timed.ready, timed.due_at = False, max(timed.due_at, *waits) + _BEHIND_SECONDS
        if conversation and not timed.ready:
            insort(ahead[conversation], timed.due_at)


def _start_ms(timed: TimedRun) -> int:
    return (timed.run.turns[0].start_time_unix_nano or 0) // 1_000_000


def _resolve_notes(connection: Connection, looks: Sequence[Look], wanting: Sequence[TimedRun]) -> None:
    keys = {key for timed in wanting for key in timed.run.wants}
    of_batch = [note for look in looks for note in look.notes if note.key in keys]
    notebook = notebook_of(notes.find(connection, keys) + of_batch)
    for timed in wanting:
        timed.run = resolve(timed.run, notebook)


def _restore_history(connection: Connection, runs: Sequence[list[Turn]]) -> None:
    latest: dict[bytes, Turn] = {}
    for run in sorted(runs, key=lambda run: run[0].start_time_unix_nano or 0):
        if (key := conversations.key_of(run[0])) is None:
            continue
        if needs_previous(run[0]):
            conversation = conversations.find_open(connection, key)
            earlier = [latest.get(key), turns.before(connection, conversation.seq, run[0]) if conversation else None]
            if previous := max(filter(None, earlier), key=lambda turn: turn.start_time_unix_nano or 0, default=None):
                run[0] = with_history(run[0], previous)
        latest[key] = run[0]
