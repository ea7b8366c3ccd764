"""What gRPC and HTTP share: admit a request, decode it, store it, and only then acknowledge it."""

import asyncio
import gc
import gzip
import io
import time
import zlib
from collections.abc import Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple

from google.protobuf.message import Message
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from collector.receiver.admission import MIB, USUAL_BYTES, Room, Ticket, check_density
from collector.receiver.refusals import Outcome, Refusal
from collector.receiver.senders import Senders
from collector.receiver.writer import Rows, Writer
from collector.runtime import Runtime
from collector.store import outbox, pieces
from collector.store.database import StoreUnavailable
from collector.tokens import bears_token
from collector.trouble import report, report_bug
from converters.otlp import DecodeError, split_request

# For a request's body to arrive.
RECEIVE_SECONDS = 30
# Under the 10 s after which stock exporters give up without retrying.
_COMMIT_SECONDS = 7
# JSON is slower to decode, so less of it may hold up the other requests.
_INLINE_JSON_BYTES = MIB // 2
_LARGE_QUEUE = 32
_COLLECT_SECONDS = 0.02
# Alone, about a dozen seconds of work, since ingest takes the worker's CPU. A receiver must
# instead ride out its workers' absence.
_BACKLOG_SPANS = {"all": 200_000, "receiver": 10_000_000}
# How far past that limit a sender still gets its turn.
_BACKLOG_FOR_TURNS = 1.5


class _Prepared(NamedTuple):
    rows: Rows
    kept: int
    invalid: int
    ignored: int


class Ingest:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._settings = runtime.settings
        self._metrics = runtime.metrics
        self._writer = Writer(runtime.store)
        self.room = Room(runtime.settings.ingest.max_request_mib * MIB)
        self._most_spans = runtime.settings.ingest.max_backlog_spans or _BACKLOG_SPANS[runtime.settings.role]
        self._senders = Senders()
        self._large_thread = ThreadPoolExecutor(1, "decode")
        self._large_queued = 0
        self._collection: asyncio.TimerHandle | None = None

    @contextmanager
    def request(self, transport: str, signal: str, sender: Hashable, authorization: str | None) -> Iterator[Ticket]:
        """Whatever goes wrong inside leaves as a Refusal, and is counted."""
        has_turn = self._senders.has_turn(sender)
        ticket = Ticket(self.room, has_turn=has_turn)
        try:
            with _as_refusals():
                token = self._settings.ingest.token
                if token and not bears_token(authorization, token):
                    raise Refusal(Outcome.UNAUTHENTICATED, "send the header `Authorization: Bearer` with the token")
                if signal != "metrics":
                    self._check_backlog(has_turn)
                yield ticket
        except Refusal as refusal:
            if ticket.used and self._collection is None:
                self._collection = asyncio.get_running_loop().call_later(_COLLECT_SECONDS, self._collect)
            self._metrics.requests.labels(transport, signal, refusal.outcome).inc()
            # A decoder's message may quote the request.
            why = "the body is not OTLP" if refusal.outcome is Outcome.INVALID else refusal.message
            report(f"refused {signal} over {transport}: {why}")
            raise
        else:
            self._metrics.requests.labels(transport, signal, Outcome.ACCEPTED).inc()
            if signal != "metrics":
                self._senders.served(sender)
        finally:
            ticket.release()

    def _check_backlog(self, has_turn: bool) -> None:
        condition = self._runtime.condition
        if condition.spans_due_soon > self._most_spans * (_BACKLOG_FOR_TURNS if has_turn else 1):
            raise Refusal(Outcome.OVERLOADED, "conversion is behind (ingest.max_backlog_spans)")
        if condition.full_of_raw_spans:
            raise Refusal(Outcome.OVERLOADED, "unconverted spans fill half of the store (retention.max_store_gb)")

    def _collect(self) -> None:
        """A refused body hangs on its exception's frames, in a cycle, and the collector counts objects, not bytes."""
        self._collection = None
        gc.collect()

    async def accept(self, signal: str, body: bytes, *, json: bool = False, gzipped: bool = False) -> Message:
        if signal == "metrics":
            return ExportMetricsServiceResponse()
        inline_bytes = _INLINE_JSON_BYTES if json else USUAL_BYTES
        start = _gunzip(body, inline_bytes) if gzipped and len(body) <= inline_bytes else body
        if len(start) <= inline_bytes:
            prepared = self._prepare(signal, start, json, gzipped=False)
        else:
            prepared = await self._prepare_large(signal, body, json, gzipped)
        if prepared.rows.pieces or prepared.rows.forwards:
            async with asyncio.timeout(_COMMIT_SECONDS):
                await self._writer.commit(prepared.rows)
        if signal == "logs":
            self._metrics.logs_received.inc(prepared.kept)
            return ExportLogsServiceResponse()
        self._runtime.condition.spans_due_soon += prepared.kept
        self._metrics.spans_received.inc(prepared.kept)
        response = ExportTraceServiceResponse()
        if prepared.ignored:
            self._metrics.spans_dropped.labels("own").inc(prepared.ignored)
        if prepared.invalid:
            self._metrics.spans_dropped.labels("invalid_id").inc(prepared.invalid)
            response.partial_success.rejected_spans = prepared.invalid
            response.partial_success.error_message = "a trace id must be 16 bytes and a span id 8, not all zero"
            report("rejected spans with an invalid trace or span id")
        return response

    async def _prepare_large(self, signal: str, body: bytes, json: bool, gzipped: bool) -> _Prepared:
        if self._large_queued >= _LARGE_QUEUE:
            raise Refusal(Outcome.OVERLOADED, "too many large requests are in flight")

        def prepare() -> _Prepared:
            with self._runtime.large_work:
                return self._prepare(signal, body, json, gzipped)

        self._large_queued += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._large_thread, prepare)
        finally:
            self._large_queued -= 1

    def _prepare(self, signal: str, body: bytes, json: bool, gzipped: bool) -> _Prepared:
        if gzipped:
            body = _gunzip(body, self.room.max_request_bytes)
            self.room.check_size(len(body))
        check_density(body, json=json)
        split = split_request(body, logs=signal == "logs", json=json)
        now, forward = time.time(), self._settings.forward
        due_at = now + self._settings.assembly.settle_seconds
        rows = Rows([pieces.to_row(piece, now, due_at) for piece in split.pieces], [])
        if forward.endpoint and signal in forward.signals and split.protobuf:
            rows.forwards.append(outbox.to_row("forward", signal, split.protobuf, now, trace_id=None))
        return _Prepared(rows, sum(piece.count for piece in split.pieces), split.invalid, split.ignored)


def _gunzip(body: bytes, limit: int) -> bytes:
    """At most one byte more than the limit, however much there is."""
    try:
        return gzip.GzipFile(fileobj=io.BytesIO(body)).read(limit + 1)
    except (OSError, EOFError, zlib.error):
        raise Refusal(Outcome.INVALID, "the body is not valid gzip") from None


@contextmanager
def _as_refusals() -> Iterator[None]:
    try:
        yield
    except Refusal:
        raise
    except DecodeError as error:
        raise Refusal(Outcome.INVALID, str(error)) from None
    except TimeoutError:
        raise Refusal(Outcome.TIMEOUT, "the request took too long to arrive or to store") from None
    except StoreUnavailable as error:
        report(str(error))
        raise Refusal(Outcome.UNAVAILABLE, "the store is away, busy or full") from None
    except Exception as error:
        # Anything but a retryable answer would make the sender drop its data.
        report_bug("ingest", error)
        raise Refusal(Outcome.UNAVAILABLE, "the request could not be stored") from None
