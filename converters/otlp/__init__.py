"""Decodes OTLP requests and splits them into one piece per trace."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from google.protobuf import message
from msgspec import Struct
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord

from converters.otlp import json_encoding
from converters.otlp.envelope import Envelope
from converters.otlp.repair import with_valid_text
from converters.values import label

OWN_SCOPE = "spanjudge"
MAX_ITEMS = 500_000
# Every piece repeats its resource and scope, so a huge one would be multiplied by the number of traces.
MAX_HEADER_BYTES = 16 * 1024
_NO_TRACE, NO_SPAN = bytes(16), bytes(8)
_SPAN_FIELDS = ("resource_spans", "scope_spans", "spans")
_LOG_FIELDS = ("resource_logs", "scope_logs", "log_records")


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
    # The whole request, as protobuf with valid text.
    protobuf: bytes
    pieces: list[Piece] = []
    invalid: int = 0
    ignored: int = 0


def split_request(body: bytes, *, logs: bool = False, json: bool = False) -> Split:
    """Raises DecodeError."""
    split, found = _sort_by_trace(body, logs, json)
    # Only now that the parsed request is freed, since each is a copy of the whole.
    for piece, chunks in found.values():
        piece.data = b"".join(chunks)
        split.pieces.append(piece)
    return split


def _sort_by_trace(body: bytes, logs: bool, json: bool) -> tuple[Split, dict[bytes, tuple[Piece, list[bytes]]]]:
    request, protobuf = _decode(body, ExportLogsServiceRequest if logs else ExportTraceServiceRequest, json)
    resources, scopes, items = _LOG_FIELDS if logs else _SPAN_FIELDS
    _check_count(getattr(request, resources), scopes, items)
    split = Split(protobuf)
    found: dict[bytes, tuple[Piece, list[bytes]]] = {}
    # Items are framed by hand, which takes a third of the time of copying them into new requests.
    for resource, raw in zip(getattr(request, resources), Envelope.FromString(protobuf).resources, strict=True):
        service = label(_string(resource.resource.attributes, "service.name")) or ""
        resource_header = _header(resource.resource)
        in_resource: dict[bytes, list[bytes]] = {}
        for scope, raw_scope in zip(getattr(resource, scopes), raw.scopes, strict=True):
            if scope.scope.name == OWN_SCOPE:
                split.ignored += len(raw_scope.items)
                continue
            scope_header = _header(scope.scope)
            in_scope: dict[bytes, list[bytes]] = {}
            for item, data in zip(getattr(scope, items)[:], raw_scope.items[:], strict=True):
                trace_id, span_id = item.trace_id, item.span_id
                is_valid = len(trace_id) == 16 and len(span_id) == 8 and trace_id != _NO_TRACE and span_id != NO_SPAN
                if not is_valid or (logs and not _is_genai_event(item)):
                    split.ignored += logs
                    split.invalid += not logs
                    continue
                if trace_id not in in_scope:
                    in_scope[trace_id] = [scope_header]
                    if trace_id not in found:
                        found[trace_id] = Piece(trace_id, logs, b"", 0, service, False), []
                in_scope[trace_id] += _head(2, len(data)), data
                piece = found[trace_id][0]
                piece.count += 1
                if not logs:
                    piece.nested = piece.nested or bool(item.parent_span_id)
                    if (ended := item.end_time_unix_nano) > piece.ended:
                        piece.ended = ended
            for trace_id, chunks in in_scope.items():
                in_resource.setdefault(trace_id, [resource_header]).extend(_framed(2, chunks))
        for trace_id, chunks in in_resource.items():
            found[trace_id][1].extend(_framed(1, chunks))
    return split, found


def _check_count(resources: Any, scopes: str, items: str) -> None:
    """An empty span takes two bytes, so the limit on size alone would let in millions."""
    found = len(resources)
    for resource in resources:
        found += len(groups := getattr(resource, scopes))
        if found <= MAX_ITEMS:
            found += sum([len(getattr(group, items)) for group in groups])
        if found > MAX_ITEMS:
            raise DecodeError(f"more than {MAX_ITEMS:,} resources, scopes and {items.replace('_', ' ')}")


def _decode(body: bytes, kind: type[message.Message], json: bool) -> tuple[message.Message, bytes]:
    if json:
        try:
            request = json_encoding.parse(body, kind)
        except json_encoding.Malformed as error:
            raise DecodeError(f"not OTLP/JSON: {error}") from None
        return request, request.SerializeToString()
    try:
        try:
            return kind.FromString(body), body
        except message.DecodeError:
            body = with_valid_text(body, kind.DESCRIPTOR)
            return kind.FromString(body), body
    except message.DecodeError:
        raise DecodeError(f"not a protobuf {kind.DESCRIPTOR.name}, or nested more than 100 deep") from None


def event_name(record: LogRecord) -> str:
    """Older SDKs put the name in an attribute."""
    return record.event_name or _string(record.attributes, "event.name")


def _is_genai_event(record: LogRecord) -> bool:
    name = event_name(record)
    return name.startswith("gen_ai.") and name != "gen_ai.evaluation.result"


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
    """The start of a length-delimited protobuf field."""
    head = [number << 3 | 2]
    while size > 127:
        head.append(size & 127 | 128)
        size >>= 7
    return bytes([*head, size])
