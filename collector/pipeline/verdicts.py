"""Writes what came of jobs: results with their outbox entries, or another attempt."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from sqlalchemy import Connection

from collector.export.metrics import Counted
from collector.export.report import is_reported, outbox_rows
from collector.pipeline.dispatch import Task
from collector.pipeline.shared_budget import locked_budget
from collector.reasons import Skip
from collector.runtime import Runtime
from collector.store import conversations, jobs, outbox, results, schema, tallies, turns
from collector.store.results import StoredResult
from collector.store.tallies import UNBIASED, Series
from collector.store.turns import StoredTurn
from evaluators.results import Result

_SHED_AT_ONCE = 200


@dataclass(slots=True)
class Ending:
    task: Task
    results: list[Result] = field(default_factory=list)
    packed_calls: list[bytes] = field(default_factory=list)
    tokens: int = 0
    # Set if the judge was away: the job is tried again then.
    retry_at: float | None = None


def write(connection: Connection, runtime: Runtime, token: int, endings: Sequence[Ending], now: float) -> Counted:
    ours = jobs.finish(connection, [e.task.claim.job for e in endings if e.retry_at is None], token)
    for ending in endings:
        if ending.retry_at is not None:
            jobs.put_back(connection, ending.task.claim.job, token, ending.retry_at)
    finished = [ending for ending in endings if ending.task.claim.job.key in ours]
    counted = _store_results(connection, runtime, finished, now) if finished else Counted()
    with locked_budget(connection, runtime.settings, now) as budget:
        for ending in endings:
            claim = ending.task.claim
            if budget and claim.minute:
                estimate = claim.job.tokens if ending.retry_at is None else 0
                budget.settle(minute=claim.minute, reserved=claim.reserved, estimate=estimate, used=ending.tokens)
    tallies.add(connection, counted.results, now)
    return counted


def _store_results(connection: Connection, runtime: Runtime, endings: Sequence[Ending], now: float) -> Counted:
    counted = Counted()
    of_turns = {ending.task.stored.conversation_seq for ending in endings}
    states = {c.seq: c for c in conversations.lock(connection, schema.conversations.c.seq.in_(of_turns))}
    earlier = {
        _identity(s.turn_seq, s.result): s for s in results.load(connection, [e.task.stored.seq for e in endings])
    }
    new, calls, exports = [], [], []
    sizes: Counter[int] = Counter()
    for ending in endings:
        job, stored = ending.task.claim.job, ending.task.stored
        late = now - job.due_at > runtime.settings.assembly.late_after_seconds
        reported = _failed_checks(stored) if job.exports_checks else []
        for result in ending.results:
            # Asking again replaces an error, and never a verdict.
            if known := earlier.get(_identity(stored.seq, result)):
                if known.result.label != "error" or known.created_at == now:
                    continue
                results.remove(connection, known)
            sample = job.criteria[result.name]
            sample = "late" if late and sample != "targeted" else sample
            new.append(StoredResult(stored.seq, sample, job.counted, now, result))
            earlier[_identity(stored.seq, result)] = new[-1]
            reported.append((sample, result))
            if job.counted:
                series = Series(stored.labels, result.evaluator, result.level, sample)
                counted.add_result(series, result, stored.turn.trace_id or "", scored=True)
                if sample in UNBIASED and not result.component and not job.conversation:
                    counted.add_pairs(series, result.label, states[stored.conversation_seq].verdicts)
        if job.judged and not job.conversation:
            counted.waits.append(("judge", now - job.due_at + runtime.settings.assembly.settle_seconds))
        calls += [(stored.seq, "conversation" if job.conversation else "turn", call) for call in ending.packed_calls]
        sizes[stored.seq] += sum(map(len, ending.packed_calls))
        exports += outbox_rows(runtime.exports, stored.turn, reported, now)
    conversations.save(connection, states.values())
    sizes.update(results.add(connection, new))
    results.add_calls(connection, calls, now)
    outbox.add(connection, exports)
    turns.count_bytes(connection, turns.grow(connection, sizes))
    return counted


def shed_old_jobs(connection: Connection, runtime: Runtime, now: float) -> int:
    due_before = now - runtime.settings.retention.backlog_hours * 3600
    shed = jobs.shed(connection, due_before=due_before, now=now, limit=_SHED_AT_ONCE)
    if shed:
        turns.set_skip(connection, [job.turn_seq for job in shed if not job.conversation], Skip.EXPIRED)
        for stored in turns.load(connection, schema.turns.c.seq.in_([j.turn_seq for j in shed if j.exports_checks])):
            outbox.add(connection, outbox_rows(runtime.exports, stored.turn, _failed_checks(stored), now))
    return len(shed)


def _identity(turn_seq: int, result: Result) -> tuple[int, str, str]:
    return turn_seq, result.evaluator, result.version


def _failed_checks(stored: StoredTurn) -> list[tuple[str, Result]]:
    return [(sample, check) for sample, check in stored.checks_with_sample if is_reported(check)]
