"""One evaluated turn's results, as they wait in the outbox."""

from collections.abc import Iterable, Sequence
from typing import Any

from pydantic import BaseModel

from collector.store import outbox
from collector.store.packing import digest
from converters.schema import Turn
from evaluators.results import Result


class Reported(BaseModel):
    id: str
    sample: str
    result: Result


class Report(BaseModel):
    trace_id: str
    span_id: str
    time: float
    # The agent's identity, as event attributes.
    subject: dict[str, str]
    results: list[Reported]


def result_id(turn_id: str, result: Result) -> str:
    """The same for the same target, criterion and version, so that receivers can drop repeats."""
    return digest(turn_id, result.level, result.evaluator, result.version).hex()


def is_reported(check: Result) -> bool:
    return check.label in ("fail", "error")


def outbox_rows(
    signals: Iterable[str], turn: Turn, results: Sequence[tuple[str, Result]], now: float
) -> list[dict[str, Any]]:
    """Takes each result with its sample. One row a signal, so that a backend without logs still gets the spans."""
    if not results or not signals:
        return []
    subject = {
        "gen_ai.agent.name": turn.agent_name,
        "gen_ai.agent.version": turn.agent_version,
        "gen_ai.conversation.id": turn.conversation_id,
        "gen_ai.response.id": turn.response_id,
        "spanjudge.service": turn.service,
        "spanjudge.environment": turn.environment,
    }
    report = Report(
        trace_id=turn.trace_id or "",
        span_id=turn.span_id or "",
        time=now,
        subject={name: value for name, value in subject.items() if value},
        results=[Reported(id=result_id(turn.id, result), sample=sample, result=result) for sample, result in results],
    )
    data = report.model_dump_json().encode()
    return [outbox.to_row("export", signal, data, now, bytes.fromhex(report.trace_id)) for signal in signals]
