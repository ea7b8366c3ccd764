"""Sends the sample agents' turns at a steady rate, through the stock OTLP exporter."""

import math
import threading
import time
import uuid
from dataclasses import dataclass
from random import Random

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from collector.demo.stories import SUPPORT, TRAVEL, conversation
from collector.demo.telemetry import Messages, run_agent


@dataclass(frozen=True)
class Plan:
    """Times are seconds from the start."""

    rate: float
    duration: float = math.inf
    regress_after: float = math.inf
    recover_after: float = math.inf

    def is_regressed(self, elapsed: float) -> bool:
        return self.regress_after <= elapsed < self.recover_after


def send_traffic(base_url: str, headers: dict[str, str], plan: Plan, stop: threading.Event) -> None:
    providers = {agent.service: _provider(agent.service, base_url, headers) for agent in (SUPPORT, TRAVEL)}
    random, start, sent = Random(), time.monotonic(), 0
    try:
        while not stop.is_set() and (elapsed := time.monotonic() - start) < plan.duration:
            agent, exchanges = conversation(random, regressed=plan.is_regressed(elapsed))
            tracer, conversation_id = providers[agent.service].get_tracer("demo"), str(uuid.uuid4())
            history: Messages = []
            for exchange in exchanges:
                run_agent(tracer, agent, exchange, conversation_id, history)
                sent += 1
                stop.wait(min(sent / plan.rate, plan.duration) - (time.monotonic() - start))
    finally:
        for provider in providers.values():
            provider.shutdown()


def _provider(service: str, base_url: str, headers: dict[str, str]) -> TracerProvider:
    provider = TracerProvider(resource=Resource({"service.name": service, "deployment.environment.name": "demo"}))
    exporter = OTLPSpanExporter(f"{base_url.rstrip('/')}/v1/traces", headers=headers)
    provider.add_span_processor(BatchSpanProcessor(exporter, schedule_delay_millis=500))
    return provider
