"""Agent traffic for the service benchmarks: 6 spans and about 16 KB a trace, 17 traces a request."""

import itertools
import json
import re
import secrets
from collections import defaultdict
from collections.abc import Iterator
from random import Random
from typing import Any, NamedTuple

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from tests.spans import as_json, message, request, set_attributes, span

TRACES = 17
SHAPES = ("usual", "json", "content in logs", "one span a request", "95% other spans", "long conversations")
# These mark the ids, which are replaced so that a few prepared requests make endless new ones.
_TRACE, _CONVERSATION = b"~trace~~", b"~convers"
_PREPARED = 24


class Request(NamedTuple):
    body: bytes
    spans: int
    # The ids of the traces that this request completes.
    turns: tuple[bytes, ...]
    signal: str = "traces"
    json: bool = False


class _Writer:
    """Text that compresses like prose: a few thousand words, the common ones far more often."""

    def __init__(self, seed: int) -> None:
        self.random = random = Random(seed)
        syllables = [consonant + vowel for consonant in "bcdfghklmnprstvw" for vowel in "aeiou"]
        self._words = ["".join(random.choices(syllables, k=1 + min(3, rank // 20))) for rank in range(3000)]
        self._weights = list(itertools.accumulate(1 / rank for rank in range(1, 3001)))
        schema = {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]}
        self.tools = [
            {"type": "function", "name": name, "description": self(100), "parameters": schema} for name in "ab"
        ]
        self.instructions = [{"type": "text", "content": self(800)}]

    def __call__(self, length: int) -> str:
        return " ".join(self.random.choices(self._words, cum_weights=self._weights, k=length // 2))[:length]

    def says(self, role: str, length: int) -> dict[str, Any]:
        return message(role, type="text", content=self(length))


def _trace(write: _Writer, conversation: int, earlier_turns: int) -> list[Span]:
    trace_id, start = _TRACE + write.random.randbytes(8), 1_800_000_000 * 10**9 + write.random.randrange(10**12)
    shared = {"gen_ai.conversation.id": f"{_CONVERSATION.decode()}-{conversation}", "gen_ai.provider.name": "openai"}
    history = [write.says(*said) for _ in range(earlier_turns) for said in (("user", 150), ("assistant", 400))]
    question, answer = write.says("user", 250), write.says("assistant", 700)
    run = {"gen_ai.agent.name": "support", "gen_ai.input.messages": [question], "gen_ai.output.messages": [answer]}
    top = span(
        trace_id, "invoke_agent support", {"gen_ai.operation.name": "invoke_agent", **run, **shared}, start=start
    )
    top.end_time_unix_nano = start + 10
    spans, history = [], [*history, question]
    for step, tool in enumerate(("a", "b", None)):
        call_id, arguments = write.random.randbytes(10).hex(), {"query": write(50)}
        reply = message("assistant", type="tool_call", id=call_id, name=tool, arguments=arguments) if tool else answer
        chat = {
            "gen_ai.operation.name": "chat",
            "gen_ai.request.model": "small-model",
            "gen_ai.response.model": "small-model",
            "gen_ai.response.id": write.random.randbytes(12).hex(),
            "gen_ai.system_instructions": write.instructions,
            "gen_ai.tool.definitions": write.tools,
            "gen_ai.input.messages": history,
            "gen_ai.output.messages": [reply],
        }
        spans.append(span(trace_id, "chat small-model", chat | shared, parent=top.span_id, start=start + 1 + 4 * step))
        for kind in ("input", "output"):
            spans[-1].attributes.add(key=f"gen_ai.usage.{kind}_tokens").value.int_value = write.random.randrange(900)
        if tool:
            result = json.dumps({"result": write(600)})
            call = {
                "name": tool,
                "type": "function",
                "call.id": call_id,
                "call.arguments": arguments,
                "call.result": result,
            }
            values = {"gen_ai.operation.name": "execute_tool", **{f"gen_ai.tool.{k}": v for k, v in call.items()}}
            spans.append(
                span(trace_id, f"execute_tool {tool}", values | shared, parent=top.span_id, start=start + 3 + 4 * step)
            )
            history = [*history, reply, message("tool", type="tool_call_response", id=call_id, response=result)]
    return [*spans, top]


def _other_trace(write: _Writer) -> list[Span]:
    trace_id = _TRACE + write.random.randbytes(8)
    root = span(
        trace_id, "GET /orders", {"http.request.method": "GET", "url.path": write(30), "user_agent.original": write(80)}
    )
    query = {"db.system.name": "postgresql", "server.address": "db"}
    return [
        *(span(trace_id, "SELECT", query | {"db.query.text": write(120)}, parent=root.span_id) for _ in range(5)),
        root,
    ]


def _content_to_logs(spans: list[Span]) -> bytes:
    logs = ExportLogsServiceRequest()
    resource_logs = logs.resource_logs.add()
    set_attributes(resource_logs.resource, {"service.name": "trips"})
    records = resource_logs.scope_logs.add().log_records
    for one in spans:
        if one.name.startswith("chat"):
            record = records.add(trace_id=one.trace_id, span_id=one.span_id)
            record.event_name = "gen_ai.client.inference.operation.details"
            for index in reversed(range(len(one.attributes))):
                if one.attributes[index].key.endswith(("messages", "instructions", "definitions")):
                    record.attributes.append(one.attributes.pop(index))
    return logs.SerializeToString()


def _requests(write: _Writer, shape: str, number: int) -> Iterator[Request]:
    long = shape == "long conversations"
    traces = [
        _trace(write, number // 6, (number * TRACES + index) % 100)
        if long
        else _trace(write, (number * TRACES + index) // 3, 1)
        for index in range(1 if shape == "95% other spans" else TRACES)
    ]
    turns = tuple(trace[0].trace_id for trace in traces)
    if shape == "95% other spans":
        traces += [_other_trace(write) for _ in range(19)]
    spans = [one for trace in traces for one in trace]
    if shape == "content in logs":
        yield Request(_content_to_logs(spans), 0, (), "logs")
    if shape == "one span a request":
        yield from (Request(request([one]), 1, () if one.parent_span_id else (one.trace_id,)) for one in spans)
    else:
        yield Request(
            as_json(request(spans)) if shape == "json" else request(spans), len(spans), turns, json=shape == "json"
        )


def endless(shape: str = "usual", seed: int = 0) -> Iterator[Request]:
    write = _Writer(seed)
    prepared = [[(one, _split_at_ids(one)) for one in _requests(write, shape, number)] for number in range(_PREPARED)]

    def renewed() -> Iterator[Request]:
        while True:
            conversations = secrets.token_hex(4).encode()
            for group in prepared:
                # Wholly random, as real ids are: ids that share a start would fall on few pages of an index.
                ids: dict[bytes, bytes] = defaultdict(lambda: secrets.token_bytes(16))
                for one, parts in group:
                    new = parts[:]
                    new[1::2] = [
                        conversations
                        if part == _CONVERSATION
                        else ids[bytes.fromhex(part.decode())].hex().encode()
                        if one.json
                        else ids[part]
                        for part in parts[1::2]
                    ]
                    yield one._replace(body=b"".join(new), turns=tuple(ids[trace_id] for trace_id in one.turns))

    return renewed()


def _split_at_ids(one: Request) -> list[bytes]:
    trace_id = _TRACE.hex().encode() + b".{16}" if one.json else _TRACE + b".{8}"
    return re.split(b"(%b|%b)" % (_CONVERSATION, trace_id), one.body, flags=re.DOTALL)
