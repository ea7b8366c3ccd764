"""The Langfuse SDK's observations."""

from typing import Any

from converters.content.items import Execution
from converters.dialects.genai import REQUEST_KEYS, RESPONSE_KEYS, Messages, payload, recorded, retrieval
from converters.dialects.langchain import ANSWER_KEYS, QUESTION_KEYS, LangChainAware, bare, prefixed
from converters.spans import Kind, Span, set_ending
from converters.values import decoded, mapping

_INPUT, _OUTPUT = "langfuse.observation.input", "langfuse.observation.output"
_KINDS = {
    "generation": Kind.MODEL,
    "tool": Kind.TOOL,
    "retriever": Kind.RETRIEVAL,
    "guardrail": Kind.ASIDE,
    "evaluator": Kind.ASIDE,
    "embedding": None,
    "event": None,
}


class Langfuse(LangChainAware):
    markers = ("langfuse.observation.type",)
    remedy = "Remove the Langfuse client's mask, and leave capture_input and capture_output on."

    def kind(self, span: Span) -> Kind | None:
        found = span.attributes
        if found.get("langfuse.observation.level") == "ERROR" and span.ending is None:
            set_ending(span, True, None, found.get("langfuse.observation.status_message"))
        named = str(found["langfuse.observation.type"]).lower()
        if named in _KINDS:
            return _KINDS[named]
        # The SDK does not export the spans of other libraries, so its own root is the only top there will be.
        is_root = found.get("langfuse.observation.metadata.is_langchain_root") in (True, "true")
        other = Kind.AGENT if named == "agent" else Kind.WORKFLOW if is_root else Kind.STEP
        return self.chain_kind(span) or super().kind(span) or other

    def metadata(self, span: Span) -> dict[str, Any]:
        return {key: decoded(value) for key, value in prefixed(span, "langfuse.observation.metadata.").items()}

    def inputs(self, span: Span) -> Messages:
        found = super().inputs(span) or payload(span, _INPUT, REQUEST_KEYS)
        return found and [message for message in found if not _is_definition(message)]

    def outputs(self, span: Span) -> Messages:
        return super().outputs(span) or payload(span, _OUTPUT, RESPONSE_KEYS)

    def question(self, span: Span) -> Any:
        return bare(span.value(_INPUT), *QUESTION_KEYS)

    def answer(self, span: Span) -> Any:
        return bare(span.value(_OUTPUT), *ANSWER_KEYS)

    def tools(self, span: Span) -> Any:
        if span.kind is not Kind.MODEL:
            return None
        sent = span.json(_INPUT)
        if type(sent) is list:
            return [message["content"] for message in sent if _is_definition(message)] or None
        return mapping(sent).get("tools") or super().tools(span)

    def execution(self, span: Span) -> Execution:
        if span.kind is Kind.RETRIEVAL:
            return retrieval(span.attributes.get(_INPUT), span.json(_OUTPUT))
        if "gen_ai.tool.name" in span.attributes:
            return super().execution(span)
        return self.tool_run(span, span.name, span.json(_INPUT), recorded(span, _OUTPUT))

    def usage(self, span: Span) -> tuple[Any, Any]:
        details = mapping(span.attributes.get("langfuse.observation.usage_details"))
        if not details:
            return super().usage(span)
        return _total(details, "input", "prompt_tokens"), _total(details, "output", "completion_tokens")

    def model(self, span: Span) -> Any:
        return span.attributes.get("langfuse.observation.model.name") or super().model(span)


def _total(details: dict[str, Any], side: str, providers_name: str) -> Any:
    """Langfuse takes cached and reasoning tokens out of `input` and `output`, and lists them beside."""
    if side not in details:
        return details.get(f"{side}_tokens", details.get(providers_name))
    return sum(value for key, value in details.items() if key.startswith(side) and type(value) is int)


def _is_definition(message: Any) -> bool:
    """The LangChain handler appends the tools on offer to the prompt, as messages."""
    if type(message) is not dict or message.get("role") != "tool" or "tool_call_id" in message:
        return False
    return type(message.get("content")) is dict
