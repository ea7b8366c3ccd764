"""OTLP over gRPC."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext, suppress
from functools import partial
from typing import TypeAlias

import grpc

from collector.receiver.admission import Room, Ticket
from collector.receiver.ingest import RECEIVE_SECONDS, Ingest
from collector.receiver.refusals import Outcome, Refusal, retry_info

Context: TypeAlias = "grpc.aio.ServicerContext[bytes, bytes]"

SERVICES = {
    "traces": "opentelemetry.proto.collector.trace.v1.TraceService",
    "logs": "opentelemetry.proto.collector.logs.v1.LogsService",
    "metrics": "opentelemetry.proto.collector.metrics.v1.MetricsService",
}
_STATUS_CODES = {code.value[0]: code for code in grpc.StatusCode}
_PATIENCE_SECONDS = 2


class _Turnstile:
    """Messages are read a few at a time, because gRPC tells a message's size only once it is in memory."""

    def __init__(self, places: int) -> None:
        self._places = asyncio.Semaphore(places)
        self._moved_at = 0.0

    @asynccontextmanager
    async def place(self) -> AsyncIterator[None]:
        held = False
        # If slow senders hold every place, the others go on without one.
        while not held and (not self._places.locked() or time.monotonic() - self._moved_at < _PATIENCE_SECONDS):
            with suppress(TimeoutError):
                async with asyncio.timeout(_PATIENCE_SECONDS):
                    held = await self._places.acquire()
                self._moved_at = time.monotonic()
        try:
            yield
        finally:
            if held:
                self._moved_at = time.monotonic()
                self._places.release()


class _Reader:
    def __init__(self, room: Room) -> None:
        self._room = room
        self._two, self._one = _Turnstile(2), _Turnstile(1)

    async def read(self, context: Context) -> object:
        """While large requests are about, one at a time: gRPC makes three copies of each."""
        async with self._two.place(), self._one.place() if self._room.large else nullcontext():
            return await context.read()


def create_server(ingest: Ingest) -> grpc.aio.Server:
    options = [
        ("grpc.max_receive_message_length", ingest.room.max_request_bytes),
        # On by default, which would let a second server share the port in silence.
        ("grpc.so_reuseport", 0),
        # Otherwise a fast link may push megabytes of each call at us before we have admitted it.
        ("grpc.http2.bdp_probe", 0),
        # Otherwise each connection keeps a read buffer that grows with its messages, to hundreds of KB.
        ("grpc.experimental.tcp_max_read_buffer_size", 64 * 1024),
        # Senders then spread over replicas that started after them.
        ("grpc.max_connection_age_ms", 300_000),
    ]
    reader = _Reader(ingest.room)
    handlers = [
        # On the wire a unary call is a stream of one; as a stream it can be refused before it is read.
        grpc.method_handlers_generic_handler(
            service, {"Export": grpc.stream_unary_rpc_method_handler(partial(_export, ingest, reader, signal))}
        )
        for signal, service in SERVICES.items()
    ]
    return grpc.aio.server(handlers=handlers, options=options)


async def _export(
    ingest: Ingest,
    reader: _Reader,
    signal: str,
    _messages: object,
    context: Context,
) -> bytes:
    authorization = next(
        (str(value) for key, value in context.invocation_metadata() or () if key == "authorization"), None
    )
    try:
        with ingest.request("grpc", signal, context.peer(), authorization) as ticket:
            return await _accept(ingest, reader, signal, ticket, context)
    except Refusal as refusal:
        trailers = [("grpc-status-details-bin", refusal.status().SerializeToString())]
        if refusal.codes.retry:
            # Python's exporter looks for it here, not in the status details.
            trailers.append(("google.rpc.retryinfo-bin", retry_info().SerializeToString()))
        code, message = _STATUS_CODES[refusal.codes.grpc], refusal.message
    # Outside the handler, or gRPC would keep the refusal, and with it the body.
    return await context.abort(code, message, tuple(trailers))


async def _accept(ingest: Ingest, reader: _Reader, signal: str, ticket: Ticket, context: Context) -> bytes:
    async with asyncio.timeout(RECEIVE_SECONDS):
        body = await reader.read(context)
    if not isinstance(body, bytes):
        raise Refusal(Outcome.INVALID, "the call carried no message")
    ticket.grow(len(body))
    return (await ingest.accept(signal, body)).SerializeToString()
