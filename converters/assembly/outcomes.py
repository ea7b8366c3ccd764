"""Decides how each tool call and the run as a whole ended, and what of that the telemetry does not say."""

import re
from operator import attrgetter

from converters.assembly.calls import ask, is_known
from converters.assembly.pairing import Entry
from converters.assembly.runs import HAND_OFF
from converters.assembly.story import Story
from converters.assembly.tree import Scope
from converters.content.items import UNKNOWN, Call, Result, Said
from converters.content.parts import presume_good
from converters.schema import Missing
from converters.spans import Kind, Span

# Few frameworks flag a person's refusal. They tell the model of it in words like these.
_DENIAL = re.compile(
    r"\btool (call|execution|use)( invocation)? (was |is |has been )?(denied|rejected|not approved)"
    r"|\b(user|human|reviewer) (has )?(rejected|denied|declined) (the|this) (tool|call|action|request)"
    r"|\b(rejected|denied|declined) by (the |a )?(user|human|reviewer)(?![\w-])",
    re.IGNORECASE,
)
_ENDING = attrgetter("ending")
# A search that reports only these found something that the telemetry does not hold.
_NO_EVIDENCE = {"status", "action", "type", "id", "file_id", "filename", "file_name", "score", "title", "url"}


def settle_calls(story: Story, scope: Scope, last_step: list[Entry]) -> None:
    answer = story.answer
    open_calls = [entry for entry in last_step if type(entry) is Call] if answer is None else []
    if not answer or any(map(_ENDING, scope.heads)):
        _end(story, scope, open_calls)
    missing = story.missing
    earlier = set(story.inherited if scope.heads else ())
    resumed = _last_calls(story.inherited) if earlier else earlier
    earlier = earlier - resumed
    refused = (ask(scope.heads, "denials") or ()) if resumed else ()
    stopped = set(open_calls) if story.status != "completed" else set()
    for entry in story.response:
        if type(entry) is Result:
            missing.add(Missing.TOOL_CALLS)
            _recognise_denial(entry, None, was_refused=entry in resumed and entry.status == "failed")
        if type(entry) is not Call:
            continue
        is_hand_off = scope.handed_off and bool(HAND_OFF.match(entry.name))
        entry.hosted = entry.hosted or is_hand_off
        result = _complete(entry, interrupted=entry in stopped)
        if entry.arguments is UNKNOWN and not is_hand_off:
            missing.add(Missing.TOOL_ARGUMENTS)
        if result is None:
            if entry not in stopped and not is_hand_off:
                missing.update((Missing.TOOL_RESULTS,) if entry.hosted else (Missing.TOOL_RESULTS, Missing.TOOL_STATUS))
            continue
        if result.status != "ok" or entry in resumed:
            never_ran = entry in resumed and entry.execution is None and result.status == "failed"
            error = entry.execution.error if entry.execution else None
            _recognise_denial(result, error, never_ran or entry.id in refused)
            presume_good(result)
        if result.status is None and not entry.hosted and entry not in earlier:
            missing.add(Missing.TOOL_STATUS)
        if not is_hand_off and (result.value is UNKNOWN or (entry.hosted and _lacks_evidence(result.value))):
            missing.add(Missing.TOOL_RESULTS)


def _lacks_evidence(value: object) -> bool:
    found = value if type(value) is list else [value]
    return bool(found) and all(type(one) is dict and one.keys() <= _NO_EVIDENCE for one in found)


def _last_calls(inherited: list[Entry]) -> set[Entry]:
    """The calls at which the earlier run stopped."""
    last: set[Entry] = set()
    for entry in reversed(inherited):
        if type(entry) is Said:
            break
        last.add(entry)
        if type(entry) is Call and entry.opens_step:
            break
    return last


