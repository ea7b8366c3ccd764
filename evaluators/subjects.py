"""What is read off a turn or a conversation: its level, its tool calls with their results, and its ending."""

import json
from collections import deque
from typing import Any, Literal

import orjson
from msgspec import Struct

from converters.schema import Conversation, Message, Missing, Record, Text, ToolCall, ToolResult, Turn
from evaluators.results import Level

Subject = Turn | Conversation
Ending = Literal["answer", "pending_call", "tool_result", "nothing"]
# Stands for the call of a result that came alone.
UNNAMED = "(unnamed tool)"


class Step(Struct):
    """A tool call, and its result if one came back."""

    call: ToolCall
    # Counted from 0 within the graded messages.
    turn: int
    result: ToolResult | None = None

    @property
    def failed(self) -> bool:
        return self.result is not None and self.result.status == "failed"

    @property
    def ran(self) -> bool:
        return self.result is not None and self.result.status != "denied"


def level_of(subject: Subject) -> Level:
    if isinstance(subject, Conversation):
        return "conversation"
    return "sub_agent" if subject.parent_turn else "turn"


def graded(subject: Subject) -> list[Message]:
    return subject.response if type(subject) is Turn else all_messages(subject)


def all_messages(subject: Subject) -> list[Message]:
    return subject.query + subject.response if isinstance(subject, Turn) else subject.messages


def at_level(subject: Subject, level: str | None) -> Subject:
    """Cut a conversation after the user's last message, or join a turn into a conversation."""
    if level is None or (level == "turn") == isinstance(subject, Turn):
        return subject
    shared = {name: getattr(subject, name) for name in Record.model_fields}
    if isinstance(subject, Turn):
        return Conversation(**shared, messages=all_messages(subject), turn_ids=[subject.id])
    messages = subject.messages
    cut = max((index + 1 for index, message in enumerate(messages) if message.role == "user"), default=0)
    if cut == len(messages) and subject.status == "completed":
        # The user spoke last, often to say goodbye. That is no empty answer.
        shared["missing"] = [*subject.missing, Missing.ANSWER]
    return Turn(**shared, query=messages[:cut], response=messages[cut:])


def parts_of(message: Message) -> list[Text | ToolCall | ToolResult]:
    content = message.content
    if not isinstance(content, str):
        return content
    return [ToolResult(tool_result=content) if message.role == "tool" else Text(text=content)]


class TurnCounter:
    """Numbers turns from 0. Several user messages in a row open one turn."""

    __slots__ = ("_open", "number")

    def __init__(self) -> None:
        self.number = -1
        self._open = False

    def opens_turn(self, role: str) -> bool:
        if role in ("assistant", "tool"):
            self._open = False
        elif role == "user" and not self._open:
            self._open = True
            self.number += 1
            return True
        return False


def steps_in(messages: list[Message]) -> list[Step]:
    """Pair calls with results in order, because models reuse call ids."""
    steps: list[Step] = []
    waiting: dict[str | None, deque[Step]] = {}
    turns = TurnCounter()
    for message in messages:
        role, content = message.role, message.content
        turns.opens_turn(role)
        if role != "tool" and type(content) is str:
            continue
        last = None
        for part in content if type(content) is list else parts_of(message):
            if type(part) is ToolCall:
                last = part.tool_call_id
                step = Step(part, max(turns.number, 0))
                steps.append(step)
                queue = waiting.get(last)
                if queue and queue[0].turn == step.turn:
                    queue.append(step)
                else:
                    waiting[last] = deque((step,))
            elif type(part) is ToolResult:
                call_id = message.tool_call_id or last or ""
                if queue := waiting.get(call_id):
                    queue.popleft().result = part
                else:
                    steps.append(Step(ToolCall(call_id, UNNAMED, None), max(turns.number, 0), part))
    return steps


def steps_of(subject: Subject) -> list[Step]:
    """The graded steps. A resumed run's first result may answer a call in its history."""
    steps = steps_in(graded(subject))
    if isinstance(subject, Turn) and (alone := [step for step in steps if step.call.name == UNNAMED]):
        earlier = {step.call.tool_call_id: step.call for step in steps_in(subject.query)}
        for step in alone:
            step.call = earlier.get(step.call.tool_call_id, step.call)
    return steps


def ending_of(messages: list[Message]) -> Ending:
    """What the agent did last. Text beside or after a provider's own tool is an answer."""
    for message in reversed(messages):
        if message.role == "tool":
            return "tool_result"
        if message.role == "assistant":
            content = message.content
            if not isinstance(content, str) and any(type(part) is ToolCall and not part.hosted for part in content):
                return "pending_call"
            if message.text.strip():
                return "answer"
    return "nothing"


def last_text(messages: list[Message], role: str) -> str:
    return next((text for message in reversed(messages) if message.role == role and (text := message.text.strip())), "")


def as_json(value: Any, option: int = 0) -> bytes:
    try:
        return orjson.dumps(value, default=str, option=option)
    except TypeError:  # an integer beyond 64 bits, half a surrogate pair, or a key that is no string
        return json.dumps(value, default=str, separators=(",", ":"), sort_keys=bool(option)).encode()
