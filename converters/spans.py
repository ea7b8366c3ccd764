"""Loads one trace's pieces as spans, each once, with its events and log records."""

import re
from collections.abc import Sequence
from enum import Enum, auto
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Literal

from msgspec import Struct
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import Status

from converters.otlp import NO_SPAN, event_name
from converters.values import attributes, decoded, loads, mapping, plain, sequence

if TYPE_CHECKING:
    from converters.dialects.genai import GenAI

Ending = Literal["failed", "cancelled", "paused"]
Event = tuple[str, dict[str, Any]]

_ERROR = Status.STATUS_CODE_ERROR
MAX_ERROR_LENGTH = 300
# These events hold what would otherwise be the span's own attributes.
_ATTRIBUTE_EVENTS = {"gen_ai.client.inference.operation.details", "gen_ai.content.prompt", "gen_ai.content.completion"}
# Frameworks raise these to steer a run, and instrumentations record them like any error.
_STEERING = re.compile(
    r"(?:[\w.]*\.)?(?:(?P<paused>GraphInterrupt|NodeInterrupt|InterruptException|ApprovalRequired|CallDeferred"
    r"|\(Interrupt\()|(?P<cancelled>CancelledError|AbortError|APIUserAbortError|GeneratorExit|KeyboardInterrupt"
    r"|OperationCanceledException|TaskCanceledException)|ParentCommand|Command\(graph=)"
)


class Kind(Enum):
    AGENT = auto()
    WORKFLOW = auto()  # the top of a graph, a chain or a team of agents
    STEP = auto()  # any other span of a framework
    MODEL = auto()
    TOOL = auto()
    RETRIEVAL = auto()
    ASIDE = auto()  # a guardrail or an evaluator: nothing under it is the agent's own work


class Span(Struct, eq=False):
    id: bytes
    parent_id: bytes
    name: str
    start: int
    end: int
    attributes: dict[str, Any]
    resource: dict[str, Any]
    library: str
    # The index of each piece that holds the span or one of its log records, once per occurrence.
    pieces: list[int]
    # Whether the SDK's limit on their number cost it attributes or events.
    dropped: bool
    events: Sequence[Event] = ()
    ending: Ending | None = None
    error: str | None = None
    # The length at which an attribute was seen to be cut.
    cut_at: int = 0
    kind: Kind | None = None
    dialects: tuple["GenAI", ...] = ()
    parent: "Span | None" = None
    depth: int = 0
    # The id of the nearest ancestor that has not arrived, if any.
    lost_ancestor: bytes = b""

    def json(self, key: str) -> Any:
        """An attribute that should hold JSON, or None where it is absent or cut."""
        value = self.attributes.get(key)
        if type(value) is not str:
            return value
        try:
            return loads(value)
        except ValueError as error:
            if value.startswith(("{", "[", '"')) and len(value) > 8 and str(error).startswith("EOF while parsing"):
                self.cut_at = len(value)
            return None

    def value(self, key: str) -> Any:
        """An attribute that may hold JSON or plain text."""
        return decoded(self.attributes.get(key))

    def first(self, *keys: str) -> Any:
        for key in keys:
            if (value := self.attributes.get(key)) is not None:
                return value
        return None


class Trace(Struct):
    id: bytes = b""
    spans: dict[bytes, Span] = {}
    # The pieces of log records whose span is not here, by span id.
    orphan_logs: dict[bytes, list[int]] = {}


def load(pieces: Sequence[tuple[bool, bytes]], max_spans: int) -> Trace | None:
    """None if it has too many spans."""
    trace = Trace()
    spans, has_logs = trace.spans, False
    originals: dict[bytes, Any] = {}
    for index, (logs, data) in enumerate(pieces):
        if logs:
            has_logs = True
            continue
        for group in ExportTraceServiceRequest.FromString(data).resource_spans[:]:
            resource = _resource(group.resource.SerializeToString())
            for scope in group.scope_spans[:]:
                library, listed = scope.scope.name, scope.spans
                if len(spans) + len(listed) > max_spans:
                    return None
                for raw in listed[:]:
                    span = _span(raw, resource, library, index)
                    if twin := spans.get(span.id):
                        span.pieces = twin.pieces
                        span.pieces.append(index)
                        if _rank(raw) <= _rank(originals[span.id]):
                            continue
                    originals[span.id], spans[span.id] = raw, span
    if originals:
        trace.id = raw.trace_id
    if has_logs:
        _add_logs(trace, pieces)
    return trace


