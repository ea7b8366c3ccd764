"""Tells one turn's story from its model calls, its tools and its agent's own span."""

import re
from bisect import bisect_right
from itertools import pairwise

from converters.assembly.calls import ModelCall, ask, is_known
from converters.assembly.outcomes import settle_calls
from converters.assembly.pairing import Entry, Pairing, match_by_id, match_by_likeness
from converters.assembly.query import read_query
from converters.assembly.runs import HAND_OFF
from converters.assembly.story import Story
from converters.assembly.tree import Scope
from converters.content import messages
from converters.content.items import GAP, UNKNOWN, Call, Execution, Item, Result, Said
from converters.schema import Missing
from converters.spans import Span
from converters.values import as_text, decoded

# Pseudo-tools through which a model gives its answer.
_ANSWER_TOOL = re.compile(r"final_answer$|final_result|set_model_response$")


def tell(scope: Scope, executions: list[Execution], delegates: list[Story]) -> Story:
    """`delegates` are the stories of the sub-agents that it ran without a tool."""
    story = Story()
    closing = _closing_words(scope.heads)
    story.calls = calls = _own_loop(scope.calls, closing)
    query, taken = read_query(calls[0] if calls else None, scope.heads, story.missing)
    if not calls and delegates and Missing.USER_MESSAGE in story.missing:
        query, story.missing = _request_of(delegates[0]), delegates[0].missing & {Missing.USER_MESSAGE}
    if scope.handed_off:
        query = _with_later_instructions(query, calls)
    story.query = Pairing().add(query)

    pairing = Pairing()
    story.inherited = pairing.add(taken)
    steps = [list(story.inherited), *_steps(calls, pairing, story.missing)]
    starts = [call.start for call in calls]
    if not any(map(_is_recorded, steps[1:])) and (recorded := _agents_own_record(scope.heads)):
        steps, starts = [steps[0], recorded], [0]
    elif scope.heads and any(type(entry) is Call and entry.result is None for step in steps for entry in step):
        for item in _after_last_request(ask(scope.heads, "outputs")):
            if type(item) is Result:
                pairing.answer(item)

    if executions:
        _add_executions(steps, starts, executions)
    _flag_unseen_calls(story, steps, scope)
    story.response = [entry for step in steps for entry in step]
    _close(story, scope, closing, delegates)
    settle_calls(story, scope, steps[-1])
    return story


def _is_recorded(step: list[Entry]) -> bool:
    return any(map(is_known, step))


def _closing_words(heads: list[Span]) -> str | None:
    """The answer by the agent's own account, where that is a message and comes last."""
    for item in reversed(messages.read((ask(heads, "outputs") or [])[-1:], "assistant")):
        return item.text if type(item) is Said and item.role == "assistant" else None
    return None


def _own_loop(calls: list[ModelCall], closing: str | None) -> list[ModelCall]:
    if len(calls) < 2:
        return calls
    calls = [call for call in calls[:-1] if call.outputs or not call.failed] + calls[-1:]
    if closing and (calls[-1].answer or "").strip() != closing.strip():
        ends = [i for i, call in enumerate(calls) if call.answer and call.answer.strip() == closing.strip()]
        calls = calls[: ends[-1] + 1] if ends else calls
    kept = calls[-1:]
    for call in reversed(calls[:-1]):
        if (
            not any(map(is_known, call.outputs)) and kept[-1].question and not kept[-1].last_spoken
        ):  # the next call starts afresh
            continue
        if not call.answer or call.results or any(type(i) is Call for i in call.outputs) or kept[-1].continues(call):
            kept.append(call)
    return kept[::-1]


def _request_of(delegate: Story) -> list[Item]:
    return [entry for entry in delegate.query if type(entry) is Said and entry.role in ("user", "assistant")]


def _with_later_instructions(query: list[Item], calls: list[ModelCall]) -> list[Item]:
    """Each agent that took over is bound by its own instructions, not by the first one's."""
    first = sum(1 for item in query if type(item) is Said and item.role in ("system", "developer"))
    known = {item.text for item in query if type(item) is Said}
    later: list[Item] = []
    for call in calls[1:]:
        for item in messages.read([*(ask(call.spans, "system") or ()), *call.prompt[:1]], "user"):
            if type(item) is Said and item.role in ("system", "developer") and item.text and item.text not in known:
                known.add(item.text)
                later.append(Said("system", f"After the hand-off, the next agent's instructions were:\n{item.text}"))
    return [*query[:first], *later, *query[first:]]


def _steps(calls: list[ModelCall], pairing: Pairing, missing: set[Missing]) -> list[list[Entry]]:
    """What each call produced. The next call's prompt has the results, and a copy of an output that was lost."""
    steps = []
    for call, following in zip(calls, [*calls[1:], None], strict=False):
        outputs = call.outputs
        if following and (not outputs or GAP in outputs) and following.results and not following.lost_its_end:
            outputs = _repeated_output(following) or outputs
        if GAP in outputs and (following or call.asks_for_tools) and any(type(item) is Call for item in outputs):
            missing.add(Missing.TOOL_CALLS)
        step = pairing.add(outputs)
        if len(step) > 1 or len(step) < len(outputs):
            step = _text_first(step)
        if following:
            dialect = following.spans[0].dialects[0]
            is_whole = not following.lost_its_end
            for result in following.results:
                is_empty = result.blank and is_whole and any(map(is_known, outputs))
                result.value = "" if is_empty else dialect.result(result.value)
                if is_whole or (result.id and any(type(entry) is Call and entry.id for entry in step[-1:])):
                    pairing.answer(result)
            if following.question and (following.results or following.continues(call)):
                step.append(Said("user", following.question))
        steps.append(step)
    return steps


