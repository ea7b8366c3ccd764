"""`spanjudge demo`."""

import logging
import math
import signal
import threading
from typing import Annotated

import typer

from collector.cli.options import Config
from collector.cli.serve import prepare_process


def _seconds(meaning: str) -> object:
    return typer.Option(min=0, metavar="SECONDS", help=meaning, show_default=False)


def demo(
    config: Config = None,
    rate: Annotated[float, typer.Option(min=0.01, max=500, help="Turns a second.")] = 4,
    duration: Annotated[float, _seconds("Stop after this long.")] = math.inf,
    regress_after: Annotated[float, _seconds("Give the support agent a bad release after this long.")] = math.inf,
    recover_after: Annotated[float, _seconds("Take that release back, this long after the start.")] = math.inf,
    send_to: Annotated[
        str | None, typer.Option(metavar="URL", help="Run only the agents, against this OTLP/HTTP URL.")
    ] = None,
) -> None:
    """Run the collector with sample agents. It needs no key, and keeps no data."""
    prepare_process(logging.WARNING)
    from collector.demo.traffic import Plan, send_traffic

    plan = Plan(rate, duration, regress_after, recover_after)
    if send_to:
        stop = threading.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stop.set())
        send_traffic(send_to, {}, plan, stop)
        return
    import uvloop

    from collector.demo.show import run_demo
    from collector.settings import load_settings

    uvloop.run(run_demo(load_settings(config), plan))
