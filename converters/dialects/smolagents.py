"""smolagents, which replays its earlier steps to the model as prose under two roles of its own."""

import re
from typing import Any

from converters.spans import Span
from converters.values import sequence, unflattened

_NEW_TASK = "New task:\n"
_CALL = re.compile(r"\{'id': '([^']{1,200})', 'type': 'function', 'function': \{'name': '([^']{1,200})'")


def tools(span: Span) -> list[Any]:
    """Only the agent's span lists its sub-agents."""
    if "smolagents.tools_names" not in span.attributes:
        return []
    sub_agents = unflattened(span.attributes, "smolagents.managed_agents.").values()
    return [*sequence(span.attributes["smolagents.tools_names"]), *sub_agents]


def _without_preamble(message: Any, cut_at: int) -> Any:
    """A sub-agent's task is wrapped in instructions, and is kept as it was sent."""
    match message:
        case {"role": "user", "content": [{"text": str(text)} as part, *rest]} if text.startswith(_NEW_TASK):
            if "\n---\nTask:\n" not in text and len(text) != cut_at:
                return message | {"content": [part | {"text": text.removeprefix(_NEW_TASK)}, *rest]}
    return message


def without_prose_steps(messages: list[Any], cut_at: int) -> list[Any]:
    """Earlier tasks' steps become calls, results and answers. The current task's are better told by their spans."""
    messages = [_without_preamble(message, cut_at) for message in messages]
    roles = [message.get("role") if type(message) is dict else None for message in messages]
    if "tool-response" not in roles:
        return messages
    task = max((index for index, role in enumerate(roles) if role == "user"), default=0)
    found: list[Any] = []
    calls: list[tuple[str, str]] = []
    for index, (role, message) in enumerate(zip(roles, messages, strict=True)):
        if role not in ("tool-call", "tool-response"):
            found.append(message)
        elif index < task:
            text = "".join(part["text"] or "" for part in message.get("content", ())).partition("\n")[2]
            if role == "tool-call":
                calls = _CALL.findall(text)
                continue
            if calls and calls[-1][1] == "final_answer":
                found.append({"role": "assistant", "content": text})
            elif calls:
                # One observation holds the results of all the step's calls.
                found.append({"role": "assistant", "tool_calls": [{"id": id_, "name": name} for id_, name in calls]})
                found.append({"role": "tool", "tool_call_id": calls[0][0], "content": text})
            calls = []
    return found
