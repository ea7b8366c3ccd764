"""Writes checked turns: joins them to their conversations, samples them, and queues what follows."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

from sqlalchemy import Connection

from collector.export.metrics import Counted
from collector.export.report import is_reported, outbox_rows
from collector.pipeline.budget import Budget
from collector.pipeline.readiness import TimedRun
from collector.pipeline.sampling import NOTHING, Choice, Sampler, draw
from collector.pipeline.shared_budget import locked_budget
from collector.runtime import Runtime
from collector.store import conversations, jobs, outbox, results, tallies, turns
from collector.store.agents import AgentLabels
from collector.store.bodies import PackedTurn
from collector.store.conversations import CONVERSATION_ID_LENGTH, ConversationState
from collector.store.jobs import Job
from collector.store.packing import clipped
from collector.store.results import StoredResult
from collector.store.sequence import new_seqs, time_of
from collector.store.tallies import Series
from collector.store.turns import NewTurn
from evaluators.checks import CHECKS
from evaluators.results import Result


def record(
    connection: Connection, runtime: Runtime, sampler: Sampler, runs: Sequence[TimedRun], counted: Counted, now: float
) -> None:
    if not runs:
        return
    known = conversations.lock_open(connection, {key for run in runs if (key := run.checked[0].conversation_key)})
    with locked_budget(connection, runtime.settings, now) as budget:
        batch = _Batch(runtime, sampler, budget, known, counted, now)
        for run in runs:
            batch.add(run)
    # First, so that a closed conversation gives up its key before its successor takes it.
    conversations.save(connection, known)
    conversations.add(connection, batch.new_conversations)
    size = turns.add(connection, batch.turns) + turns.grow(connection, results.add(connection, batch.failed_checks))
    jobs.add(connection, batch.jobs)
    outbox.add(connection, batch.exports)
    turns.count_bytes(connection, size)
    tallies.add(connection, counted.results, now)


@lru_cache(maxsize=1024)
def _check_series(labels: AgentLabels, level: str, sample: str) -> list[Series]:
    return [Series(labels, name, level, sample) for name in CHECKS]


class _Batch:
    def __init__(
        self,
        runtime: Runtime,
        sampler: Sampler,
        budget: Budget | None,
        known: Sequence[ConversationState],
        counted: Counted,
        now: float,
    ) -> None:
        self._runtime = runtime
        self._timing = runtime.settings.assembly
        self._sampler = sampler
        self._budget = budget
        self._open = {conversation.open_key: conversation for conversation in known}
        self._counted = counted
        self._now = now
        self._seqs: Iterator[int] = new_seqs(now)
        self.new_conversations: list[ConversationState] = []
        self.turns: list[NewTurn] = []
        self.failed_checks: list[StoredResult] = []
        self.jobs: list[Job] = []
        self.exports: list[dict[str, Any]] = []

    def add(self, run: TimedRun) -> None:
        conversation = self._conversation(run.checked[0])
        late = self._now - run.due_at > self._timing.late_after_seconds
        self._counted.waits.append(("checks", self._now - run.arrived_at))
        for checked in run.checked:
            seq, top_level = next(self._seqs), checked is run.checked[0]
            failed = self._count_checks(checked, seq, conversation, late)
            choice = whole = NOTHING
            if self._runtime.suite.criteria:
                choice = self._sampler.for_turn(checked.turn, bool(failed), conversation, self._budget)
                if top_level:
                    whole = self._sampler.for_conversation(checked.turn, bool(failed), conversation, self._budget)
            if top_level:
                self._extend(conversation, seq, whole, run.due_at)
            skip = choice.skip if choice.judged else None if whole.judged else choice.skip or whole.skip
            if skip:
                self._counted.skips[skip] += 1
            footprint = b"".join(run.run.footprint) if top_level else b""
            self.turns.append(NewTurn(seq, conversation.seq, late, skip, footprint, checked))
            if choice.criteria:
                job = Job(seq, False, choice.criteria, choice.judged, choice.tokens, run.due_at, exports_checks=True)
                self.jobs.append(job)
            elif failed and self._runtime.exports:
                self.exports += outbox_rows(self._runtime.exports, checked.turn, failed, self._now)

    def _conversation(self, turn: PackedTurn) -> ConversationState:
        key, part = turn.conversation_key, 0
        if key and (known := self._open.get(key)):
            young = self._now - time_of(known.seq) < self._timing.conversation_max_hours * 3600
            if young and known.turn_count < self._timing.conversation_max_turns:
                return known
            known.open_key, part = None, known.part + 1
        conversation = self._open[key] = ConversationState(
            next(self._seqs),
            key,
            clipped(turn.conversation_id, CONVERSATION_ID_LENGTH) if turn.conversation_id else None,
            part,
            draw(turn.conversation_id or turn.id, salt=self._runtime.settings.sampling.salt, part=part),
            self._budget.squeeze if self._budget else 1.0,
        )
        self.new_conversations.append(conversation)
        return conversation

    def _count_checks(
        self, checked: PackedTurn, seq: int, conversation: ConversationState, late: bool
    ) -> list[tuple[str, Result]]:
        """Returns the checks that did not pass, each with its sample."""
        counted, sample, failed = self._counted, "late" if late else "all", []
        counted.turns[checked.labels] += 1
        trace_id, level = checked.trace_id, checked.checks[0].level
        for check, series in zip(checked.checks, _check_series(checked.labels, level, sample), strict=True):
            counted.add_result(series, check, trace_id, scored=False)
            if not late:
                counted.add_pairs(series, check.label, conversation.verdicts)
            if is_reported(check):
                failed.append((sample, check))
                self.failed_checks.append(StoredResult(seq, sample, True, self._now, check))
        return failed

    def _extend(self, conversation: ConversationState, seq: int, choice: Choice, due_at: float) -> None:
        conversation.turn_count += 1
        conversation.last_turn_seq = seq
        conversation.criteria = choice.criteria | conversation.criteria
        conversation.tokens = max(conversation.tokens, choice.tokens)
        if conversation.criteria:
            # Without an id there will be no next turn to wait for.
            conversation.due_at = max(due_at, self._now) + (
                self._timing.conversation_idle_seconds if conversation.open_key else 0
            )
