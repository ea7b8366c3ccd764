"""Pydantic AI: the conventions, with the run's messages and result in attributes of its own."""

from typing import Any

from converters.content.items import UNKNOWN, Execution
from converters.dialects.genai import GenAI, Messages, arguments, recorded
from converters.spans import Kind, Span
from converters.values import sequence


class PydanticAI(GenAI):
    markers = ("pydantic_ai.all_messages", "model_request_parameters", "logfire.json_schema")
    remedy = "Pass InstrumentationSettings(include_content=True) to Agent.instrument_all()."

    def kind(self, span: Span) -> Kind | None:
        # Logfire announces each span with a copy that has no outcome.
        if span.attributes.get("logfire.span_type") == "pending_span":
            return None
        return Kind.AGENT if "pydantic_ai.all_messages" in span.attributes else super().kind(span)

    def outputs(self, span: Span) -> Messages:
        if "pydantic_ai.all_messages" not in span.attributes:
            return super().outputs(span)
        return sequence(span.json("pydantic_ai.all_messages")) or None

    def answer(self, span: Span) -> Any:
        return span.attributes.get("final_result")

    def denials(self, span: Span) -> list[Any]:
        decisions = (values for name, values in span.events if name == "pydantic_ai.approval.decision")
        return [d.get("gen_ai.tool.call.id") for d in decisions if d.get("pydantic_ai.approval.approved") is False]

    def execution(self, span: Span) -> Execution:
        run = super().execution(span)
        if run.arguments is UNKNOWN and run.value is UNKNOWN:  # the names before version 3 of its instrumentation
            run.arguments, run.value = arguments(span, "tool_arguments"), recorded(span, "tool_response")
        return run

    def agent_name(self, span: Span) -> Any:
        return super().agent_name(span) or span.attributes.get("agent_name")
