"""The OpenTelemetry GenAI conventions. Every other dialect overrides only where it differs from them."""

from typing import Any

from pydantic_core import from_json

from converters.content import messages
from converters.content.items import GAP, UNKNOWN, Execution
from converters.content.parts import HIDDEN, unblocked
from converters.spans import Kind, Span
from converters.values import count, decoded, label, mapping, sequence

Messages = list[Any] | None

_KINDS = {
    **dict.fromkeys(("chat", "generate_content", "text_completion"), Kind.MODEL),
    "invoke_agent": Kind.AGENT,
    "invoke_workflow": Kind.WORKFLOW,
    "execute_tool": Kind.TOOL,
    "retrieval": Kind.RETRIEVAL,
    **dict.fromkeys(("embeddings", "create_agent"), None),
}
_MESSAGE_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "developer", "user", "assistant", "tool")}
# What frameworks call an agent that was given no name. The service's name says more.
DEFAULT_NAMES = ("LangGraph", "RunnableSequence", "AgentExecutor", "Agent workflow")
REQUEST_KEYS = ("messages", "input", "contents", "inputs", "prompt")
RESPONSE_KEYS = ("choices", "output", "generations", "candidates", "messages", "outputs")


class GenAI:
    """Says what one span is and holds. Messages are returned in whatever shape they have; None is "not recorded"."""

    # Attributes that identify the dialect.
    markers: tuple[str, ...] = ()
    # Whether its spans are made outside the active context, so that a second instrumentation starts traces of its own.
    detached = False
    # Whether every run has a span above its agents, which may go on to run more of them.
    wraps_agents = False
    remedy = (
        "Turn on content capture: OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY, "
        "with OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental."
    )

    def kind(self, span: Span) -> Kind | None:
        found = span.attributes
        operation = found.get("gen_ai.operation.name")
        if type(operation) is str and operation in _KINDS:
            return _KINDS[operation]
        if found.get("mcp.method.name") == "tools/call" or (operation is None and "gen_ai.tool.name" in found):
            return Kind.TOOL
        # Early instrumentations name no operation, or one of their own.
        if "gen_ai.request.model" in found and "embed" not in f"{operation} {span.name}".lower():
            if not found.keys().isdisjoint(("gen_ai.input.messages", "gen_ai.prompt", "gen_ai.usage.output_tokens")):
                return Kind.MODEL
            if any(name in _MESSAGE_EVENTS for name, _ in span.events):
                return Kind.MODEL
        return Kind.STEP if operation else None

    def is_enclosed(self, span: Span) -> bool:
        """Whether the span is known to run inside a larger workflow."""
        return False

    def system(self, span: Span) -> Messages:
        instructions = span.attributes.get("gen_ai.system_instructions")
        if instructions is None:
            return None
        if type(instructions) is str and instructions.startswith("[{"):
            instructions = span.json("gen_ai.system_instructions")
        elif type(instructions) is str and instructions.startswith("["):
            instructions = sequence(instructions) or (instructions if instructions != "[]" else "")
        if type(instructions) is list:
            return [{"role": "system", "parts": instructions}]
        return [GAP] if instructions is None else [{"role": "system", "content": instructions}]

    def inputs(self, span: Span) -> Messages:
        if "gen_ai.input.messages" in span.attributes:
            return listed(span, "gen_ai.input.messages")
        sent = [_event_message(name, values) for name, values in span.events if name in _MESSAGE_EVENTS]
        if sent:
            # An SDK that has too many events drops the oldest.
            return [GAP, *sent] if span.dropped else sent
        return payload(span, "gen_ai.prompt", REQUEST_KEYS)

    def last_inputs(self, span: Span) -> Messages:
        """The end of `inputs`, from the assistant's last message on, where the history before it need not be parsed."""
        text = span.attributes.get("gen_ai.input.messages")
        return messages.from_last_reply(text) if type(text) is str and type(self).inputs is GenAI.inputs else None

    def outputs(self, span: Span) -> Messages:
        if "gen_ai.output.messages" in span.attributes:
            found = listed(span, "gen_ai.output.messages")
            return found[:1] if len(found) > 1 and self._has_choices(span) else found
        for name, values in span.events:
            if name == "gen_ai.choice":
                return [_event_message("gen_ai.assistant.message", values)]
        return payload(span, "gen_ai.completion", RESPONSE_KEYS)

    def _has_choices(self, span: Span) -> bool:
        return span.kind is Kind.MODEL and (count(span.attributes.get("gen_ai.request.choice.count")) or 1) > 1

    def question(self, span: Span) -> Any:
        """What an agent was given, where that is a bare value and not messages. Used only for want of better."""
        return None

    def answer(self, span: Span) -> Any:
        """What an agent returned, likewise."""
        return None

    def result(self, value: Any) -> Any:
        """A tool's result in a prompt, without the framework's wrapper."""
        return value

    def denials(self, span: Span) -> list[Any]:
        """The ids of the calls that a person refused before this run."""
        return []

    def tools(self, span: Span) -> Any:
        return span.attributes.get("gen_ai.tool.definitions")

    def definition(self, span: Span) -> dict[str, Any]:
        """What a tool's span says about the tool."""
        return {
            "description": span.attributes.get("gen_ai.tool.description"),
            "parameters": span.attributes.get("gen_ai.tool.json_schema"),
        }

    def execution(self, span: Span) -> Execution:
        found = span.attributes
        if span.kind is Kind.RETRIEVAL:
            return retrieval(found.get("gen_ai.retrieval.query.text"), span.json("gen_ai.retrieval.documents"))
        return Execution(
            label(found.get("gen_ai.tool.call.id")),
            label(found.get("gen_ai.tool.name")) or label(span.name.rpartition(" ")[2]) or "tool",
            arguments(span, "gen_ai.tool.call.arguments"),
            recorded(span, "gen_ai.tool.call.result"),
            hosted=found.get("gen_ai.tool.type") in ("extension", "datastore"),
        )

    def usage(self, span: Span) -> tuple[Any, Any]:
        found = span.attributes
        return (
            found.get("gen_ai.usage.input_tokens", found.get("gen_ai.usage.prompt_tokens")),
            found.get("gen_ai.usage.output_tokens", found.get("gen_ai.usage.completion_tokens")),
        )

    def model(self, span: Span) -> Any:
        return span.first("gen_ai.response.model", "gen_ai.request.model")

    def response_id(self, span: Span) -> Any:
        return span.attributes.get("gen_ai.response.id")

    def finish_reason(self, span: Span) -> Any:
        return span.attributes.get("gen_ai.response.finish_reasons")

    def continues_response(self, span: Span) -> bool:
        """Whether the request names an earlier response, whose history the provider adds."""
        return bool(span.first("gen_ai.request.previous_response.id", "gen_ai.request.previous_response_id"))

    def keeps_history(self, span: Span) -> bool:
        """Whether the provider would add any earlier turns of this conversation."""
        if span.kind is not Kind.MODEL or (conversation := span.attributes.get("gen_ai.conversation.id")) is None:
            return False
        # A stored response, or a thread of the Assistants API.
        return str(self.response_id(span)).startswith("resp_") or str(conversation).startswith("thread_")

    def agent_name(self, span: Span) -> Any:
        if name := span.attributes.get("gen_ai.agent.name"):
            return name
        if span.kind is Kind.AGENT:
            name = span.name.partition("invoke_agent ")[2]
            return None if name == span.attributes.get("gen_ai.request.model") else name
        name = span.attributes.get("gen_ai.workflow.name")
        return name if span.kind is Kind.WORKFLOW and name not in DEFAULT_NAMES else None

    def metadata(self, span: Span) -> dict[str, Any]:
        """The application's own keys, where the dialect has a place for them."""
        return {}


