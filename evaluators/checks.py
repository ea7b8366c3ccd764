"""The checks that need no model and run on every turn."""

import re
from collections import Counter
from functools import lru_cache

import orjson

from converters.schema import Conversation, Missing
from evaluators.arguments import review_arguments
from evaluators.results import Label, Level, Result
from evaluators.subjects import Step, Subject, as_json, ending_of, graded, level_of, steps_of

CHECKS = ("no_tool_errors", "valid_tool_arguments", "no_repeated_calls", "answered")
VERSION = "1"
REPEATS = 3

# Where results have no status, one that reads like this may be a failure, and repeating its call a retry.
_MAY_BE_AN_ERROR = re.compile(
    rb"error|exception|fail|time.?out|timed.out|unavailable|denied|refused|invalid|unable|not.found|cannot|could.not|"
    rb"try.again|retry|limit|too.many|wrong"
)

# A label, a reason, and the steps at fault.
_Finding = tuple[Label, str, list[Step] | None]
_PASS: _Finding = ("pass", "", None)
_NO_CALLS: _Finding = ("not_applicable", "No tool was called.", None)


def run_checks(subject: Subject) -> list[Result]:
    """One result for each of CHECKS. Plain results are shared between calls, so do not change them."""
    level = level_of(subject)
    if steps := steps_of(subject):
        tools = _no_tool_errors(subject, steps), _valid_arguments(subject, steps), _no_repeats(subject, steps)
    else:
        tools = (_lacks(subject, Missing.TOOL_CALLS) or _NO_CALLS,) * 3
    return [
        _plain(name, level, label, reason) if faulty is None else _failure(name, level, reason, faulty)
        for name, (label, reason, faulty) in zip(CHECKS, (*tools, _answered(subject, steps)), strict=True)
    ]


def lacking(subject: Subject, *needed: Missing) -> str | None:
    """The reason why something that depends on `needed` cannot be evaluated, if so."""
    if subject.missing and (absent := [kind.replace("_", " ") for kind in needed if kind in subject.missing]):
        return f"Not recorded in full: {', '.join(absent)}. {subject.remedy or ''}".strip()
    return None


def names_of(steps: list[Step]) -> list[str]:
    return list(dict.fromkeys(step.call.name for step in steps))


def describe_failed(steps: list[Step]) -> str:
    return f"A call failed: {_listed(steps)}."


def describe_unknown(steps: list[Step]) -> str:
    return f"Called a tool that was not on offer: {_listed(steps)}."


def describe_invalid(invalid: list[tuple[Step, str]]) -> str:
    return " ".join(f"Invalid arguments for {_listed([step])}: {violation}." for step, violation in invalid[:3])


def _listed(steps: list[Step]) -> str:
    return ", ".join(names_of(steps))[:300]


@lru_cache(maxsize=1024)
def _plain(name: str, level: Level, label: Label, reason: str) -> Result:
    score = {"pass": 1, "fail": 0}.get(label)
    return Result(
        name=name, metric=name, level=level, label=label, score=score, threshold=1, reason=reason, version=VERSION
    )


def _failure(name: str, level: Level, reason: str, faulty: list[Step]) -> Result:
    details: dict[str, object] = {"tools": names_of(faulty)}
    if level == "conversation":
        details["failed_turn"] = min(step.turn for step in faulty)
    return _plain(name, level, "fail", "").model_copy(update={"reason": reason, "details": details})


def _lacks(subject: Subject, *needed: Missing) -> _Finding | None:
    reason = lacking(subject, *needed)
    return ("not_applicable", reason, None) if reason else None


def _no_tool_errors(subject: Subject, steps: list[Step]) -> _Finding:
    if failed := [step for step in steps if step.failed]:
        return "fail", describe_failed(failed), failed
    if subject.missing and (lack := _lacks(subject, Missing.TOOL_STATUS, Missing.TOOL_CALLS)):
        return lack
    for step in steps:
        if step.ran:
            return _PASS
    return _lacks(subject, Missing.TOOL_RESULTS) or ("not_applicable", "No call ran to a result.", None)


def _valid_arguments(subject: Subject, steps: list[Step]) -> _Finding:
    review = review_arguments(subject, steps)
    if review.unknown or review.invalid:
        reason = f"{describe_unknown(review.unknown) if review.unknown else ''} {describe_invalid(review.invalid)}"
        return "fail", reason.strip(), review.unknown + [step for step, _ in review.invalid]
    if review.valid and not review.unchecked:
        return _lacks(subject, Missing.TOOL_CALLS) or _PASS
    unchecked: _Finding = ("not_applicable", "A call has no recorded arguments, or no schema that can be used.", None)
    return _lacks(subject, Missing.TOOL_ARGUMENTS, Missing.TOOL_DEFINITIONS) or unchecked


def _no_repeats(subject: Subject, steps: list[Step]) -> _Finding:
    if subject.missing and (lack := _lacks(subject, Missing.TOOL_ARGUMENTS, Missing.TOOL_RESULTS, Missing.TOOL_CALLS)):
        return lack
    if len(steps) < REPEATS:
        return _PASS
    seen: Counter[bytes] = Counter()
    repeated, doubt = [], None
    for step in steps:
        if step.result is not None and step.result.status is None and step.call.arguments is not None:
            # Asking again in a later turn is no loop.
            same = (step.turn, step.call.name, step.call.arguments, step.result.tool_result)
            key = as_json(same, orjson.OPT_SORT_KEYS)
            seen[key] += 1
            if seen[key] == REPEATS:
                result = as_json(step.result.tool_result)[:300].lower()
                if Missing.TOOL_STATUS in subject.missing and _MAY_BE_AN_ERROR.search(result):
                    doubt = _lacks(subject, Missing.TOOL_STATUS)
                    continue
                repeated.append(step)
    if not repeated:
        return doubt or _PASS
    return "fail", f"The same call got the same result {REPEATS} times: {_listed(repeated)}.", repeated


def _answered(subject: Subject, steps: list[Step]) -> _Finding:
    if subject.status == "failed":
        return "fail", "The run ended in an error.", None
    if subject.status != "completed":
        return "not_applicable", f"The run was {subject.status}.", None
    if subject.missing and (lack := _lacks(subject, Missing.ANSWER)):
        return lack
    messages = graded(subject)
    ending = ending_of(messages)
    if ending == "answer":
        return _PASS
    if ending == "pending_call":
        return "not_applicable", "The run ends in a tool call that has yet to return.", None
    if ending == "tool_result" and steps and (steps[-1].call.hosted or not steps[-1].ran):
        return "not_applicable", "The run ends in a hand-off, a hosted tool or a denied call.", None
    if isinstance(subject, Conversation) and not (messages and messages[-1].role == "assistant"):
        return "not_applicable", "The record stops before the agent's reply.", None
    return "fail", "The answer is empty.", None
