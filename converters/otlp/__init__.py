"""Decodes OTLP requests and splits them into one piece per trace."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from operator import attrgetter
from typing import Any, TypeVar

from google.protobuf import message
from msgspec import Struct
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord

from converters.otlp import json_encoding
from converters.otlp.repair import with_valid_text
from converters.values import label

M = TypeVar("M", bound=message.Message)

OWN_SCOPE = "spanjudge"
MAX_ITEMS = 500_000
# Every piece repeats its resource and scope, so a huge one would be multiplied by the number of traces.
MAX_HEADER_BYTES = 16 * 1024
_NO_TRACE, NO_SPAN = bytes(16), bytes(8)
_PARENT, _END = attrgetter("parent_span_id"), attrgetter("end_time_unix_nano")


class DecodeError(ValueError):
    """The body is not an OTLP request, and sending it again will not help. Quotes none of its content."""


class Piece(Struct):
    """One request's spans or log records of one trace, as a serialised request of their own."""

    trace_id: bytes
    logs: bool
    data: bytes
    count: int
    service: str
    nested: bool
    # When the last of its spans ended, by the sender's clock; 0 for log records.
    ended: int = 0


class Split(Struct):
    pieces: list[Piece]
    invalid: int = 0
    ignored: int = 0


def decode_traces(body: bytes, *, json: bool = False) -> ExportTraceServiceRequest:
    request = _decode(body, ExportTraceServiceRequest, json)
    _check_count(request.resource_spans, "scope_spans", "spans")
    return request


def decode_logs(body: bytes, *, json: bool = False) -> ExportLogsServiceRequest:
    request = _decode(body, ExportLogsServiceRequest, json)
    _check_count(request.resource_logs, "scope_logs", "log_records")
    return request


def _check_count(resources: Any, scopes: str, items: str) -> None:
    """An empty span takes two bytes, so the limit on size alone would let in millions."""
    found = len(resources)
    for resource in resources:
        found += len(groups := getattr(resource, scopes))
        if found <= MAX_ITEMS:
            found += sum([len(getattr(group, items)) for group in groups])
        if found > MAX_ITEMS:
            raise DecodeError(f"more than {MAX_ITEMS:,} resources, scopes and {items.replace('_', ' ')}")


def _decode(body: bytes, kind: type[M], json: bool) -> M:
    if json:
        try:
            return json_encoding.parse(body, kind)
        except json_encoding.Malformed as error:
            raise DecodeError(f"not OTLP/JSON: {error}") from None
    try:
        try:
            return kind.FromString(body)
        except message.DecodeError:
            return kind.FromString(with_valid_text(body, kind.DESCRIPTOR))
    except message.DecodeError:
        raise DecodeError(f"not a protobuf {kind.DESCRIPTOR.name}, or nested more than 100 deep") from None


def split_traces(request: ExportTraceServiceRequest) -> Split:
    return _split(request.resource_spans, "scope_spans", "spans", _is_valid_span)


def split_logs(request: ExportLogsServiceRequest) -> Split:
    return _split(request.resource_logs, "scope_logs", "log_records", _is_genai_event)


def event_name(record: LogRecord) -> str:
    """Older SDKs put the name in an attribute."""
    return record.event_name or _string(record.attributes, "event.name")


def _is_valid_span(span: Any) -> bool:
    return len(span_id := span.span_id) == 8 and span_id != NO_SPAN


def _is_genai_event(record: LogRecord) -> bool:
    name = event_name(record)
    return name.startswith("gen_ai.") and name != "gen_ai.evaluation.result" and _is_valid_span(record)


def _split(resources: Iterable[Any], scopes: str, items: str, is_wanted: Callable[[Any], bool]) -> Split:
    """Frames each item's bytes by hand, which takes half the time of copying it into a new request."""
    logs, split = items == "log_records", Split([])
    found: dict[bytes, tuple[Piece, list[bytes]]] = {}
    for resource in resources:
        service = label(_string(resource.resource.attributes, "service.name")) or ""
        resource_header = _header(resource.resource)
        in_resource: dict[bytes, list[bytes]] = {}
        for scope in getattr(resource, scopes):
            if scope.scope.name == OWN_SCOPE:
                split.ignored += len(getattr(scope, items))
                continue
            in_scope: dict[bytes, list[Any]] = {}
            for item in getattr(scope, items)[:]:
                if len(trace_id := item.trace_id) == 16 and trace_id != _NO_TRACE and is_wanted(item):
                    in_scope.setdefault(trace_id, []).append(item)
                elif logs:
                    split.ignored += 1
                else:
                    split.invalid += 1
            scope_header = _header(scope.scope)
            for trace_id, members in in_scope.items():
                if trace_id not in found:
                    found[trace_id] = Piece(trace_id, logs, b"", 0, service, False), []
                piece = found[trace_id][0]
                piece.count += len(members)
                if not logs:
                    piece.nested = piece.nested or any(map(_PARENT, members))
                    piece.ended = max(piece.ended, *map(_END, members))
                chunks = [scope_header]
                for data in [item.SerializeToString() for item in members]:
                    chunks += _head(2, len(data)), data
                in_resource.setdefault(trace_id, [resource_header]).extend(_framed(2, chunks))
        for trace_id, chunks in in_resource.items():
            found[trace_id][1].extend(_framed(1, chunks))
    for piece, chunks in found.values():
        piece.data = b"".join(chunks)
        split.pieces.append(piece)
    return split


def _header(origin: Any) -> bytes:
    """A resource or a scope. Past the limit it keeps as many of its shortest attributes as fit."""
    data = origin.SerializeToString()
    if len(data) > MAX_HEADER_BYTES:
        kept, room = type(origin)(), MAX_HEADER_BYTES
        for pair in sorted(origin.attributes, key=lambda pair: (pair.key != "service.name", pair.ByteSize())):
            if pair.ByteSize() + 4 <= room:
                room -= pair.ByteSize() + 4
                kept.attributes.append(pair)
        data = kept.SerializeToString()
    return b"".join(_framed(1, [data]))


def _string(pairs: Iterable[Any], key: str) -> str:
    return next((pair.value.string_value for pair in pairs if pair.key == key), "")


def _framed(number: int, chunks: list[bytes]) -> list[bytes]:
    return [_head(number, sum(map(len, chunks))), *chunks]


@lru_cache(maxsize=8192)
def _head(number: int, size: int) -> bytes:
    """The start of a length-delimited protobuf field. Both signals number their envelopes' fields alike."""
    head = [number << 3 | 2]
    while size > 127:
        head.append(size & 127 | 128)
        size >>= 7
    return bytes([*head, size])
