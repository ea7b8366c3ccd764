"""The canonical messages, turns and conversations that every evaluator reads."""

from enum import StrEnum
from typing import Annotated, Any, Literal

from msgspec import Struct, convert, to_builtins
from pydantic import BaseModel, Field, PlainSerializer, PlainValidator


class Missing(StrEnum):
    """What the telemetry lacked or cut. Whatever depends on it is not applicable, never a failure."""

    SYSTEM_PROMPT = "system_prompt"
    HISTORY = "history"
    USER_MESSAGE = "user_message"
    ANSWER = "answer"
    TOOL_CALLS = "tool_calls"
    TOOL_ARGUMENTS = "tool_arguments"
    TOOL_RESULTS = "tool_results"
    TOOL_STATUS = "tool_status"
    TOOL_DEFINITIONS = "tool_definitions"


class _Part(Struct, omit_defaults=True):
    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)


class Text(_Part, tag="text"):
    text: str


class ToolCall(_Part, tag="tool_call"):
    tool_call_id: str
    name: str
    # An object; the raw text where the model wrote invalid JSON; null where it was not recorded.
    arguments: Any
    # Run by the provider or the framework (web search, retrieval, a hand-off), so no definition is expected.
    hosted: bool = False


class ToolResult(_Part, tag="tool_result"):
    tool_result: Any
    status: Literal["failed", "denied"] | None = None


Part = Text | ToolCall | ToolResult


class Message(Struct, kw_only=True, omit_defaults=True):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    tool_call_id: str | None = None
    content: str | list[Part]

    @property
    def text(self) -> str:
        if isinstance(self.content, str):
            return self.content
        return "\n".join(part.text for part in self.content if type(part) is Text)


def _as_messages(value: object) -> list[Message]:
    if type(value) is list and {Message}.issuperset(map(type, value)):
        return value.copy()
    return convert(value, list[Message])


# Messages are structs because a turn has many, and a pydantic model takes several times as long to make.
Messages = Annotated[list[Message], PlainValidator(_as_messages), PlainSerializer(lambda value: to_builtins(value))]


class ToolDefinition(BaseModel):
    name: str
    description: str | None = None
    parameters: dict[str, Any] | None = None


class Usage(BaseModel):
    input_tokens: int | None = None
    output_tokens: int | None = None


class Record(BaseModel):
    """What a turn and a conversation share."""

    id: str
    trace_id: str | None = None
    span_id: str | None = None
    conversation_id: str | None = None
    agent_name: str | None = None
    agent_version: str | None = None
    service: str | None = None
    environment: str | None = None
    model: str | None = None
    start_time_unix_nano: int | None = None
    end_time_unix_nano: int | None = None
    usage: Usage = Field(default_factory=Usage)
    # How the (last) run ended. A paused run waits for a person's approval.
    status: Literal["completed", "failed", "cancelled", "paused"] = "completed"
    error: str | None = None
    missing: list[Missing] = Field(default_factory=list)
    # Which switch to set so that nothing is missing.
    remedy: str | None = None
    tool_definitions: list[ToolDefinition] = Field(default_factory=list)
    # True only if a tool outside `tool_definitions` cannot have been on offer.
    tool_definitions_complete: bool = False
    # The span and resource attributes that were asked for by name, and `spanjudge.*`.
    attributes: dict[str, Any] = Field(default_factory=dict)


class Turn(Record):
    """One run of an agent. `query` is the history through the user's last message."""

    parent_turn: str | None = None
    response_id: str | None = None
    # The provider keeps the earlier turns, so the telemetry does not repeat them.
    history_on_server: bool = Field(default=False, exclude_if=lambda on_server: not on_server)
    query: Messages
    response: Messages


class Conversation(Record):
    """The top-level turns that share a service, environment and conversation id. Trace and span are the last's."""

    turn_ids: list[str] = Field(default_factory=list)
    messages: Messages
