"""What code can decide about a rubric, so that the judge is not asked."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from converters.schema import Message, Missing, Turn
from evaluators.arguments import review_arguments
from evaluators.checks import describe_failed, describe_invalid, describe_unknown, lacking, names_of
from evaluators.results import Verdict
from evaluators.rubric import Fault, Need, Rubric
from evaluators.subjects import Step, Subject, all_messages, ending_of, graded, last_text, steps_of

# A user who wrote less than this has asked something, not supplied a source.
SOURCE_CHARACTERS = 400

_UNMET: dict[Need, str] = {
    "request": "There is no user message.",
    "answer": "The agent gave no answer.",
    "output": "The agent wrote nothing and called no tool.",
    "finished": "The run was paused or cancelled, or ends in a call that has yet to return.",
    "evidence": "No context, tool result or other source is recorded to check the answer against.",
    "tools": "No tool was called or known to be on offer.",
    "tool_calls": "No tool was called.",
    "tool_results": "No call ran to a result.",
    "failed_tool_call": "No call failed.",
}


def given(subject: Subject, inputs: Mapping[str, Any], name: str) -> Any:
    """A row's column or else the span attribute `spanjudge.NAME`; None if blank."""
    for value in (inputs.get(name), subject.attributes.get(f"spanjudge.{name}")):
        # A table's cell spells an empty list out.
        if value is not None and (value.strip() if isinstance(value, str) else value) not in ("", "[]", "{}", [], {}):
            return value
    return None


class Triage:
    def __init__(self, subject: Subject, inputs: Mapping[str, Any]) -> None:
        self.subject = subject
        self.inputs = inputs
        messages, everything = graded(subject), all_messages(subject)
        steps = steps_of(subject)
        ending = ending_of(messages)
        wrote = bool(last_text(messages, "assistant"))
        stopped = subject.status in ("paused", "cancelled")
        is_turn = isinstance(subject, Turn)
        failed = [step for step in steps if step.failed]
        self._met: dict[Need, bool] = {
            "request": bool(last_text(everything, "user")),
            "answer": (ending == "answer" and not stopped) if is_turn else wrote,
            "output": wrote or bool(steps),
            "finished": not stopped and (ending != "pending_call" or subject.status == "failed"),
            "evidence": given(subject, inputs, "context") is not None or _holds_source(subject, everything, steps),
            "tools": bool(steps) or (bool(subject.tool_definitions) and ending == "answer" and not stopped),
            "tool_calls": bool(steps),
            "tool_results": any(step.ran for step in steps),
            "failed_tool_call": bool(failed),
        }
        self._by_design = _gaps_by_design(subject, steps) if subject.missing else ()
        # A dataset's conversation may well stop at a tool's result, as after a transfer. It is judged as it stands.
        self._is_whole_log = not is_turn and subject.trace_id is None
        self._faults: dict[Fault, tuple[str, list[Step]]] = {}
        if failed:
            self._faults["failed_tool_call"] = describe_failed(failed), failed
        if steps:
            self._review(steps)
        if is_turn and ending != "answer" and Missing.ANSWER not in subject.missing:
            if subject.status == "failed":
                self._faults["no_outcome"] = "The run ended in an error, without an answer.", []
            elif not (stopped or steps):
                self._faults["no_outcome"] = "The answer is empty and no tool was called.", []

    def _review(self, steps: list[Step]) -> None:
        review = review_arguments(self.subject, steps)
        if review.unknown:
            self._faults["unknown_tool"] = describe_unknown(review.unknown), review.unknown
        if review.invalid:
            self._faults["invalid_arguments"] = describe_invalid(review.invalid), [step for step, _ in review.invalid]
            # Where the agent went on to other calls, whether it recovered is for the judge to say.
            if last := [(step, violation) for step, violation in review.invalid if step is steps[-1]]:
                self._faults["uncorrected_arguments"] = describe_invalid(last), steps[-1:]

    def absent(self, names: Iterable[str]) -> Verdict | None:
        for name in names:
            if given(self.subject, self.inputs, name) is None:
                return Verdict(None, f"There is no {name}.")
        return None

    def decide(self, rubric: Rubric) -> Verdict | None:
        """None if only a judge can tell."""
        if self.subject.missing:
            needed = (kind for kind in rubric.depends_on if kind is not Missing.ANSWER or not self._is_whole_log)
            wanted = (kind for kind in rubric.helped_by if kind not in self._by_design)
            if lack := lacking(self.subject, *needed, *wanted):
                return Verdict(None, lack)
        for need in rubric.needs:
            if not self._met[need]:
                return Verdict(None, _UNMET[need])
        if rubric.inputs and (absent := self.absent(rubric.inputs)):
            return absent
        # Faults come last. Where a turn could not have passed, counting its failure would leave a pass rate of 0.
        for fault, score in rubric.decided.items():
            if fault in self._faults:
                reason, steps = self._faults[fault]
                details: dict[str, Any] = {"tools": names_of(steps)} if steps else {}
                if steps and not isinstance(self.subject, Turn):
                    details["failed_turn"] = steps[0].turn
                return Verdict(score, reason, details)
        return None


def _holds_source(subject: Subject, messages: list[Message], steps: list[Step]) -> bool:
    if Missing.TOOL_RESULTS in subject.missing:
        return False
    if Missing.TOOL_CALLS not in subject.missing and (
        steps or subject.tool_definitions or any(message.role not in ("user", "assistant") for message in messages)
    ):
        return True
    return sum(len(message.text) for message in messages if message.role != "assistant") >= SOURCE_CHARACTERS


def _gaps_by_design(subject: Subject, steps: list[Step]) -> Collection[Missing]:
    if subject.trace_id is None:
        return Missing.TOOL_CALLS, Missing.TOOL_RESULTS
    unseen = [step for step in steps if step.result is None or step.result.tool_result is None]
    return (Missing.TOOL_RESULTS,) if unseen and all(step.call.hosted for step in unseen) else ()
