"""Puts work in the judge's queue, and takes it out as far as the budget allows."""

from dataclasses import dataclass

from sqlalchemy import Connection, false, true

from collector.pipeline.shared_budget import locked_budget
from collector.runtime import Runtime
from collector.store import conversations, jobs, schema, turns
from collector.store.jobs import Job
from collector.store.turns import StoredTurn
from converters.conversation import join
from converters.schema import Conversation, Turn
from evaluators.suite import Compiled

_AT_ONCE = 200


@dataclass(slots=True)
class Claim:
    job: Job
    # What the budget set aside, and in which minute of its ledger.
    reserved: int = 0
    minute: int = 0


@dataclass(slots=True)
class Task:
    claim: Claim
    stored: StoredTurn
    subject: Turn | Conversation


def queue_idle_conversations(connection: Connection, runtime: Runtime, now: float) -> bool:
    """True if more are idle."""
    idle = conversations.lock_idle(connection, now, _AT_ONCE)
    judged = {criterion.name for criterion in runtime.suite.criteria if criterion.judged}
    new = []
    for conversation in idle:
        needs_judge = not judged.isdisjoint(conversation.criteria)
        job = Job(conversation.last_turn_seq, True, conversation.criteria, needs_judge, conversation.tokens, now)
        # Only the first verdict counts, or long conversations would weigh more.
        job.due_at, job.counted = conversation.due_at or now, not conversation.judged
        new.append(job)
        conversation.due_at, conversation.judged = None, True
    conversations.save(connection, idle)
    jobs.add(connection, new)
    return len(idle) == _AT_ONCE


def criteria_on_request(runtime: Runtime, stored: StoredTurn) -> list[Compiled]:
    """The judged criteria that a person may ask for on this turn."""
    return [
        criterion
        for criterion in runtime.suite.criteria
        if criterion.judged
        and criterion.level != "conversation"
        and (criterion.on_sub_agents if stored.labels.sub_agent else criterion.on_top_level)
    ]


def queue_on_request(connection: Connection, runtime: Runtime, stored: StoredTurn, now: float) -> str | None:
    """Judge a turn because a person asked. Returns why not, if it cannot be."""
    names = [criterion.name for criterion in criteria_on_request(runtime, stored)]
    if not names:
        return "No judged criterion applies to this turn. Set judge.model, or see testing_criteria."
    if any(not job.conversation for job in jobs.of_turns(connection, [stored.seq])):
        return None
    tokens = runtime.suite.estimate_tokens(stored.turn, names)
    with locked_budget(connection, runtime.settings, now) as budget:
        if budget and not budget.admit_targeted(tokens):
            return "The fifth of the token budget that is kept for such requests is used up. Try again in a while."
    jobs.add(connection, [Job(stored.seq, False, dict.fromkeys(names, "targeted"), True, tokens, now)])
    return None


def claim(connection: Connection, runtime: Runtime, token: int, *, calls: int, outage: bool, now: float) -> list[Claim]:
    """Up to `calls` jobs for the judge, and a batch of those that do not need it.

    What code alone decides for a judged criterion waits whenever the calls do. Such verdicts are mostly failures,
    and would look like a drop if they were the only ones.
    """
    column = schema.jobs.c
    claims = [Claim(job) for job in jobs.lock_ready(connection, now, _AT_ONCE, column.judged == false())]
    ready = jobs.lock_ready(connection, now, calls, column.judged == true(), column.tokens > 0 if outage else true())
    if ready:
        with locked_budget(connection, runtime.settings, now) as budget:
            for job in ready:
                late = now - job.due_at > runtime.settings.assembly.late_after_seconds
                reserved = budget.reserve(job.tokens, late=late) if budget else 0
                if reserved is None:
                    break
                claims.append(Claim(job, reserved, budget.minute if budget else 0))
    jobs.lease(connection, [claim.job.id for claim in claims], token, now)
    return claims


def load_tasks(connection: Connection, claims: list[Claim]) -> list[Task]:
    """A job whose turn was deleted meanwhile was deleted with it."""
    by_seq = {s.seq: s for s in turns.load(connection, schema.turns.c.seq.in_([c.job.turn_seq for c in claims]))}
    tasks = []
    for claim in claims:
        if stored := by_seq.get(claim.job.turn_seq):
            subject = conversation_until(connection, stored) if claim.job.conversation else stored.turn
            tasks.append(Task(claim, stored, subject))
    return tasks


def conversation_until(connection: Connection, last: StoredTurn) -> Conversation:
    return join([s.turn for s in turns.of_conversation(connection, last.conversation_seq) if s.seq <= last.seq])