def listed(span: Span, key: str) -> list[Any]:
    """A list of messages. If it was cut, the whole messages before the cut and then a gap."""
    value = span.json(key)
    if type(value) is list:
        return value
    if value is not None:
        return [value]
    text = span.attributes[key]
    if type(text) is str and not text.startswith(("[", "{")):
        return [text]
    try:
        return [*sequence(from_json(text, allow_partial=True))[:-1], GAP]
    except (TypeError, ValueError):
        return [GAP]


def payload(span: Span, key: str, keys: tuple[str, ...]) -> Messages:
    """The messages in a raw request, response or state. A model's bare text is a message too."""
    raw = span.attributes.get(key)
    if raw is None:
        return None
    value = span.json(key)
    found = messages.find(value, *keys)
    if found is not None:
        if type(value) is dict:
            instructions = value.get("system") or ("input" in value and value.get("instructions"))
            if instructions and keys is REQUEST_KEYS:
                return [{"role": "system", "content": instructions}, *found]
            if "choices" in value or "candidates" in value:
                return found[:1]
        return found
    if span.kind is not Kind.MODEL:
        return None
    if type(value) is dict and type(text := value.get("input", value.get("prompt"))) is str:
        return [text]
    return [GAP] if type(raw) is not str or raw.startswith(("[", "{")) else [raw]


def recorded(span: Span, key: str) -> Any:
    value = span.attributes.get(key)
    if value is None or value in HIDDEN:
        return UNKNOWN
    if type(value) is str and value.startswith(("[", "{", '"')):
        parsed = span.json(key)
        if parsed is None:
            return UNKNOWN if span.cut_at == len(value) else value
        value = parsed
    return unblocked(value)


def arguments(span: Span, key: str) -> Any:
    """A tool that ran had valid arguments, so anything but an object was cut or is some other rendering."""
    value = span.json(key)
    return value if type(value) is dict else UNKNOWN


def retrieval(query: Any, documents: Any) -> Execution:
    if type(documents) is dict:
        documents = documents.get("documents", documents)
    query = mapping(query).get("query", query)
    asked = {} if query is None or query in HIDDEN else {"query": query}
    return Execution(None, "retrieval", asked, UNKNOWN if documents is None else documents, hosted=True)


def _event_message(name: str, values: dict[str, Any]) -> Any:
    if "gen_ai.event.content" in values:
        values = mapping(values["gen_ai.event.content"])
        if not values:
            return {"role": _MESSAGE_EVENTS[name]}
    message = values.get("message")
    if type(message) is str and (blocks := _blocks(message)) is not message:
        message = blocks
    if type(message) is dict:
        values = message
    elif message is not None:
        values = {"content": message}
    message = {**values, "role": _MESSAGE_EVENTS[name]}
    if type(content := message.get("content")) is str:
        message["content"] = _blocks(content)
    return GAP if message.get("content") is GAP else message


def _blocks(text: str) -> Any:
    """A span event cannot hold a structure, so content blocks come as JSON text. A user's own JSON stays text."""
    if not text.startswith(_BLOCK_STARTS):
        return text
    value = decoded(text)
    return GAP if value is text else value


_BLOCK_STARTS = (
    *(f'[{{"{key}":' for key in ("text", "toolUse", "toolResult", "reasoningContent", "image", "document", "video")),
    '[{"type": "text"',
    '[{"type":"text"',
    '{"role":',
)
