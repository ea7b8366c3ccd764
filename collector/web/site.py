"""Turns views into routes: each behind the guard, off the event loop, and with its failures told plainly."""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from pydantic import SecretStr
from pydantic_core import to_json
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response, StreamingResponse
from starlette.routing import Route

from collector.runtime import Runtime
from collector.store.browsing import Filter
from collector.store.database import StoreUnavailable
from collector.trouble import report, report_bug
from collector.web import guard, rendering
from collector.web.listing import choices
from collector.web.scoring import MAX_BODY_BYTES
from collector.web.visit import Elsewhere, Refused, Visit, parse_filter

T = TypeVar("T")
View = Callable[[Visit], Any]
Job = Callable[[Runtime, Mapping[str, str], bytes, threading.Event], Any]
Handler = Callable[[Request], Awaitable[Response]]

# Few, so that however many people look, ingest keeps its connections and its share of the interpreter.
_READERS, _JOBS = 3, 2
_SMALL_BODY_BYTES = 16 << 10
_BODY_SECONDS = 30
_METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"]
_ASSETS = {"site.css": "text/css", "site.js": "text/javascript", "icon.svg": "image/svg+xml"}
_POLICY = "default-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'; "
_HEADERS = {
    "Content-Security-Policy": _POLICY + "script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'",
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Site:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._readers = ThreadPoolExecutor(_READERS, "pages")
        self._workers = ThreadPoolExecutor(_JOBS, "requested")
        self._jobs = 0

    def page(self, path: str, template: str, view: View = lambda _visit: {}) -> Route:
        def shown(request: Request, visit: Visit) -> Response:
            found = view(visit)
            if isinstance(found, Elsewhere):
                return RedirectResponse(rendering.link(*found), 303)
            return self._html(request, template, data=found, choices=partial(choices, visit))

        return self.route(path, lambda request: self._read(request, partial(shown, request)))

    def data(self, path: str, view: View) -> Route:
        return self.route(path, lambda request: self._read(request, lambda visit: _json(view(visit))))

    def write(self, path: str, view: View, status: int = 200) -> Route:
        async def handle(request: Request) -> Response:
            runtime, body = self._runtime, await _body(request, _SMALL_BODY_BYTES)
            done = await self._in_thread(
                lambda: runtime.store.write(lambda c: view(Visit(runtime, c, _params(request), time.time(), body)))
            )
            return _json(done, status)

        return self.route(path, handle, "POST")

    def download(self, path: str, media_type: str, chunks: Callable[[Runtime, Filter], Iterator[bytes]]) -> Route:
        async def handle(request: Request) -> Response:
            source = chunks(self._runtime, parse_filter(_params(request), time.time()))
            following = partial(self._in_thread, lambda: next(source, None))

            async def stream(chunk: bytes | None) -> AsyncIterator[bytes]:
                while chunk is not None:
                    yield chunk
                    chunk = await following()

            headers = {"Content-Disposition": f'attachment; filename="{path.rpartition("/")[2]}"'}
            # The first chunk is read now, while a failure can still be a status.
            return StreamingResponse(stream(await following()), headers=headers, media_type=media_type)

        return self.route(path, handle)

    def job(self, path: str, job: Job, template: str | None = None) -> Route:
        """Long work on a large body. It is told when its client has gone."""

        def run(request: Request, body: bytes, gone: threading.Event) -> Response:
            done = job(self._runtime, _params(request), body, gone)
            return self._html(request, template, data=done) if template else _json(done)

        async def handle(request: Request) -> Response:
            if self._jobs >= _JOBS:
                raise Refused(f"{_JOBS} requests are being scored already; try again when one has ended", 429)
            self._jobs += 1
            gone = threading.Event()
            try:
                body = await _body(request, MAX_BODY_BYTES)
                running = asyncio.wrap_future(self._workers.submit(run, request, body, gone))
                while not (await asyncio.wait([running], timeout=0.25))[0]:
                    if await request.is_disconnected():
                        gone.set()
                return running.result()
            finally:
                gone.set()
                self._jobs -= 1

        return self.route(path, handle, "POST")

    async def static(self, request: Request) -> Response:
        if (name := request.path_params["name"]) not in _ASSETS:
            raise Refused("there is no such file", 404)
        # Pages name it with its hash.
        headers = {"Cache-Control": "private, max-age=31536000, immutable"}
        return Response(rendering.asset(name)[0], headers=headers, media_type=_ASSETS[name])

    def route(self, path: str, handler: Handler | None, method: str = "GET") -> Route:
        """It takes every method, so that the guard speaks first. Without a handler it is the route of last resort."""

        async def guarded(request: Request) -> Response:
            guard.check_origin(request, self._runtime.settings)
            if (token := self._runtime.settings.web.token) and (stop := await self._ask_for_token(request, token)):
                return stop
            if handler is None:
                raise Refused("there is no such page", 404)
            if request.method not in (method, method.replace("GET", "HEAD")):
                return _json({"error": f"use {method}"}, 405, {"Allow": method})
            return await handler(request)

        async def endpoint(request: Request) -> Response:
            try:
                response = await guarded(request)
            except Exception as error:
                response = await self._failure(request, error)
            for name, value in _HEADERS.items():
                response.headers.setdefault(name, value)
            return response

        return Route(path, endpoint, methods=_METHODS)

    async def _ask_for_token(self, request: Request, token: SecretStr) -> Response | None:
        """Pages are only ever read, so what is posted to one is its sign-in form."""
        offered = request.method == "POST" and not _is_api(request)
        if offered and (signed_in := guard.sign_in(request, await _body(request, _SMALL_BODY_BYTES), token)):
            return signed_in
        if not offered and guard.is_signed_in(request, token):
            return None
        headers = {"WWW-Authenticate": "Bearer"}
        if _is_api(request):
            return _json({"error": "send web.token as Authorization: Bearer"}, 401, headers)
        # Its style is inline, because not even that is served without the token.
        headers["Content-Security-Policy"] = f"{_POLICY}style-src 'sha256-{rendering.asset('site.css')[1]}'"
        form = await self._in_thread(partial(rendering.render, "sign_in.html", {"wrong": offered}))
        return HTMLResponse(form, 401, headers)

    async def _failure(self, request: Request, error: Exception) -> Response:
        if isinstance(error, Refused):
            status, message = error.status, str(error)
        elif isinstance(error, StoreUnavailable):
            # Its own message may name the database's host and user.
            report(str(error))
            status, message = 503, "the store is unavailable; the log says why"
        else:
            report_bug("a page", error)
            status, message = 500, "something went wrong in spanjudge; the log says where"
        if _is_api(request):
            response = _json({"error": message}, status)
        elif status == 403:
            response = PlainTextResponse(f"{message}\n", status)
        else:
            response = await self._in_thread(partial(self._html, request, "error.html", status, message=message))
        if status in (429, 503):
            response.headers["Retry-After"] = "5"
        return response

    def _html(self, request: Request, template: str, status: int = 200, **context: Any) -> Response:
        params = _params(request)
        filters = {name: params[name] for name in rendering.FILTERS if params.get(name)}
        context |= {"params": params, "filters": filters, "path": request.scope["path"], "status": status}
        context |= {"host": request.url.hostname, "runtime": self._runtime}
        return HTMLResponse(rendering.render(template, context), status)

    async def _read(self, request: Request, respond: Callable[[Visit], Response]) -> Response:
        def read() -> Response:
            with self._runtime.store.read() as connection:
                return respond(Visit(self._runtime, connection, _params(request), time.time()))

        return await self._in_thread(read)

    async def _in_thread(self, work: Callable[[], T]) -> T:
        return await asyncio.wrap_future(self._readers.submit(work))


def _is_api(request: Request) -> bool:
    return str(request.scope["path"]).startswith("/api/")


def _params(request: Request) -> dict[str, str]:
    return {**request.query_params, **request.path_params}


def _json(value: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(to_json(value, inf_nan_mode="null"), status, headers, "application/json")


async def _body(request: Request, limit: int) -> bytes:
    too_large = Refused(f"the request is over {limit:,} bytes", 413)
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > limit:
                    raise too_large
    except (TimeoutError, ClientDisconnect):
        raise Refused(f"the request did not arrive within {_BODY_SECONDS} s", 408) from None
    return bytes(body)