def _repeated_output(following: ModelCall) -> list[Item]:
    repeated: list[Item] = []
    for item in reversed(messages.read(following.prompt[-2 * len(following.results) - 2 :], "user")):
        if type(item) is Call or (type(item) is Said and item.role == "assistant"):
            repeated.append(item)
        elif repeated:
            break
    return repeated[::-1]


def _text_first(step: list[Entry]) -> list[Entry]:
    """A call that was answered within the model's own output was the provider's. Text beside any other is no answer."""
    requests: list[Entry] = []
    for entry in step:
        if type(entry) is Call:
            entry.hosted = entry.hosted or entry.result is not None
            if not entry.hosted:
                requests.append(entry)
    return [entry for entry in step if type(entry) is not Call or entry.hosted] + requests


def _after_last_request(recorded: list[object] | None) -> list[Item]:
    items = messages.read(recorded or [], "assistant")
    requests = [index for index, item in enumerate(items) if type(item) is Said and item.role == "user"]
    return items[requests[-1] + 1 :] if requests else items


def _agents_own_record(heads: list[Span]) -> list[Entry]:
    items = _after_last_request(ask(heads, "outputs"))
    return Pairing().add(items) if GAP not in items and any(map(is_known, items)) else []


def _add_executions(steps: list[list[Entry]], starts: list[int], executions: list[Execution]) -> None:
    """A span that matches no call becomes one, as when code runs the tools or content was not recorded."""
    unmatched = match_by_id([entry for step in steps for entry in step if type(entry) is Call], executions)
    by_step: dict[int, list[Execution]] = {}
    for execution in unmatched:
        index = bisect_right(starts, execution.start)
        # A clock that counts in milliseconds can start a quick tool and the next model call together.
        is_tied = index > 0 and starts[index - 1] == execution.start and execution.end <= execution.start + 1_000_000
        by_step.setdefault(index - is_tied, []).append(execution)
    for index, found in by_step.items():
        step = steps[index]
        calls = [entry for entry in step if type(entry) is Call]
        made = []
        for execution in match_by_likeness(calls, found):
            if not (calls and (HAND_OFF.match(execution.name) or _is_second_report(execution, calls))):
                made.append(Call(execution.id, execution.name, hosted=execution.hosted, execution=execution))
        pairing = Pairing()
        pairing.add(list(made))
        for earlier, later in pairwise(made):
            later.opens_step = bool(
                earlier.execution and later.execution and earlier.execution.end <= later.execution.start
            )
        step[:] = [entry for entry in step if not (type(entry) is Result and pairing.answer(entry))]
        ends_in_answer = index == len(steps) - 1 and index > 0 and step and type(step[-1]) is Said
        step[len(step) - bool(ends_in_answer) : len(step) - bool(ends_in_answer)] = made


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


def _flag_unseen_calls(story: Story, steps: list[list[Entry]], scope: Scope) -> None:
    if len(steps) != len(story.calls) + 1:
        return
    for call, step in zip(story.calls, steps[1:], strict=True):
        if (call.outputs and GAP not in call.outputs) or call.failed or any(type(entry) is Call for entry in step):
            continue
        reason = ask(call.spans, "finish_reason")
        is_last = call is story.calls[-1]
        if "tool" in str(reason) or not (is_last or scope.tools) or not (reason or scope.heads or scope.tools):
            story.missing.add(Missing.TOOL_CALLS)


def _close(story: Story, scope: Scope, closing: str | None, delegates: list[Story]) -> None:
    """Finds the answer, where it is not simply the model's last text."""
    response, answer = story.response, story.answer
    if answer:
        replaced = closing and closing.strip() not in answer and answer.strip() not in closing
        if replaced and any("gen_ai.output.messages" in head.attributes for head in scope.heads):
            response[-1] = Said("assistant", closing)  # by a guardrail, or by code that formats it
        return
    returned = ask(scope.heads, "answer")
    last = response[-1] if response else None
    if type(last) is Call and (text := _answer_in(last, returned)) is not None:
        response[-1] = Said("assistant", text)
        return
    requests = story.calls[-1].requests if story.calls else []
    if any(request.result is None and _ran_to_no_result(request) for request in requests) and not delegates:
        return
    if not closing and delegates and type(last) is Call and last.execution:
        closing = delegates[-1].answer if last.execution.hosted or HAND_OFF.match(last.name) else None
    if not closing and returned is not None and not any(head.ending for head in scope.heads):
        closing = as_text(returned)
    if closing:
        if answer is not None or (type(last) is Said and last.role == "assistant"):
            response.pop()
        response.append(Said("assistant", closing))


def _ran_to_no_result(call: Call) -> bool:
    return call.execution is None or call.execution.value is UNKNOWN


def _answer_in(call: Call, returned: object) -> str | None:
    """Structured output comes as a call to a tool that does nothing."""
    arguments = call.arguments
    failed = (call.execution and call.execution.ending) or (call.result and call.result.status == "failed")
    if type(arguments) is not dict or failed:
        return None
    if _ANSWER_TOOL.match(call.name):
        return as_text(arguments["answer"] if arguments.keys() == {"answer"} else returned or arguments)
    acknowledged = call.result and str(call.result.value).startswith("Returning structured response")
    return as_text(arguments) if acknowledged or (arguments and decoded(returned) == arguments) else None
