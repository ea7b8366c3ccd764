"""A turn's messages as a person reads them: each call together with its result and its sub-agent."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from collector.web.reading import Reading
from converters.schema import Message, Text, ToolCall
from evaluators.subjects import Step, last_text, parts_of, steps_in, steps_of


@dataclass(slots=True)
class Entry:
    """Text, a tool's step, a sub-agent's turn, or a step with the sub-agent that it ran."""

    role: str
    text: str = ""
    step: Step | None = None
    sub_agent: Reading | None = None


class Chat(NamedTuple):
    instructions: str
    history: list[Entry]
    # From the user's last message on.
    current: list[Entry]


def chat_of(reading: Reading) -> Chat:
    turn = reading.stored.turn
    system = [message.text for message in turn.query if message.role in ("system", "developer")]
    spoken = [message for message in turn.query if message.role not in ("system", "developer")]
    cut = max((at + 1 for at, message in enumerate(spoken) if message.role != "user"), default=0)
    current = _entries(spoken[cut:], []) + _entries(turn.response, steps_of(turn))
    for sub_agent in reading.sub_agents:
        _place(sub_agent, current)
    return Chat("\n\n".join(system), _entries(spoken[:cut], steps_in(spoken[:cut])), current)


def _entries(messages: Sequence[Message], steps: Sequence[Step]) -> list[Entry]:
    called = {id(part) for message in messages for part in parts_of(message) if type(part) is ToolCall}
    entries, waiting = [], deque(steps)
    for message in messages:
        for part in parts_of(message):
            if type(part) is Text:
                entries += [Entry(message.role, part.text)] if part.text.strip() else []
            # A result is shown with its call, unless the call is not among these messages.
            elif waiting and (type(part) is ToolCall or id(waiting[0].call) not in called):
                entries.append(Entry("tool", step=waiting.popleft()))
    return entries


def _place(sub_agent: Reading, entries: list[Entry]) -> None:
    """With the call that has its answer or its name; failing that, before the caller's answer."""
    turn = sub_agent.stored.turn
    answer = last_text(turn.response, "assistant")
    free = [(entry, entry.step) for entry in entries if entry.step and not entry.sub_agent]
    answered = [entry for entry, step in free if answer and step.result and step.result.tool_result == answer]
    named = [entry for entry, step in free if turn.agent_name and turn.agent_name.lower() in step.call.name.lower()]
    if calls := answered or named:
        calls[0].sub_agent = sub_agent
    else:
        last = len(entries) - bool(entries and entries[-1].role == "assistant")
        entries.insert(last, Entry("tool", sub_agent=sub_agent))
