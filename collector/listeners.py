"""The three ports."""

import asyncio
import contextlib
import os
import socket
import ssl
from collections.abc import Iterator
from typing import Any

import grpc
import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from collector.errors import UserError
from collector.export.endpoints import is_own_listener
from collector.receiver.grpc import create_server
from collector.receiver.http import HttpReceiver
from collector.receiver.ingest import RECEIVE_SECONDS, Ingest
from collector.runtime import Runtime
from collector.settings.model import Settings, is_loopback
from collector.web.app import create_app

# Longer than exporters' and load balancers' own idle times, so that we never close a connection they are about to use.
_KEEP_ALIVE_SECONDS = 120
_MAX_HEADER_BYTES = 1 << 20


class Listeners:
    def __init__(self, settings: Settings) -> None:
        """Takes the ports at once, so that a taken one stops the start before anything else happens."""
        self._settings = settings
        names = ["web_port"] if settings.role == "worker" else ["grpc_port", "http_port", "web_port"]
        if "http_port" in names:
            _check_ingest_is_guarded(settings)
        self._sockets = {name: _bind(settings.host, getattr(settings, name), name) for name in names}
        self.ports: dict[str, int] = {name: bound.getsockname()[1] for name, bound in self._sockets.items()}
        for name, port in self.ports.items():
            setattr(settings, name, port)  # what port 0 came to
        if (url := settings.forward.endpoint) and is_own_listener(url, settings.host, self.ports.values()):
            raise UserError("forward.endpoint: is spanjudge's own listener, so spans would go round for ever")
        self._http: list[tuple[uvicorn.Server, asyncio.Task[None]]] = []
        self._grpc: grpc.aio.Server | None = None

    def url(self, port: str) -> str:
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self._settings.host, self._settings.host)
        tls = port != "web_port" and self._settings.ingest.tls_cert_file
        return f"{'https' if tls else 'http'}://{_address(host, self.ports[port])}"

    async def start(self, runtime: Runtime) -> None:
        if "http_port" in self._sockets:
            ingest, tls = Ingest(runtime), self._settings.ingest
            await self._start_grpc(ingest)
            files = {"ssl_certfile": tls.tls_cert_file, "ssl_keyfile": tls.tls_key_file}
            self._start_http(HttpReceiver(ingest), "http_port", proxy_headers=False, **files)
        self._start_http(create_app(runtime), "web_port")

    async def stop(self, seconds: float) -> None:
        """Requests in flight get their answer first."""
        for server, _ in self._http:
            server.should_exit = True
        stopping = [asyncio.create_task(self._grpc.stop(seconds))] if self._grpc else []
        await asyncio.wait([*stopping, *(task for _, task in self._http)], timeout=seconds)

    async def _start_grpc(self, ingest: Ingest) -> None:
        # gRPC cannot take over a socket, and reports a taken port only in its own log.
        bound = self._sockets["grpc_port"]
        address = _address(*bound.getsockname()[:2])
        bound.close()
        self._grpc, tls = create_server(ingest), self._settings.ingest
        if tls.tls_cert_file and tls.tls_key_file:
            pair = tls.tls_key_file.read_bytes(), tls.tls_cert_file.read_bytes()
            self._grpc.add_secure_port(address, grpc.ssl_server_credentials([pair]))
        else:
            self._grpc.add_insecure_port(address)
        await self._grpc.start()

    def _start_http(self, app: ASGIApp, port: str, **options: Any) -> None:
        config = uvicorn.Config(
            app,
            http=_PromptHeaders,
            ws="none",
            lifespan="off",
            log_config=None,
            log_level="error",
            access_log=False,
            server_header=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            **options,
        )
        server = _EmbeddedServer(config)
        self._http.append((server, asyncio.create_task(server.serve([self._sockets[port]]))))


class _EmbeddedServer(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The service handles signals, for all its servers together."""
        yield


class _PromptHeaders(HttpToolsProtocol):
    """uvicorn waits for a request's headers without limit of time or size."""

    _deadline: asyncio.TimerHandle | None = None
    _header_bytes = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._expect_headers()

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        self._header_bytes = self._header_bytes + len(data) if self._deadline else 0
        if self._header_bytes > _MAX_HEADER_BYTES:
            self.transport.abort()

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._expect_headers()

    def on_headers_complete(self) -> None:
        self._stop_expecting()
        super().on_headers_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_expecting()
        super().connection_lost(exc)

    def _expect_headers(self) -> None:
        self._deadline = self._deadline or self.loop.call_later(RECEIVE_SECONDS, self.transport.abort)

    def _stop_expecting(self) -> None:
        if self._deadline:
            self._deadline.cancel()
        self._deadline = None


def _check_ingest_is_guarded(settings: Settings) -> None:
    ingest = settings.ingest
    if not (is_loopback(settings.host) or ingest.token or ingest.allow_unauthenticated):
        raise UserError("host: is beyond loopback; set ingest.token, or ingest.allow_unauthenticated to true")
    if ingest.tls_cert_file:
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(ingest.tls_cert_file, ingest.tls_key_file, "")
        except OSError:
            raise UserError(
                "ingest.tls_cert_file and tls_key_file: must be a PEM certificate and its plain key"
            ) from None


def _bind(host: str, port: int, setting: str) -> socket.socket:
    try:
        both = host == "::"
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, dualstack_ipv6=both
        )
    except (OSError, ValueError) as error:
        number = getattr(error, "errno", None)
        why = os.strerror(number) if number and number > 0 else "unknown or unusable host"
        raise UserError(f"cannot listen on {_address(host, port)} ({setting}): {why}") from None


def _address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
