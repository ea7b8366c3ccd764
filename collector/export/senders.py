"""Sends a batch of outbox entries: results through the OpenTelemetry SDK, forwarded requests as they came."""

from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from urllib.parse import urlsplit

import grpc
import httpx2
from opentelemetry.exporter.otlp.proto.grpc import log_exporter as grpc_logs
from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as grpc_traces
from opentelemetry.exporter.otlp.proto.http import log_exporter as http_logs
from opentelemetry.exporter.otlp.proto.http import trace_exporter as http_traces

from collector.export.endpoints import Endpoint
from collector.export.events import to_log_records, to_span
from collector.export.report import Report
from collector.receiver.grpc import SERVICES
from collector.trouble import report

_FORWARD_SECONDS = 20


class Sent(Enum):
    YES = "sent"
    # Also where the fault is a person's to fix, such as a wrong token: nothing is lost meanwhile.
    NOT_NOW = "failed"
    NEVER = "dropped"


Sender = Callable[[Sequence[bytes]], Sent]


def result_sender(signal: str, endpoint: Endpoint) -> Sender:
    """The SDK's exporters do not tell why they failed, so every failure is tried again."""
    spans = (grpc_traces if endpoint.grpc else http_traces).OTLPSpanExporter
    logs = (grpc_logs if endpoint.grpc else http_logs).OTLPLogExporter
    exporter = (spans if signal == "traces" else logs)(endpoint.url)

    def send(entries: Sequence[bytes]) -> Sent:
        reports = map(Report.model_validate_json, entries)
        batch = [*map(to_span, reports)] if signal == "traces" else [r for one in reports for r in to_log_records(one)]
        return Sent.YES if exporter.export(batch).name == "SUCCESS" else Sent.NOT_NOW

    return send


def forwarder(signal: str, endpoint: Endpoint, headers: Mapping[str, str]) -> Sender:
    """Protobuf requests put end to end are one valid request."""
    post = _grpc_post(signal, endpoint.url, headers) if endpoint.grpc else _http_post(signal, endpoint.url, headers)
    return lambda entries: post(b"".join(entries))


def _http_post(signal: str, url: str, headers: Mapping[str, str]) -> Callable[[bytes], Sent]:
    client = httpx2.Client(headers={**headers, "Content-Type": "application/x-protobuf"}, timeout=_FORWARD_SECONDS)

    def post(body: bytes) -> Sent:
        try:
            response = client.post(url, content=body)
        except httpx2.HTTPError as error:
            report(f"forwarding {signal} failed: {type(error).__name__}")
            return Sent.NOT_NOW
        if response.is_success:
            return Sent.YES
        report(f"forwarding {signal} failed: HTTP {response.status_code}")
        return Sent.NEVER if response.status_code in (400, 413) else Sent.NOT_NOW

    return post


def _grpc_post(signal: str, url: str, headers: Mapping[str, str]) -> Callable[[bytes], Sent]:
    parts = urlsplit(url)
    # gRPC would otherwise wait up to two minutes before it tries to connect again.
    options = [("grpc.max_reconnect_backoff_ms", 5000)]
    if parts.scheme == "https":
        channel = grpc.secure_channel(parts.netloc, grpc.ssl_channel_credentials(), options)
    else:
        channel = grpc.insecure_channel(parts.netloc, options)
    call: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(f"/{SERVICES[signal]}/Export")
    metadata = tuple((name.lower(), value) for name, value in headers.items())

    def post(body: bytes) -> Sent:
        try:
            call(body, timeout=_FORWARD_SECONDS, metadata=metadata)
        except grpc.RpcError as error:
            report(f"forwarding {signal} failed: {error.code().name}")
            retry_info = "RetryInfo" in repr(error.trailing_metadata())
            too_large = error.code() is grpc.StatusCode.RESOURCE_EXHAUSTED and not retry_info
            return Sent.NEVER if too_large or error.code() is grpc.StatusCode.INVALID_ARGUMENT else Sent.NOT_NOW
        return Sent.YES

    return post