@lru_cache(maxsize=128)
def _resource(data: bytes) -> dict[str, Any]:
    """A process sends the same one with every span. Shared, so never changed."""
    return attributes(Resource.FromString(data).attributes[:])


def _rank(raw: Any) -> tuple[int, int, bytes]:
    """Picks among copies of a span that differ, whichever came first."""
    data = raw.SerializeToString()
    return raw.end_time_unix_nano, len(data), data


def _span(raw: Any, resource: dict[str, Any], library: str, piece: int) -> Span:
    parent_id, found = raw.parent_span_id, attributes(raw.attributes[:])
    span = Span(
        raw.span_id,
        parent_id if len(parent_id) == 8 and parent_id != NO_SPAN else b"",
        raw.name,
        # Databases have no unsigned integers.
        raw.start_time_unix_nano & 0x7FFF_FFFF_FFFF_FFFF,
        raw.end_time_unix_nano & 0x7FFF_FFFF_FFFF_FFFF,
        found,
        resource,
        library,
        [piece],
        bool(raw.dropped_attributes_count or raw.dropped_events_count),
    )
    if raw.events or (raw.HasField("status") and raw.status.code == _ERROR) or "error.type" in found:
        _read_outcome(span, raw)
    return span


def _read_outcome(span: Span, raw: Any) -> None:
    exception: dict[str, Any] = {}
    if events := raw.events:
        _add_events(span, [(event.name, attributes(event.attributes[:])) for event in events[:]])
        exception = next((values for name, values in reversed(span.events) if name == "exception"), {})
    error_type = span.attributes.get("error.type")
    if (failed := raw.status.code == _ERROR or bool(error_type)) or exception:
        message = exception.get("exception.message") or raw.status.message
        set_ending(span, failed, exception.get("exception.type") or error_type, message)


def set_ending(span: Span, failed: bool, cause: Any, message: Any) -> None:
    """An exception without an error status was handled, and counts only if it paused or cancelled the work."""
    words = [str(part)[:MAX_ERROR_LENGTH].partition("Traceback (most")[0].strip() for part in (cause, message) if part]
    error = ": ".join(dict.fromkeys(filter(None, words)))[:MAX_ERROR_LENGTH].replace("\0", "\ufffd")
    # Some instrumentations call every exception "Exception", and name the real one in the message.
    steering = _STEERING.match(error) or _STEERING.match(error.removeprefix("Exception: "))
    if steering and steering["paused"]:
        span.ending = "paused"
    elif steering and steering["cancelled"]:
        span.ending, span.error = "cancelled", error
    elif failed and not steering:
        span.ending, span.error = "failed", error or "error"


def _add_events(span: Span, events: list[Event]) -> None:
    gathered: dict[str, list[Any]] = {}
    for name, values in events:
        if name in _ATTRIBUTE_EVENTS:
            for key, value in values.items():
                span.attributes.setdefault(key, value)
        elif name in ("gen_ai.input.messages", "gen_ai.output.messages"):  # Foundry's, one event a message
            gathered.setdefault(name, []).extend(sequence(values.get("gen_ai.event.content")) or [None])
    for name, messages in gathered.items():
        span.attributes.setdefault(name, messages)
    # A framework that sends its messages both ways would otherwise say everything twice.
    known = {name for name, _ in span.events}
    span.events = [*span.events, *(event for event in events if event[0] not in known)]


def _add_logs(trace: Trace, pieces: Sequence[tuple[bool, bytes]]) -> None:
    by_span: dict[bytes, dict[bytes, Any]] = {}
    for index, (logs, data) in enumerate(pieces):
        if not logs:
            continue
        for group in ExportLogsServiceRequest.FromString(data).resource_logs:
            for scope in group.scope_logs:
                for record in scope.log_records[:]:
                    if (span := trace.spans.get(record.span_id)) is None:
                        trace.orphan_logs.setdefault(record.span_id, []).append(index)
                    else:
                        span.pieces.append(index)
                        by_span.setdefault(span.id, {})[record.SerializeToString()] = record
    for span_id, records in by_span.items():
        ordered = sorted(records.values(), key=lambda record: (record.time_unix_nano, record.observed_time_unix_nano))
        events = [(event_name(r), attributes(r.attributes[:]) | _body(plain(r.body))) for r in ordered]
        _add_events(trace.spans[span_id], events)


def _body(body: Any) -> dict[str, Any]:
    return mapping(body) or ({"content": body} if body and body != "{}" else {})
