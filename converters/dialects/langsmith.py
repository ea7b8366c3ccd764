"""LangSmith's OpenTelemetry export: whole LangChain objects in `gen_ai.prompt` and `gen_ai.completion`."""

from typing import Any

from converters.content.items import UNKNOWN, Execution
from converters.dialects.genai import recorded, retrieval
from converters.dialects.langchain import ANSWER_KEYS, QUESTION_KEYS, LangChainAware, bare, inner, prefixed
from converters.spans import Kind, Span, set_ending
from converters.values import mapping

_KINDS = {"llm": Kind.MODEL, "tool": Kind.TOOL, "retriever": Kind.RETRIEVAL, "embedding": None}


class LangSmith(LangChainAware):
    markers = ("langsmith.span.kind",)
    remedy = "Unset LANGSMITH_HIDE_INPUTS and LANGSMITH_HIDE_OUTPUTS."

    def kind(self, span: Span) -> Kind | None:
        # Its exporter can overwrite an error status, and records only exceptions that ended the run.
        if span.ending is None and (raised := next((v for name, v in span.events if name == "exception"), None)):
            set_ending(span, True, None, raised.get("exception.message"))
        named = str(span.attributes["langsmith.span.kind"]).lower()
        return _KINDS[named] if named in _KINDS else self.chain_kind(span) or Kind.STEP

    def metadata(self, span: Span) -> dict[str, Any]:
        return prefixed(span, "langsmith.metadata.")

    def question(self, span: Span) -> Any:
        return bare(span.value("gen_ai.prompt"), *QUESTION_KEYS)

    def answer(self, span: Span) -> Any:
        return bare(span.value("gen_ai.completion"), *ANSWER_KEYS)

    def execution(self, span: Span) -> Execution:
        given = span.json("gen_ai.prompt")
        if span.kind is Kind.RETRIEVAL:
            return retrieval(given, span.json("gen_ai.completion"))
        name = span.attributes.get("gen_ai.tool.name", span.name)
        returned = recorded(span, "gen_ai.completion")
        return self.tool_run(span, name, given, UNKNOWN if returned == {} else inner(returned, "output"))

    def response_id(self, span: Span) -> Any:
        return super().response_id(span) or mapping(mapping(span.json("gen_ai.completion")).get("llm_output")).get("id")
