"""OTLP over HTTP."""

import asyncio

import orjson
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from collector.receiver.admission import Ticket
from collector.receiver.ingest import RECEIVE_SECONDS, Ingest
from collector.receiver.refusals import RETRY_SECONDS, Outcome, Refusal

_JSON, _PROTOBUF = "application/json", "application/x-protobuf"
_SIGNALS = {"/v1/traces": "traces", "/v1/logs": "logs", "/v1/metrics": "metrics"}


class HttpReceiver:
    """An ASGI application."""

    def __init__(self, ingest: Ingest) -> None:
        self._ingest = ingest

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        response = await self._answer(Request(scope, receive))
        await response(scope, receive, send)

    async def _answer(self, request: Request) -> Response:
        media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        json = media_type == _JSON
        signal = _SIGNALS.get("/" + request.scope["path"].strip("/"))
        if signal is None or request.method != "POST":
            status = Refusal(Outcome.UNSUPPORTED, f"POST OTLP to one of {', '.join(_SIGNALS)}").status()
            return _encode(status, json, 405, {"Allow": "POST"}) if signal else _encode(status, json, 404)
        try:
            with self._ingest.request("http", signal, request.client, request.headers.get("authorization")) as ticket:
                encoding = request.headers.get("content-encoding", "").strip().lower()
                if media_type not in (_JSON, _PROTOBUF):
                    raise Refusal(Outcome.UNSUPPORTED, f"Content-Type must be {_PROTOBUF} or {_JSON}")
                if encoding not in ("", "identity", "gzip"):
                    raise Refusal(Outcome.UNSUPPORTED, "Content-Encoding must be gzip, or absent")
                body = await self._read(request, ticket)
                return _encode(await self._ingest.accept(signal, body, json=json, gzipped=encoding == "gzip"), json)
        except Refusal as refusal:
            headers = {"Retry-After": str(RETRY_SECONDS)} if refusal.codes.retry else {}
            if refusal.outcome is Outcome.UNAUTHENTICATED:
                headers["WWW-Authenticate"] = "Bearer"
            if refusal.outcome is Outcome.TIMEOUT:
                headers["Connection"] = "close"
            return _encode(refusal.status(), json, refusal.codes.http, headers)

    async def _read(self, request: Request, ticket: Ticket) -> bytes:
        ticket.expect(int(request.headers.get("content-length", 0)))
        chunks = []
        try:
            async with asyncio.timeout(RECEIVE_SECONDS):
                async for chunk in request.stream():
                    ticket.grow(len(chunk))
                    chunks.append(chunk)
        except ClientDisconnect:
            raise Refusal(Outcome.TIMEOUT, "the sender hung up") from None
        return b"".join(chunks)


def _encode(message: Message, json: bool, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    body = orjson.dumps(MessageToDict(message)) if json else message.SerializeToString()
    return Response(body, status, headers, _JSON if json else _PROTOBUF)
