"""The Vercel AI SDK up to version 6. Version 7 follows the conventions."""

from typing import Any

from converters.content.items import GAP, Execution
from converters.dialects.genai import GenAI, Messages, arguments, listed, recorded
from converters.spans import Kind, Span
from converters.values import label, mapping, sequence

_RUNS = ("ai.generateText", "ai.streamText", "ai.generateObject", "ai.streamObject")


class Vercel(GenAI):
    markers = ("ai.operationId",)
    remedy = "Leave recordInputs and recordOutputs on in experimental_telemetry."

    def kind(self, span: Span) -> Kind | None:
        operation = str(span.attributes["ai.operationId"])
        if operation.endswith((".doGenerate", ".doStream")):
            return Kind.MODEL
        return Kind.TOOL if operation == "ai.toolCall" else Kind.AGENT if operation in _RUNS else super().kind(span)

    def inputs(self, span: Span) -> Messages:
        if "ai.prompt.messages" in span.attributes:
            return listed(span, "ai.prompt.messages")
        prompt = mapping(span.json("ai.prompt"))
        sent = prompt.get("messages") or prompt.get("prompt")
        if not sent:
            return super().inputs(span)
        system = [{"role": "system", "content": prompt["system"]}] if prompt.get("system") else []
        return [*system, *(sent if type(sent) is list else [sent])]

    def outputs(self, span: Span) -> Messages:
        text = span.first("ai.response.text", "ai.response.object")
        if "ai.response.toolCalls" not in span.attributes or span.kind is not Kind.MODEL:
            return super().outputs(span) if text is None else [{"role": "assistant", "content": text}]
        calls = span.json("ai.response.toolCalls")
        if calls is None:
            return [{"role": "assistant", "content": text}, GAP]
        if text and self.finish_reason(span) == "stop":  # the provider ran these before it answered
            hosted = [call | {"providerExecuted": True} for call in sequence(calls)]
            return [{"role": "assistant", "tool_calls": hosted}, {"role": "assistant", "content": text}]
        return [{"role": "assistant", "content": text, "tool_calls": calls}]

    def tools(self, span: Span) -> Any:
        return span.attributes.get("ai.prompt.tools") or super().tools(span)

    def execution(self, span: Span) -> Execution:
        if "ai.toolCall.name" not in span.attributes:
            return super().execution(span)
        return Execution(
            label(span.attributes.get("ai.toolCall.id")),
            label(span.attributes["ai.toolCall.name"]) or "tool",
            arguments(span, "ai.toolCall.args"),
            recorded(span, "ai.toolCall.result"),
        )

    def usage(self, span: Span) -> tuple[Any, Any]:
        return (
            span.first("gen_ai.usage.input_tokens", "ai.usage.inputTokens", "ai.usage.promptTokens"),
            span.first("gen_ai.usage.output_tokens", "ai.usage.outputTokens", "ai.usage.completionTokens"),
        )

    def model(self, span: Span) -> Any:
        return super().model(span) or span.first("ai.response.model", "ai.model.id")

    def finish_reason(self, span: Span) -> Any:
        return span.attributes.get("ai.response.finishReason") or super().finish_reason(span)

    def agent_name(self, span: Span) -> Any:
        return span.attributes.get("ai.telemetry.functionId") or super().agent_name(span)
