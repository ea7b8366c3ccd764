"""Google's Agent Development Kit: the conventions, or in its first schema Gemini's requests and responses."""

from typing import Any

from converters.content.items import GAP, UNKNOWN, Execution
from converters.dialects.genai import GenAI, Messages, arguments, recorded
from converters.spans import Kind, Span
from converters.values import mapping, sequence

_REQUEST, _RESPONSE = "gcp.vertex.agent.llm_request", "gcp.vertex.agent.llm_response"
_ARGUMENTS, _RESULT = "gcp.vertex.agent.tool_call_args", "gcp.vertex.agent.tool_response"


class Adk(GenAI):
    markers = ("gcp.vertex.agent.event_id", "gcp.vertex.agent.invocation_id", _REQUEST)
    wraps_agents = True
    remedy = (
        "Set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY, "
        "and leave ADK_CAPTURE_MESSAGE_CONTENT_IN_SPANS on."
    )

    def kind(self, span: Span) -> Kind | None:
        if span.attributes.get("gen_ai.tool.name") == "(merged tools)":
            return None
        return super().kind(span) or (Kind.MODEL if span.name == "call_llm" else None)

    def system(self, span: Span) -> Messages:
        instruction = _config(span).get("system_instruction")
        if not instruction:
            return super().system(span)
        return [{"role": "system", "content": mapping(instruction).get("parts") or instruction}]

    def inputs(self, span: Span) -> Messages:
        found = super().inputs(span) or sequence(_request(span).get("contents"))
        return [_as_spoken(message) for message in found] or ([GAP] if span.cut_at else None)

    def outputs(self, span: Span) -> Messages:
        response = mapping(span.json(_RESPONSE))
        return [response] if response.get("content") else super().outputs(span)

    def tools(self, span: Span) -> Any:
        return super().tools(span) or _config(span).get("tools")

    def execution(self, span: Span) -> Execution:
        run = super().execution(span)
        # With content off, both are "{}".
        hidden = span.attributes.get(_RESULT, "{}") == span.attributes.get(_ARGUMENTS) == "{}"
        if run.value is UNKNOWN and not hidden:
            run.arguments = arguments(span, _ARGUMENTS) if run.arguments is UNKNOWN else run.arguments
            run.value = recorded(span, _RESULT)
        if run.value == {"result": "<not specified>"}:
            run.value = UNKNOWN
        if type(run.value) is dict and str(run.value.get("error")).startswith("This tool call requires confirmation"):
            run.value, run.ending = UNKNOWN, "paused"
        return run


def _request(span: Span) -> dict[str, Any]:
    if type(span.attributes.get(_REQUEST)) is str:
        span.attributes[_REQUEST] = span.json(_REQUEST)
    return mapping(span.attributes.get(_REQUEST))


def _config(span: Span) -> dict[str, Any]:
    return mapping(_request(span).get("config"))


def _as_spoken(message: Any) -> Any:
    """What another agent said or did is retold in the user's role. It is context, and no message from the user."""
    content = mapping(message).get("content")
    parts = sequence((content if type(content) is dict else mapping(message)).get("parts"))
    texts = [str(part.get("text") or part.get("content") or "") for part in map(mapping, parts)]
    is_retold = texts and texts[0].startswith("For context:")
    return {"role": "assistant", "content": "\n".join(texts)} if is_retold else message
