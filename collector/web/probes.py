"""What is served to anyone: the metrics and the two probes."""

import gzip

from prometheus_client.exposition import choose_encoder, gzip_accepted
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from collector.runtime import Runtime


def probe_routes(runtime: Runtime) -> list[Route]:
    def metrics(request: Request) -> Response:
        encode, content_type = choose_encoder(request.headers.get("accept", ""))
        body = encode(runtime.metrics.registry)
        headers = {"Content-Type": content_type, "Vary": "Accept, Accept-Encoding"}
        if gzip_accepted(request.headers.get("accept-encoding", "")):  # type: ignore[no-untyped-call,unused-ignore]
            return Response(gzip.compress(body, 1), headers={**headers, "Content-Encoding": "gzip"})
        return Response(body, headers=headers)

    async def healthz(_request: Request) -> Response:
        return PlainTextResponse("ok\n")

    async def readyz(_request: Request) -> Response:
        if runtime.condition.stopping:
            return PlainTextResponse("stopping\n", 503)
        if not runtime.condition.store_up:
            return PlainTextResponse("the store is unavailable\n", 503)
        return PlainTextResponse("ready\n")

    return [Route("/metrics", metrics), Route("/healthz", healthz), Route("/readyz", readyz)]
