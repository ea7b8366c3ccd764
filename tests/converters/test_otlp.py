"""Decoding requests and splitting them by trace."""

import json

import pytest
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from converters.otlp import (
    MAX_HEADER_BYTES,
    OWN_SCOPE,
    DecodeError,
    split_request,
)
from tests.converters.traces import Trace

TRACE, SPAN = "5B8EFFF798038103D269B633813FC60C", "eee19b7ec3c1b174"


def decode_traces(body, **options):
    return ExportTraceServiceRequest.FromString(split_request(body, **options).protobuf)


def document(**span):
    return {"resourceSpans": [{"scopeSpans": [{"spans": [{"traceId": TRACE, "spanId": SPAN, **span}]}]}]}


def spans_of(request):
    return [span for group in request.resource_spans for scope in group.scope_spans for span in scope.spans]


def from_json(**span):
    return spans_of(decode_traces(json.dumps(document(**span)).encode(), json=True))[0]


def test_json_agrees_with_the_stock_parser_but_for_ids():
    values = [
        {"stringValue": "é"},
        {"intValue": "-5"},
        {"intValue": 5},
        {"doubleValue": "Infinity"},
        {"boolValue": False},
        {"bytesValue": "/+8="},
        {"arrayValue": {"values": [{"kvlistValue": {"values": [{"key": "k", "value": {}}]}}]}},
    ]
    fields = {
        "name": "n",
        "kind": 3,
        "startTimeUnixNano": "1544712660000000000",
        "endTimeUnixNano": 1544712661000000001,
        "status": {"code": 2},
        "attributes": [{"key": "k", "value": value} for value in values],
    }
    ours = from_json(**fields, unknownField={"a": 1}, traceState=None)
    assert (ours.trace_id.hex(), ours.span_id.hex()) == (TRACE.lower(), SPAN)
    stock = spans_of(ParseDict(document(**fields), ExportTraceServiceRequest()))[0]
    stock.trace_id, stock.span_id = ours.trace_id, ours.span_id
    assert ours == stock


def test_ids_are_hex_in_links_and_logs_too():
    assert from_json(links=[{"spanId": SPAN}]).links[0].span_id.hex() == SPAN
    body = json.dumps({"resourceLogs": [{"scopeLogs": [{"logRecords": [{"spanId": SPAN}]}]}]}).encode()
    logs = ExportLogsServiceRequest.FromString(split_request(body, logs=True, json=True).protobuf)
    assert logs.resource_logs[0].scope_logs[0].log_records[0].span_id.hex() == SPAN


def test_half_a_character_does_not_cost_the_batch():
    assert from_json(name="cut \ud83d, whole \U0001f600, \\ud83d").name == "cut \ufffd, whole \U0001f600, \\ud83d"
    trace = Trace()
    trace.span(None, {"text": "cut XXX"})
    body = trace.request().SerializeToString().replace(b"XXX", "\ud83d".encode(errors="surrogatepass"))
    assert spans_of(decode_traces(body))[0].attributes[0].value.string_value.startswith("cut \ufffd")


@pytest.mark.parametrize(
    "body",
    [
        b"secret",
        b"[]",
        b'{"resourceSpans": {}}',
        b"[" * 100_000,
        json.dumps(document(startTimeUnixNano="secret")).encode(),
        json.dumps(document(startTimeUnixNano=-1)).encode(),
        json.dumps(document(name=["secret"])).encode(),
        json.dumps(document(attributes=[{"value": "V"}]))
        .replace('"V"', '{"arrayValue": {"values": [' * 60 + "]}}" * 60)
        .encode(),
    ],
    ids=range(8),
)
def test_bad_json_is_refused_without_being_quoted(body):
    with pytest.raises(DecodeError) as refusal:
        decode_traces(body, json=True)
    assert "secret" not in str(refusal.value)


def test_bad_protobuf_is_refused():
    with pytest.raises(DecodeError):
        decode_traces(b"\n\xff\xff")


def test_a_flood_of_empty_messages_is_refused():
    with pytest.raises(DecodeError, match="more than 500,000"):
        decode_traces(b"\n\0" * 500_001)
    with pytest.raises(DecodeError, match="more than 4,000,000"):
        decode_traces(b'{"resourceSpans": [' + b"{}," * 4_000_000 + b"{}]}", json=True)


def test_each_trace_gets_one_piece_with_its_resources():
    one, other, again = Trace("a"), Trace("b"), Trace("c")
    again.id = one.id
    again.span(one.span(), {"long": "x" * 70_000})
    other.span()
    request = one.request()
    request.MergeFrom(other.request())
    request.MergeFrom(again.request())
    first, second = split_request(request.SerializeToString()).pieces
    assert [(p.trace_id, p.count, p.service, p.nested) for p in (first, second)] == [
        (one.id, 2, "a", True),
        (other.id, 1, "b", False),
    ]
    assert list(decode_traces(first.data).resource_spans) == [request.resource_spans[0], request.resource_spans[2]]


def test_bad_ids_and_our_own_spans_are_counted():
    trace, own = Trace(), Trace(library=OWN_SCOPE)
    trace.span().span_id = bytes(8)
    trace.span().trace_id = b"short"
    trace.span()
    own.span()
    request = trace.request()
    request.MergeFrom(own.request())
    split = split_request(request.SerializeToString())
    assert (split.invalid, split.ignored, [piece.count for piece in split.pieces]) == (2, 1, [1])
    assert split_request(json.dumps(document(spanId="not hex")).encode(), json=True).invalid == 1


def test_only_genai_events_of_a_span_are_kept():
    ids = {"trace_id": bytes.fromhex(TRACE), "span_id": bytes.fromhex(SPAN)}
    records = [
        {**ids, "event_name": "gen_ai.choice"},
        {**ids, "attributes": [{"key": "event.name", "value": {"string_value": "gen_ai.user.message"}}]},
        {**ids, "event_name": "gen_ai.evaluation.result"},
        {**ids, "body": {"string_value": "GET /"}},
        {"event_name": "gen_ai.choice"},
    ]
    request = ExportLogsServiceRequest(resource_logs=[{"scope_logs": [{"log_records": records}]}])
    split = split_request(request.SerializeToString(), logs=True)
    assert (split.ignored, [(piece.logs, piece.count) for piece in split.pieces]) == (3, [(True, 2)])


def test_a_huge_resource_is_not_multiplied():
    trace = Trace()
    trace.span()
    request = trace.request()
    request.resource_spans[0].resource.attributes.add(key="huge").value.string_value = "x" * 10**6
    [piece] = split_request(request.SerializeToString()).pieces
    assert len(piece.data) < MAX_HEADER_BYTES
    assert [pair.key for pair in decode_traces(piece.data).resource_spans[0].resource.attributes] == ["service.name"]
