"""Strands Agents: Bedrock's content blocks in span events, or the conventions' parts."""

from typing import Any

from converters.content import messages
from converters.content.items import UNKNOWN, Execution, Result, Said
from converters.content.parts import unblocked
from converters.dialects.genai import GenAI, Messages
from converters.spans import Kind, Span
from converters.values import decoded


class Strands(GenAI):
    markers = ("gen_ai.event.start_time",)
    remedy = "Remove gen_ai_unredacted_attributes from OTEL_SEMCONV_STABILITY_OPT_IN, or list the content attributes."

    def kind(self, span: Span) -> Kind | None:
        if span.attributes.get("gen_ai.operation.name") in ("invoke_swarm", "invoke_graph"):
            return Kind.WORKFLOW
        return super().kind(span) or Kind.STEP

    def outputs(self, span: Span) -> Messages:
        """An agent's output is the printed form of its result, which need not be an answer."""
        return super().outputs(span) if span.kind is Kind.MODEL else None

    def answer(self, span: Span) -> Any:
        said = [item.text for item in messages.read(super().outputs(span) or [], "assistant") if type(item) is Said]
        return said[-1].removesuffix("\n") if said and said[-1] and span.kind is Kind.AGENT else None

    def result(self, value: Any) -> Any:
        return unblocked(value, typed=False)

    def tools(self, span: Span) -> Any:
        return super().tools(span) or span.attributes.get("gen_ai.agent.tools")

    def execution(self, span: Span) -> Execution:
        run = super().execution(span)
        for name, values in span.events:
            if name == "gen_ai.tool.message" and type(given := decoded(values.get("content"))) is dict:
                run.arguments = given
            elif name == "gen_ai.choice" and type(blocks := decoded(values.get("message"))) is list:
                run.value = blocks
        if run.value is UNKNOWN:
            sent = messages.read(super().outputs(span) or [], "assistant")
            run.value = next((item.value for item in sent if type(item) is Result), UNKNOWN)
        run.value = self.result(run.value)
        if span.attributes.get("gen_ai.tool.status") == "error":
            run.ending = "failed"
        return run

    def usage(self, span: Span) -> tuple[Any, Any]:
        """An agent's counts are for its whole conversation so far."""
        return super().usage(span) if span.kind is Kind.MODEL else (None, None)
