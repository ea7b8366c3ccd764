"""Small OTLP requests in the GenAI conventions."""

import base64
import json
import secrets
import time

from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

TOOLS = [
    {
        "type": "function",
        "name": "get_weather",
        "description": "The weather in a city.",
        "parameters": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
    }
]


def set_attributes(target, values):
    for key, value in values.items():
        if value is not None:
            target.attributes.add(key=key).value.string_value = value if isinstance(value, str) else json.dumps(value)


def span(trace_id, name, attributes, *, parent=b"", start=None, failed=False):
    start = start or time.time_ns()
    made = Span(trace_id=trace_id, span_id=secrets.token_bytes(8), parent_span_id=parent, name=name)
    made.start_time_unix_nano, made.end_time_unix_nano = start, start + 1
    set_attributes(made, attributes)
    if failed:
        made.status.code, made.status.message = Status.STATUS_CODE_ERROR, "timed out"
    return made


def message(role, **part):
    return {"role": role, "parts": [part]}


def turn(
    *,
    trace_id=None,
    agent="travel",
    conversation=None,
    question="What is the weather in Oslo?",
    answer="It is snowing.",
    tool_fails=False,
    parent=b"",
    attributes=None,
):
    """The four spans of a turn with one tool call, in the order in which they end: the agent's span is last."""
    trace_id, start, call_id = trace_id or secrets.token_bytes(16), time.time_ns(), secrets.token_hex(4)
    identity = {"gen_ai.agent.name": agent, "gen_ai.conversation.id": conversation, **(attributes or {})}
    top = span(
        trace_id, "invoke_agent", {"gen_ai.operation.name": "invoke_agent", **identity}, parent=parent, start=start
    )
    top.end_time_unix_nano = start + 10
    arguments, result = {"city": "Oslo"}, "timed out" if tool_fails else "snow"
    asked = message("user", type="text", content=question)
    call = message("assistant", type="tool_call", id=call_id, name="get_weather", arguments=arguments)
    returned = message("tool", type="tool_call_response", id=call_id, response=result)

    def chat(offset, history, reply):
        values = {
            "gen_ai.operation.name": "chat",
            "gen_ai.request.model": "scripted",
            "gen_ai.system_instructions": [{"type": "text", "content": "You report the weather."}],
            "gen_ai.tool.definitions": TOOLS,
            "gen_ai.input.messages": history,
            "gen_ai.output.messages": [reply],
        }
        return span(trace_id, "chat", values, parent=top.span_id, start=start + offset)

    tool = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "get_weather",
        "gen_ai.tool.call.id": call_id,
        "gen_ai.tool.call.arguments": arguments,
        "gen_ai.tool.call.result": result,
    }
    return [
        chat(1, [asked], call),
        span(trace_id, "execute_tool", tool, parent=top.span_id, start=start + 3, failed=tool_fails),
        chat(5, [asked, call, returned], message("assistant", type="text", content=answer)),
        top,
    ]


def request(*groups, service="trips"):
    """One serialised request that holds these lists of spans."""
    made = ExportTraceServiceRequest()
    resource_spans = made.resource_spans.add()
    set_attributes(resource_spans.resource, {"service.name": service, "deployment.environment.name": "test"})
    resource_spans.scope_spans.add().spans.extend(one for group in groups for one in group)
    return made.SerializeToString()


def as_json(body):
    document = MessageToDict(ExportTraceServiceRequest.FromString(body), use_integers_for_enums=True)
    for one in document["resourceSpans"][0]["scopeSpans"][0]["spans"]:
        for key in {"traceId", "spanId", "parentSpanId"} & one.keys():
            one[key] = base64.b64decode(one[key]).hex()
    return json.dumps(document, separators=(",", ":")).encode()


def trace_of(spans):
    return spans[0].trace_id.hex()
