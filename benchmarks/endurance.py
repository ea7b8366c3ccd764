"""Long runs that try to knock the service over. Each prints what it saw, and fails if a promise broke."""

import argparse
import logging
import random
import sqlite3
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any

import psycopg
from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as over_grpc
from opentelemetry.exporter.otlp.proto.http import trace_exporter as over_http
from opentelemetry.sdk.trace import TracerProvider

from benchmarks.sending import memory_mb
from benchmarks.service import disk_bytes, load, serving, wait_for
from tests.otlp_sink import Sink, attributes
from tests.postgresql import PostgreSQL
from tests.scripted_judge import ScriptedJudge
from tests.service import Service, eventually
from tests.spans import request, turn

# Two composites and their eleven components.
RESULTS_A_TURN = 13


def _with_judge(judge: ScriptedJudge, sink: Sink) -> dict[str, Any]:
    return {
        "judge": {"model": "scripted", "base_url": judge.url, "tokens_per_hour": None},
        "export": {"endpoint": sink.url},
    }


def _is_drained(service: Service) -> bool:
    with closing(sqlite3.connect(service.folder / "spanjudge.db")) as store:
        waiting = " + ".join(f"(SELECT count(*) FROM {table})" for table in ("pieces", "jobs", "outbox"))
        return not store.execute(f"SELECT {waiting}").fetchone()[0]


def _audit(service: Service, sink: Sink, acknowledged: list[bytes]) -> str:
    eventually(lambda: time.sleep(1) or _is_drained(service), 900)
    with closing(sqlite3.connect(service.folder / "spanjudge.db")) as store:
        query = "SELECT trace_id, count(*), count(DISTINCT evaluator), sum(label = 'pass') FROM turns JOIN results"
        stored = {trace: counts for trace, *counts in store.execute(f"{query} ON turn_seq = seq GROUP BY trace_id")}
    ids, span_ids, events = defaultdict(set), defaultdict(set), sink.logs()
    for event in events:
        values = attributes(event)
        ids[event.trace_id, values["gen_ai.evaluation.name"]].add(values["spanjudge.result.id"])
    for child in sink.spans():
        span_ids[child.trace_id].add(child.span_id)
    assert all(stored.get(trace) == [RESULTS_A_TURN] * 3 and len(span_ids[trace]) == 1 for trace in acknowledged)
    assert len(ids) == RESULTS_A_TURN * len(stored) and all(len(one) == 1 for one in ids.values())
    return (
        f"{len(acknowledged):,} acknowledged turns each have one result per evaluator and one child span;"
        f" {len(ids):,} events arrived, {len(events) - len(ids):,} of them again under the same id"
    )


def kills(rounds: int = 100) -> None:
    with ScriptedJudge(delay=0.2) as judge, Sink() as sink, ThreadPoolExecutor(1) as pool:
        stop = threading.Event()
        with serving(assembly={"settle_seconds": 0.3}, **_with_judge(judge, sink)) as service:
            sending = pool.submit(load, service, rate=200, seconds=3600, stop=stop)
            for _ in range(rounds):
                time.sleep(random.uniform(0, 1.5))
                service.kill()
                service.start()
            stop.set()
            print(f"{rounds} kills: {_audit(service, sink, sending.result().turns)}")


def outage(seconds: int = 600) -> None:
    with ScriptedJudge(outage="503") as judge, Sink() as sink, serving(**_with_judge(judge, sink)) as service:
        sink.status = lambda *_: 503
        first = load(service, rate=60, seconds=seconds)
        wait_for(service, len(first.turns), "turns_total")
        asked, judge.outage, began = len(judge.requests), None, time.monotonic()
        wait_for(service, len(first.turns), "evaluations_total", evaluator="output_quality")
        print(f"judge down {seconds} s ({asked} attempts): caught up in {time.monotonic() - began:.0f} s")
        second = load(service, rate=60, seconds=max(1, seconds - (time.monotonic() - began)))
        sink.status, began = lambda *_: 200, time.monotonic()
        audit = _audit(service, sink, first.turns + second.turns)
        print(f"export endpoint down {seconds} s more: caught up in {time.monotonic() - began:.0f} s; {audit}")
        assert set(first.answers | second.answers) == {"200"}
        assert len(judge.answered) == len(first.turns + second.turns)


def overload(seconds: int = 60) -> None:
    logging.getLogger("opentelemetry").setLevel(logging.ERROR)
    for flood_over_grpc in (False, True):
        _flood(seconds, flood_over_grpc)


