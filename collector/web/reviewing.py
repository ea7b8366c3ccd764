"""What a reviewer does: mark a verdict, ask for one, and see how the evaluators fare against the marks."""

from typing import Any

from pydantic import BaseModel, ConfigDict, StrictBool

from collector.pipeline.dispatch import queue_on_request
from collector.store import marks
from collector.web.reading import named_turn, read
from collector.web.visit import Refused, Visit, parse_body
from evaluators.calibration import calibrate


class Mark(BaseModel):
    model_config = ConfigDict(extra="forbid")

    result_id: str
    # Null takes the mark back.
    right: StrictBool | None


def mark(visit: Visit) -> Mark:
    given, stored = parse_body(Mark, visit.body), named_turn(visit)
    result = next((one.result for one in read(visit, [stored])[0].results if one.id == given.result_id), None)
    if result is None:
        raise Refused("this turn has no result with that id", 404)
    if result.passed is None:
        raise Refused("only a pass or a fail can be right or wrong", 409)
    marks.save(visit.connection, stored, result, given.right, visit.now)
    return given


def judge_now(visit: Visit) -> dict[str, str]:
    if why_not := queue_on_request(visit.connection, visit.runtime, named_turn(visit), visit.now):
        raise Refused(why_not, 409)
    return {"state": "judging"}


def calibration(visit: Visit) -> dict[str, Any]:
    """Counts for every marked evaluator, and the figures for one: the one that is named, or else the last marked."""
    marked = marks.labelled_verdicts(visit.connection)
    evaluator, version = visit.params.get("evaluator"), visit.params.get("version")
    chosen = next(
        (k for k in marked if evaluator in (None, "", k.evaluator) and version in (None, "", k.version)), None
    )
    return {
        "marked": [
            {**key._asdict(), "total": len(verdicts), "wrong": sum(one.label != one.verdict for one in verdicts)}
            for key, verdicts in sorted(marked.items())
        ],
        "evaluator": chosen and chosen.evaluator,
        "version": chosen and chosen.version,
        "report": calibrate(marked[chosen]) if chosen else None,
    }
