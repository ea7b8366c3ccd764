"""The web port."""

from prometheus_client.exposition import choose_encoder
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from collector.runtime import Runtime
from collector.store import results, turns


def create_app(runtime: Runtime) -> Starlette:
    def metrics(request: Request) -> Response:
        encode, content_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(runtime.metrics.registry), headers={"Content-Type": content_type})

    async def healthz(_request: Request) -> Response:
        return PlainTextResponse("ok\n")

    async def readyz(_request: Request) -> Response:
        if runtime.condition.stopping or not runtime.condition.store_up:
            return PlainTextResponse("stopping\n" if runtime.condition.stopping else "the store is unavailable\n", 503)
        return PlainTextResponse("ready\n")

    def trace(request: Request) -> Response:
        with runtime.store.read() as connection:
            stored = turns.of_trace(connection, bytes.fromhex(request.path_params["trace_id"]))
            judged = results.load(connection, [one.seq for one in stored])
        records = []
        for one in stored:
            own = [r.result for r in judged if r.turn_seq == one.seq and r.result not in one.checks]
            records.append({**one.turn.model_dump(mode="json"), "results": [r.model_dump() for r in one.checks + own]})
        return JSONResponse({"turns": records})

    return Starlette(
        routes=[
            Route("/metrics", metrics),
            Route("/healthz", healthz),
            Route("/readyz", readyz),
            Route("/api/traces/{trace_id}", trace),
        ]
    )