def _flood(seconds: int, flood_over_grpc: bool) -> None:
    """Senders push as hard as they can, while the stock exporters send one span every little while."""
    with serving() as service, ThreadPoolExecutor(3) as pool:
        flood = pool.submit(load, service, seconds=seconds, senders=200, over_grpc=flood_over_grpc)

        def export_meanwhile(exporter: Any) -> list[bool]:
            went = []
            while not flood.done():
                with TracerProvider().get_tracer("bench").start_as_current_span("probe") as span:
                    pass
                went.append(exporter.export([span]).name == "SUCCESS")
                time.sleep(0.5)
            return went

        exporters = (
            over_http.OTLPSpanExporter(f"{service.http_url}/v1/traces"),
            over_grpc.OTLPSpanExporter(f"http://{service.grpc_address}"),
        )
        went = [one for results in pool.map(export_meanwhile, exporters) for one in results]
        sent = flood.result()
        wait_for(service, len(sent.turns), "turns_total")
        offered = sent.answers.total() / sent.answers["200"]
        retried = service.metric("requests_total", outcome="overloaded") - (sent.answers.total() - sent.answers["200"])
        print(
            f"offered {offered:.1f} times what was taken ({sent.spans / sent.seconds:,.0f} spans/s), answers"
            f" {dict(sent.answers)}, {memory_mb(service.process.pid):.0f} MB at most; stock exporters: {sum(went)} of"
            f" {len(went)} batches accepted, after {retried:.0f} refusals"
        )
        assert set(sent.answers) == {"200", "UNAVAILABLE" if flood_over_grpc else "503"}


def _watch(service: Service, seconds: int, rate: int, measure: Callable[[], float]) -> str:
    with ThreadPoolExecutor(1) as pool:
        sending, readings = pool.submit(load, service, rate=rate, seconds=seconds), []
        for _ in range(10):
            time.sleep(seconds / 10)
            readings.append(f"{measure():.0f}")
        return f"{' '.join(readings)} MB over {seconds} s and {sending.result().spans:,} spans"


def soak(seconds: int = 1800) -> None:
    with ScriptedJudge(delay=1) as judge, Sink() as sink:
        settings = {**_with_judge(judge, sink), "sampling": {"rate": 0.02}, "retention": {"max_store_gb": 0.5}}
        with serving(**settings) as service:
            print("memory:", _watch(service, seconds, 1500, lambda: memory_mb(service.process.pid, peak=False)))


def retention(seconds: int = 480) -> None:
    short = {"retention": {"days": 30 / 86400}, "assembly": {"max_wait_seconds": 30}}

    def on_sqlite() -> None:
        with serving(**short) as service:
            print("SQLite files:", _watch(service, seconds, 600, lambda: disk_bytes(service.folder) / 1e6))

    with ThreadPoolExecutor(1) as pool, PostgreSQL() as postgresql:
        beside, url = pool.submit(on_sqlite), postgresql.new_database()
        with serving(store=url, **short) as service, psycopg.connect(url, autocommit=True) as database:
            size = "SELECT pg_database_size(current_database()) / 1e6"
            print(
                "PostgreSQL database:",
                _watch(service, seconds, 600, lambda: float(database.execute(size).fetchall()[0][0])),
            )
        beside.result()


def names(count: int = 100_000) -> None:
    judge = {"model": "unused", "base_url": "http://127.0.0.1:9/v1"}
    with tempfile.TemporaryDirectory() as folder, Service(folder, judge=judge, sampling={"rate": 0}) as service:
        for start in range(0, count, 200):
            body = request(*[turn(agent=f"agent-{number}") for number in range(start, start + 200)])
            eventually(lambda body=body: service.post(body).status_code == 200)
        wait_for(service, count, "turns_total")
        began, page = time.monotonic(), service.get("/metrics").text
        print(
            f"{count:,} agent names, both composites: /metrics has {page.count(chr(10)):,} lines and"
            f" {len(page) / 1e6:.1f} MB, in {time.monotonic() - began:.2f} s;"
            f" {memory_mb(service.process.pid):.0f} MB of memory"
        )


def main() -> None:
    parts = {part.__name__: part for part in (kills, outage, overload, soak, retention, names)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("amount", type=int, nargs="?", help="rounds, seconds or names, in place of the default")
    arguments = parser.parse_args()
    parts[arguments.part](*filter(None, [arguments.amount]))


if __name__ == "__main__":
    main()
