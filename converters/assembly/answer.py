"""Finds the answer, where it is not simply the model's last text."""

import re

from converters.assembly.calls import ask
from converters.assembly.runs import HAND_OFF
from converters.assembly.story import Story
from converters.assembly.tree import Scope
from converters.content import messages
from converters.content.items import GAP, UNKNOWN, Call, Said
from converters.schema import Missing
from converters.spans import Span
from converters.values import as_text, decoded

# Pseudo-tools through which a model gives its answer.
_ANSWER_TOOL = re.compile(r"final_answer$|final_result|set_model_response$")


def closing_words(heads: list[Span]) -> str | None:
    """The answer by the agent's own account, where that is a message and comes last."""
    items = messages.read((ask(heads, "outputs") or [])[-1:], "assistant")
    last = items[-1] if items else None
    return last.text if type(last) is Said and last.role == "assistant" else None


def returned_text(scope: Scope) -> str | None:
    """Needed only to choose among several calls that end in text."""
    returned = ask(scope.heads, "answer") if sum(call.answer is not None for call in scope.calls) > 1 else None
    return returned if type(returned) is str else None


def close(story: Story, scope: Scope, closing: str | None, delegates: list[Story]) -> None:
    """Ends the response with the answer, if there is one."""
    response, answer = story.response, story.answer
    if answer and story.calls and story.calls[-1].spans[0].cut_at and story.calls[-1].outputs[-1:] == [GAP]:
        story.missing.add(Missing.ANSWER)  # more followed what was saved of the output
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
