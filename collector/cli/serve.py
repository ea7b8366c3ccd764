"""`spanjudge serve`."""

import logging
import os
import threading

from collector.cli.options import Config


def serve(config: Config = None) -> None:
    """Run the collector: receive OTLP, score turns, export the results."""
    prepare_process(logging.INFO)
    import uvloop

    from collector.service import running
    from collector.settings import load_settings
    from collector.trouble import log

    settings = load_settings(config)

    async def run() -> None:
        async with running(settings) as service:
            url = service.listeners.url
            if settings.role != "worker":
                log.info("receiving OTLP at %s (gRPC) and %s (HTTP)", url("grpc_port"), url("http_port"))
            log.info("pages and /metrics at %s", url("web_port"))
            if settings.judge.model:
                log.info("judging with %s", settings.judge.model)
            else:
                log.info("running the checks only; set judge.model to add a judge")
            await service.stop.wait()
            log.info("stopping")
            _exit_within(settings.shutdown_seconds + 1)

    uvloop.run(run())


def _exit_within(seconds: float) -> None:
    """Python waits for its threads, and one may hang in the store or in a user's function. Nothing is lost by this."""
    timer = threading.Timer(seconds, os._exit, [0])
    timer.daemon = True
    timer.start()


def prepare_process(level: int) -> None:
    """Before gRPC is imported."""
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.ERROR)
    logging.getLogger("spanjudge").setLevel(level)