def _complete(call: Call, interrupted: bool) -> Result | None:
    """The model's view of a result comes first, because the answer has to rest on that. The span says how it went."""
    run, result = call.execution, call.result
    if run is None:
        return result
    if call.arguments is UNKNOWN:
        call.arguments = run.arguments
    if result is None:
        if interrupted and run.ending != "failed" and (run.ending or run.value is UNKNOWN):
            return None
        result = call.result = Result(call.id, call.name)
    failed = run.ending in ("failed", "cancelled")
    if result.value is UNKNOWN:
        result.value = (run.error or UNKNOWN) if failed and run.value is UNKNOWN else run.value
    if result.status in (None, "ok"):
        is_error = type(run.value) is dict and run.value.get("isError") is True
        result.status = "failed" if failed or is_error else "ok"
    return result


def _recognise_denial(result: Result, error: str | None, was_refused: bool) -> None:
    value = result.value
    if type(value) is dict and len(value) < 3:
        value = " ".join(text[:200] for text in value.values() if type(text) is str)
    if was_refused or (type(value) is str and _DENIAL.search(value, 0, 80)) or (error and _DENIAL.search(error)):
        result.status = "denied"


def _end(story: Story, scope: Scope, open_calls: list[Call]) -> None:
    response = story.response
    last = response[-1] if response else None
    has_content = Missing.USER_MESSAGE not in story.missing
    answered = type(last) is Said and last.role == "assistant"
    culprit = _culprit(story, scope, answered and bool(story.answer or not has_content))
    runs = [call.execution for call in open_calls if call.execution]
    if culprit is not None and culprit.ending is not None:
        story.status, story.error = culprit.ending, culprit.error
    elif any(run.ending == "cancelled" for run in runs):
        story.status = "cancelled"
    elif any(span.ending == "paused" for span in scope.members) or any(run.ending == "paused" for run in runs):
        story.status = "completed" if story.answer else "paused"
    elif has_top(scope) and any(_awaits_a_person(call) for call in open_calls):
        story.status = "paused"

    if type(last) is Said and answered and last.text is None and has_content and not _is_hidden(story):
        last.text = ""  # the prompt was recorded, so an answer would have been too
    if story.answer is None and not (story.status == "failed" and has_content) and not _ran_out_of_steps(scope):
        story.missing.add(Missing.ANSWER)


def _is_hidden(story: Story) -> bool:
    return not story.calls or not all(is_known(item) or type(item) is Said for item in story.calls[-1].outputs)


def has_top(scope: Scope) -> bool:
    """Whether the span that ends with the turn is here: its agent's, or the parent of calls without one."""
    if scope.heads:
        return True
    span = scope.calls[-1].spans[0]
    if span.parent is None:
        return not span.parent_id
    return span.parent.kind is None or not span.lost_ancestor


def _culprit(story: Story, scope: Scope, answered: bool) -> Span | None:
    """An agent's own error always counts. What is above or below it explains only a want of an answer."""
    suspects = [head for head in scope.heads if head.ending and (not answered or is_primary(head, scope))]
    if not answered:
        if story.calls:
            suspects.append(story.calls[-1].spans[0])
        if not scope.heads and (parent := scope.calls[-1].spans[0].parent) and story.calls[-1].asks_for_tools:
            suspects.append(parent)
    return next((span for span in suspects if span.ending), None)


def is_primary(head: Span, scope: Scope) -> bool:
    return not scope.is_agent or head.kind is Kind.AGENT


def _awaits_a_person(call: Call) -> bool:
    if call.hosted or call.result is not None or HAND_OFF.match(call.name):
        return False
    run = call.execution
    return run is None or (run.value is UNKNOWN and run.ending is None and call.arguments is not UNKNOWN)


def _ran_out_of_steps(scope: Scope) -> bool:
    """The agent itself says that it ended on tool calls, and all of them ran."""
    last = scope.last_call
    if last is None or not all(request.execution and not request.execution.ending for request in last.requests):
        return False
    return bool(last.requests) and "tool" in str(ask(scope.heads, "finish_reason"))
