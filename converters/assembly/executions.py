"""Reads what the spans of tools, retrievers and sub-agents say, and matches them with the calls they ran."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import pairwise

from converters.assembly.calls import ask
from converters.assembly.pairing import Entry, Pairing, match_by_id, match_by_likeness
from converters.assembly.runs import HAND_OFF
from converters.assembly.story import Story
from converters.assembly.tree import Scope
from converters.content.items import UNKNOWN, Call, Execution, Result, Said
from converters.spans import Kind, Span
from converters.values import label


def executions_of(scope: Scope, inner: dict[Span, list[Span]], told: dict[Scope, Story]) -> list[Execution]:
    """Its tools, and as tools too the sub-agents that it ran without one."""
    found = [_execution(tool, inner.get(tool, ())) for tool in scope.tools]
    if not scope.children:
        return found
    by_span = dict(zip(scope.tools, found, strict=True))
    for child in scope.children:
        story = told[child]
        answer = UNKNOWN if story.answer is None else story.answer
        if child.via in by_span:
            if by_span[child.via].value is UNKNOWN and by_span[child.via].ending is None:
                by_span[child.via].value = answer
        elif not child.called:
            asked = next((e.text for e in reversed(story.query) if type(e) is Said and e.role == "user"), None)
            ending = None if story.status == "completed" else story.status
            arguments = UNKNOWN if asked is None else {"request": asked}
            name = child.name or "agent"
            found.append(Execution(None, name, arguments, answer, True, child.start, child.end, ending, story.error))
    return sorted(found, key=lambda execution: execution.start)


def _execution(span: Span, inner: Sequence[Span]) -> Execution:
    run: Execution = ask([span], "execution") or Execution(None, label(span.name) or "tool")
    run.start, run.end, run.error = span.start, span.end, span.error
    run.ending = run.ending or span.ending
    if len(span.dialects) > 1 and UNKNOWN in (run.arguments, run.value) and run.ending is None:
        second = span.dialects[1].execution(span)
        run.arguments = second.arguments if run.arguments is UNKNOWN else run.arguments
        run.value = second.value if run.value is UNKNOWN else run.value
    for nested in inner:
        other = ask([nested], "execution")
        if other and (other.name == run.name or nested.kind is Kind.RETRIEVAL):
            run.value = other.value if run.value is UNKNOWN and run.ending is None else run.value
        if other and other.name == run.name and span.kind is nested.kind:
            run.id = run.id or other.id
            run.arguments = other.arguments if run.arguments is UNKNOWN else run.arguments
            # Only the last attempt counts, where a client tried again.
            run.ending, run.error = span.ending or nested.ending, span.error or nested.error
    return run


def place(steps: list[list[Entry]], starts: list[int], executions: list[Execution]) -> None:
    """Gives each execution to its call. `starts` are those of the steps after the first, which is the inherited one.

    One that matches no call becomes a call, as when code runs the tools or content was not recorded.
    """
    by_step: dict[int, list[Execution]] = {}
    for execution in match_by_id(steps, executions):
        index = bisect_right(starts, execution.start)
        # A clock that counts in milliseconds can start a quick tool and the next model call together.
        is_tied = index > 0 and starts[index - 1] == execution.start and execution.end <= execution.start + 1_000_000
        by_step.setdefault(index - is_tied, []).append(execution)
    for index, found in by_step.items():
        step = steps[index]
        calls = [entry for entry in step if type(entry) is Call]
        left = [
            execution
            for execution in match_by_likeness(calls, found)
            if not (calls and (HAND_OFF.match(execution.name) or _is_second_report(execution, calls)))
        ]
        made = [Call(run.id, run.name, hosted=run.hosted, requested=False, execution=run) for run in left]
        pairing = Pairing()
        pairing.add(list(made))
        for call, (earlier, later) in zip(made[1:], pairwise(left), strict=True):
            call.opens_step = earlier.end <= later.start
        step[:] = [entry for entry in step if not (type(entry) is Result and pairing.answer(entry))]
        ends_in_answer = 0 < index == len(steps) - 1 and bool(step) and type(step[-1]) is Said
        step[len(step) - ends_in_answer : len(step) - ends_in_answer] = made


def _is_second_report(execution: Execution, calls: list[Call]) -> bool:
    others = (call.execution for call in calls[:64] if call.execution)
    return any(
        other.start <= execution.end
        and execution.start < other.end
        and (execution.hosted or _are_alike(other, execution))
        for other in others
    )


def _are_alike(one: Execution, other: Execution) -> bool:
    return one.name == other.name and (one.arguments == other.arguments or UNKNOWN in (one.arguments, other.arguments))
