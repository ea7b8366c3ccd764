"""Builds small traces in the GenAI conventions, and tells turns back in one line each."""

import itertools
import json

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from converters.assembly import Options, assemble
from converters.files import turns_of
from converters.otlp import split_request

_ids = itertools.count(1)
WEATHER = {"name": "weather", "parameters": {"type": "object", "properties": {"city": {"type": "string"}}}}
ABSENT = b"absent!!"


def user(text):
    return {"role": "user", "parts": [{"type": "text", "content": text}]}


def says(text):
    return {"role": "assistant", "parts": [{"type": "text", "content": text}]}


def asks(*call_ids, name="weather", **arguments):
    parts = [{"type": "tool_call", "id": id_, "name": name, "arguments": arguments} for id_ in call_ids]
    return {"role": "assistant", "parts": parts}


def returns(call_id, value):
    return {"role": "tool", "parts": [{"type": "tool_call_response", "id": call_id, "response": value}]}


class Trace:
    """Each span begins after the one made before it. A parent lasts as long as its children."""

    def __init__(self, service="trips", library="tests"):
        self.id, self.service, self.library = next(_ids).to_bytes(16), service, library
        self.spans, self._by_id = [], {}

    def span(self, parent=None, attributes=None, *, name="span", error=None, beside=None):
        number = next(_ids)
        span = Span(trace_id=self.id, span_id=number.to_bytes(8), name=name)
        span.parent_span_id = parent if isinstance(parent, bytes) else parent.span_id if parent else b""
        span.start_time_unix_nano = beside.start_time_unix_nano + 1 if beside else number * 10**8
        span.end_time_unix_nano = span.start_time_unix_nano + 10**7
        for key, value in (attributes or {}).items():
            if isinstance(value, int):
                span.attributes.add(key=key).value.int_value = value
            elif value is not None:
                span.attributes.add(key=key).value.string_value = value if isinstance(value, str) else json.dumps(value)
        if error:
            span.status.code, span.status.message = Status.STATUS_CODE_ERROR, error
        self.spans.append(span)
        self._by_id[span.span_id] = span
        return span

    def agent(self, parent=None, name="travel", attributes=None, **options):
        own = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}
        return self.span(parent, own | (attributes or {}), **options)

    def chat(self, parent, prompt, reply, attributes=None, **options):
        own = {
            "gen_ai.operation.name": "chat",
            "gen_ai.input.messages": prompt,
            "gen_ai.output.messages": [reply] if isinstance(reply, dict) else reply,
            "gen_ai.tool.definitions": [WEATHER],
            "gen_ai.usage.input_tokens": 10,
            "gen_ai.usage.output_tokens": 1,
        }
        return self.span(parent, own | (attributes or {}), **options)

    def tool(self, parent, call_id, result, name="weather", arguments=None, **options):
        own = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": name,
            "gen_ai.tool.call.id": call_id,
            "gen_ai.tool.call.arguments": arguments,
            "gen_ai.tool.call.result": result,
        }
        return self.span(parent, own, **options)

    def loop(self, parent, question="Weather?", answer="Cold.", call_id="c1", tool=True):
        """A question, one tool call and an answer."""
        first = self.chat(parent, [user(question)], asks(call_id))
        ran = [self.tool(parent, call_id, "snow")] if tool else []
        return [first, *ran, self.chat(parent, [user(question), asks(call_id), returns(call_id, "snow")], says(answer))]

    def request(self, spans=None):
        for span in reversed(self.spans):
            if (parent := self._by_id.get(span.parent_span_id)) is not None:
                parent.end_time_unix_nano = max(parent.end_time_unix_nano, span.end_time_unix_nano + 1)
        request = ExportTraceServiceRequest()
        group = request.resource_spans.add()
        group.resource.attributes.add(key="service.name").value.string_value = self.service
        scope = group.scope_spans.add()
        scope.scope.name = self.library
        scope.spans.extend(self.spans if spans is None else spans)
        return request

    def pieces(self, spans=None):
        return [(False, piece.data) for piece in split_request(self.request(spans).SerializeToString()).pieces]

    def assemble(self, spans=None, finished=(), **options):
        return next(assemble([(self.pieces(spans), finished)], Options(**options)))


def convert(*traces, **options):
    grouped, problems = {}, []
    for trace in traces:
        grouped.setdefault(trace.id, []).extend(trace.pieces())
    turns = list(turns_of(grouped, Options(**options), problems.append))
    assert not problems
    return turns


def told(messages):
    """`user: Weather? | weather() | = snow | Cold.`; a hosted tool has a star, and a status follows its result."""
    words = []
    for message in messages:
        if isinstance(message.content, str):
            words.append(message.content if message.role == "assistant" else f"{message.role}: {message.content}")
            continue
        for part in message.content:
            if part.type == "tool_call":
                words.append(f"{'*' * part.hosted}{part.name}()")
            elif part.type == "tool_result":
                words.append(f"= {part.tool_result}" + (f" ({part.status})" if part.status else ""))
            else:
                words.append(part.text)
    return " | ".join(words)


def whole(turn):
    return told([*turn.query, *turn.response])
