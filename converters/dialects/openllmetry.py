"""OpenLLMetry: the conventions with envelopes around tools, and before that, indexed attributes."""

from typing import Any

from converters.content.items import GAP, Execution
from converters.dialects.genai import REQUEST_KEYS, RESPONSE_KEYS, Messages, payload, recorded, retrieval
from converters.dialects.langchain import ANSWER_KEYS, QUESTION_KEYS, LangChainAware, bare, inner, prefixed
from converters.spans import Kind, Span
from converters.values import decoded, last_words, mapping, unflattened

_INPUT, _OUTPUT = "traceloop.entity.input", "traceloop.entity.output"
_KINDS = {"workflow": Kind.WORKFLOW, "agent": Kind.AGENT, "tool": Kind.TOOL}


class OpenLLMetry(LangChainAware):
    markers = (
        "traceloop.span.kind",
        "traceloop.workflow.name",
        "llm.request.type",
        "gen_ai.workflow.nodes",
        "gen_ai.prompt.0.role",
        "gen_ai.completion.0.role",
    )
    remedy = "Set TRACELOOP_TRACE_CONTENT=true."

    def kind(self, span: Span) -> Kind | None:
        found, standard = span.attributes, super().kind(span)
        if found.get("gen_ai.operation.name") == "vector_db_retrieve":
            return Kind.RETRIEVAL
        if standard in (Kind.MODEL, Kind.TOOL, Kind.RETRIEVAL):
            return standard
        if "llm.request.type" in found:
            return Kind.MODEL if found["llm.request.type"] in ("chat", "completion", "response") else None
        if "gen_ai.prompt.0.role" in found or "gen_ai.completion.0.role" in found:
            return Kind.MODEL
        if "traceloop.span.kind" not in found:
            return standard
        named = _KINDS.get(str(found["traceloop.span.kind"]), Kind.STEP)
        return named if named is Kind.TOOL else self.chain_kind(span) or named

    def run_name(self, span: Span) -> Any:
        return span.attributes.get("traceloop.entity.name", span.name)

    def metadata(self, span: Span) -> dict[str, Any]:
        return prefixed(span, "traceloop.association.properties.")

    def inputs(self, span: Span) -> Messages:
        if found := super().inputs(span):
            return found
        indexed = unflattened(span.attributes, "gen_ai.prompt.")
        if not indexed:
            return payload(span, _INPUT, REQUEST_KEYS)
        found = list(map(_message, indexed.values()))
        if not span.dropped:
            return found
        # The prompt is written first. Older SDKs drop the oldest attributes, and newer ones the newest.
        if "gen_ai.request.model" not in span.attributes:
            return [GAP, *(found[1:] if "role" not in found[0] or 0 not in indexed else found)]
        return found if "gen_ai.response.model" in span.attributes else [*found, GAP]

    def outputs(self, span: Span) -> Messages:
        if found := super().outputs(span):
            return found
        indexed = unflattened(span.attributes, "gen_ai.completion.")
        if not indexed:
            return payload(span, _OUTPUT, RESPONSE_KEYS)
        found = [_message(flat) | {"role": "assistant"} for flat in indexed.values()]
        if span.dropped and "gen_ai.request.model" in span.attributes:
            return [*found, GAP]
        return found[:1] if all("finish_reason" in message for message in found) else found

    def question(self, span: Span) -> Any:
        return bare(inner(span.json(_INPUT), "inputs"), *QUESTION_KEYS)

    def answer(self, span: Span) -> Any:
        return bare(inner(span.json(_OUTPUT), "outputs"), *ANSWER_KEYS)

    def tools(self, span: Span) -> Any:
        if found := super().tools(span):
            return found
        functions: list[Any] = list(unflattened(span.attributes, "llm.request.functions.").values())
        return [*functions, GAP] if functions and span.dropped else functions or None

    def execution(self, span: Span) -> Execution:
        if _INPUT not in span.attributes and "gen_ai.operation.name" in span.attributes:
            return super().execution(span)
        given, returned = span.json(_INPUT), recorded(span, _OUTPUT)
        if span.kind is Kind.RETRIEVAL:
            return retrieval(given, span.json(_OUTPUT))
        envelope = mapping(given)
        if "input_str" in envelope:
            given, returned = envelope.get("inputs"), inner(returned, "output")
        return self.tool_run(span, span.attributes.get("gen_ai.tool.name") or self.run_name(span), given, returned)

    def finish_reason(self, span: Span) -> Any:
        return super().finish_reason(span) or span.attributes.get("gen_ai.completion.0.finish_reason")


def _message(flat: dict[str, Any]) -> dict[str, Any]:
    message = {key: value for key, value in flat.items() if "." not in key}
    if calls := unflattened(flat, "tool_calls."):
        message["tool_calls"] = list(map(last_words, calls.values()))
    content = message.get("content")
    if type(content) is str and content.startswith('[{"type":') and message.get("role") != "tool":
        message["content"] = decoded(content)
    elif content == "null" and calls:
        del message["content"]
    return message
