"""Runs the collector on a throwaway store, with the sample agents and the live table."""

import asyncio
import tempfile
import threading
import time
from contextlib import suppress

from pydantic import SecretStr
from rich.console import Console
from rich.live import Live

from collector.demo.display import render
from collector.demo.traffic import Plan, send_traffic
from collector.service import Service, running
from collector.settings import Settings

# The sample agents export twice a second, so there is no need to wait for a default exporter's 5 s.
_SETTLE_SECONDS = 1
_LOG_EVERY_SECONDS = 5


async def run_demo(settings: Settings, plan: Plan) -> None:
    with tempfile.TemporaryDirectory(prefix="spanjudge-demo-") as folder:
        settings.store, settings.role = SecretStr(f"sqlite:///{folder}/demo.db"), "all"
        settings.ingest.tls_cert_file = settings.ingest.tls_key_file = None
        if "settle_seconds" not in settings.assembly.model_fields_set:
            settings.assembly.settle_seconds = _SETTLE_SECONDS
        async with running(settings) as service:
            token, stop = settings.ingest.token, threading.Event()
            headers = {"Authorization": f"Bearer {token.get_secret_value()}"} if token else {}
            url = service.listeners.url("http_port")
            agents = asyncio.create_task(asyncio.to_thread(send_traffic, url, headers, plan, stop))
            try:
                await _show(service, plan, until=plan.duration + settings.assembly.settle_seconds + 1.5)
            finally:
                stop.set()
                await agents


async def _show(service: Service, plan: Plan, until: float) -> None:
    console, start, url = Console(highlight=False, markup=False), time.monotonic(), service.listeners.url
    console.print(f"Sample agents are sending OTLP to {url('http_port')}. Ctrl-C stops them.")
    console.print(f"Pages: {url('web_port')}   Metrics: {url('web_port')}/metrics")
    with Live(console=console, auto_refresh=False) as live:
        while not service.stop.is_set() and (left := until - (time.monotonic() - start)) > 0:
            with suppress(TimeoutError):
                await asyncio.wait_for(
                    service.stop.wait(), min(left, 0.5 if console.is_terminal else _LOG_EVERY_SECONDS)
                )
            view = render(service, regressed=plan.is_regressed(time.monotonic() - start))
            if console.is_terminal:
                live.update(view, refresh=True)
            else:
                console.print(view)
