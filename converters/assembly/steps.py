"""Picks out the calls of the agent's own loop, and reads what each of them produced."""

from bisect import bisect_left
from itertools import zip_longest

from converters.assembly.calls import ModelCall, is_known
from converters.assembly.pairing import Entry, Pairing
from converters.assembly.runs import HAND_OFF
from converters.assembly.tree import Scope
from converters.content import messages
from converters.content.items import GAP, Call, Execution, Item, Said
from converters.schema import Missing


def own_loop(scope: Scope, answer: str | None, executions: list[Execution]) -> list[ModelCall]:
    """The model calls less failed attempts and side calls. `answer` is the agent's own account of its answer."""
    calls = scope.calls
    if len(calls) < 2:
        return calls
    if answer and (calls[-1].answer or "").strip() != answer.strip():
        ends = [index for index, call in enumerate(calls) if call.answer and call.answer.strip() == answer.strip()]
        calls = calls[: ends[-1] + 1] if ends else calls
    kept = calls[-1:]
    for call in reversed(calls[:-1]):
        if _leads_to(call, kept[-1], executions):
            kept.append(call)
    return kept[::-1]


def _leads_to(call: ModelCall, following: ModelCall, executions: list[Execution]) -> bool:
    if call.failed and not call.outputs:
        return False
    if call.answer:
        return bool(call.tail.results) or len(call.outputs) > 1 or following.continues(call)
    tail = following.tail
    if not tail.question or tail.results or any(type(item) is Call for item in following.last_spoken):
        return True
    # The next call starts afresh. A router or a grader asks for a tool only to get structured output.
    after = bisect_left(executions, call.start, key=lambda execution: execution.start)
    ran_tools = after < len(executions) and executions[after].start <= following.start
    asks_again = bool(call.requests) and call.prompt == following.prompt
    return ran_tools or asks_again or any(HAND_OFF.match(request.name) for request in call.requests)


def read_steps(calls: list[ModelCall], pairing: Pairing, missing: set[Missing]) -> list[list[Entry]]:
    """What each call produced. The next call's prompt has the results, and a copy of an output that was lost."""
    steps = []
    for call, following in zip_longest(calls, calls[1:]):
        outputs, tail = call.outputs, following.tail if following else None
        if not outputs or GAP in outputs:
            if tail and tail.results and not tail.is_cut:
                outputs = _repeated_output(following) or outputs
            if GAP in outputs and (tail or call.asks_for_tools) and any(type(item) is Call for item in outputs):
                missing.add(Missing.TOOL_CALLS)
        step = pairing.add(outputs)
        if len(outputs) > 1 or len(step) < len(outputs):
            step = _text_first(step)
        if tail:
            dialect = following.spans[0].dialects[0]
            for result in tail.results:
                is_empty = result.blank and not tail.is_cut and any(map(is_known, outputs))
                result.value = "" if is_empty else dialect.result(result.value)
                if not tail.is_cut or (result.id and any(type(entry) is Call and entry.id for entry in step[-1:])):
                    pairing.answer(result)
            if tail.question and (tail.results or following.continues(call)):
                step.append(Said("user", tail.question))
        steps.append(step)
    return steps


def _repeated_output(following: ModelCall) -> list[Item]:
    repeated: list[Item] = []
    for item in reversed(messages.read(following.prompt[-2 * len(following.tail.results) - 2 :], "user")):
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
