"""How quickly each page answers over a large store, and what browsing does to ingest."""

import argparse
import statistics
import tempfile
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import cycle
from random import Random
from typing import Any

from sqlalchemy import Connection

from benchmarks.sending import percentile, send
from benchmarks.traffic import endless
from collector.settings import Settings
from collector.store import agents, schema, tallies, turns
from collector.store.agents import AgentLabels
from collector.store.bodies import pack_body
from collector.store.bulk import write_rows
from collector.store.database import Store
from collector.store.packing import pack, unpack
from collector.store.sequence import seq_at
from converters.schema import Turn
from evaluators.checks import run_checks
from evaluators.results import Verdict
from evaluators.suite import Suite
from tests.postgresql import PostgreSQL
from tests.service import Service

AGENTS = 20
JUDGED_SHARE = 0.05
# Nothing is sampled while the benchmark runs, so this judge is never called.
SETTINGS = {"judge": {"model": "unused", "base_url": "http://127.0.0.1:9/v1"}, "sampling": {"rate": 0}}
_BATCH = 6000
_INGEST_SPANS_PER_SECOND = 2000


class Filler:
    """Writes the rows that the pipeline would, many times faster: a few real turns, under new ids.

    Agents' shares fall off as 1/rank. In the last tenth of the time, the largest has a release that fails more.
    """

    def __init__(self, models: list[Turn], total: int, seconds: float) -> None:
        self._random = Random(0)
        self._models, self._total, self._seconds, self._end = models, total, seconds, time.time()
        settings = Settings(**SETTINGS)
        self._criteria = Suite(settings.criteria(), settings.judge).criteria
        self._labels = [AgentLabels(f"service-{rank}", "prod", f"agent-{rank}", False) for rank in range(AGENTS)]
        self._variants: dict[tuple[int, int, bool, bool], Any] = {}
        self._verdicts = {failed: self._judged(failed) for failed in (False, True)}

    def fill(self, store: Store) -> None:
        store.write(lambda connection: agents.admit(connection, self._labels, cap=100, now=self._end))
        for start in range(0, self._total, _BATCH):
            store.write(lambda connection, start=start: self._write(connection, start))

    def _write(self, connection: Connection, start: int) -> None:
        rows: dict[Any, list[dict[str, Any]]] = defaultdict(list)
        counts: dict[int, Counter[Any]] = defaultdict(Counter)
        for number in range(start, min(start + _BATCH, self._total), 3):
            self._conversation(number, rows, counts)
        for table, its_rows in rows.items():
            write_rows(connection, table, its_rows)
        for minute, counted in counts.items():
            tallies.add(connection, counted, minute * 60)

    def _conversation(self, number: int, rows: dict[Any, list[Any]], counts: dict[int, Counter[Any]]) -> None:
        random, now = self._random, self._end - self._seconds * (1 - number / self._total)
        [rank] = random.choices(range(AGENTS), [1 / (1 + rank) for rank in range(AGENTS)])
        released = rank == 0 and number > 0.9 * self._total and random.random() < 0.7
        labels, judged, first = self._labels[rank], random.random() < JUDGED_SHARE, seq_at(now) + random.getrandbits(20)
        rows[schema.conversations].append(
            {"seq": first, "part": 0, "turn_count": 3, "last_turn_seq": first + 3, "draw": 0.5, "squeeze": 1.0}
            | {"criteria": "{}", "tokens": 0, "judged": False, "verdicts": "{}"}
        )
        for seq in range(first + 1, first + 4):
            failed = random.random() < (0.3 if released else 0.04)
            model, checks, body = self._variant(random.randrange(len(self._models)), rank, released, failed)
            trace_id = random.randbytes(16)
            data = pack(body.replace(model.trace_id.encode(), trace_id.hex().encode()))
            rows[schema.turn_bodies].append({"seq": seq, "footprint": b"", "data": data})
            rows[schema.turns].append(
                {"seq": seq, "trace_id": trace_id, "span_id": bytes.fromhex(model.span_id), "conversation_seq": first}
                | labels._asdict()
                | {"checks": "".join(check.label[0] for check, _ in checks), "late": False, "started_ms": seq >> 21}
                | {"skip": None if judged else "not_sampled", "size": len(data) + 600 + 9000 * judged}
            )
            scored = [("all", *check) for check in checks] + [("random", *v) for v in self._verdicts[failed] * judged]
            for position, (sample, result, record) in enumerate(scored):
                counts[int(now // 60)][tallies.Series(labels, result.evaluator, "turn", sample), result.label] += 1
                if sample == "random" or result.label == "fail":
                    rows[schema.results].append(
                        {"turn_seq": seq, "evaluator": result.evaluator, "version": result.version, "level": "turn"}
                        | {"label": result.label, "sample": sample, "counted": True, "created_at": now}
                        | {"position": position, "record": record}
                    )
            if judged and random.random() < 1000 / (JUDGED_SHARE * self._total):
                mark = {
                    "evaluator": "output_quality",
                    "version": self._verdicts[failed][0][0].version,
                    "marked_at": now,
                }
                rows[schema.marks].append({"turn_seq": seq, "right": random.random() < 0.9, **mark})

    def _variant(self, *key: Any) -> Any:
        if key not in self._variants:
            index, rank, released, failed = key
            turn = self._models[index].model_copy(deep=True)
            turn.service, turn.environment, turn.agent_name, _ = self._labels[rank]
            turn.agent_version = "2.0" if released else "1.0"
            if failed:
                next(message for message in turn.response if message.role == "tool").content[0].status = "failed"
            checks = run_checks(turn)
            stored = [(check, check.model_dump_json().encode()) for check in checks]
            self._variants[key] = turn, stored, unpack(pack_body(turn, checks))
        return self._variants[key]

    def _judged(self, failed: bool) -> list[Any]:
        results = []
        for criterion in self._criteria:
            scores = [series.scale[not (failed and at == 0)] for at, series in enumerate(criterion.series[1:])]
            results += criterion.results(
                [Verdict(score, "A reason. " * 15, model="unused") for score in scores], "turn"
            )
        return [(result, result.model_dump_json().encode()) for result in results]


def paths(service: Service) -> Iterator[str]:
    row = service.get("/api/turns?evaluator=output_quality&result=fail&limit=1").json()["turns"][0]
    yield from ("/", "/?since=3h", "/?since=14d", "/?agent=agent-0&since=14d")
    for kind in ("turns", "conversations"):
        yield from (f"/{kind}", f"/{kind}?result=fail", f"/{kind}?result=pass", f"/{kind}?agent=nobody")
        yield f"/{kind}?agent=agent-{AGENTS - 1}&evaluator=output_quality&result=fail"
        yield from (f"/{kind}?evaluator=answered&result=not_applicable", f"/{kind}?result=error")
    yield from (f"/turns/{row['trace_id']}/{row['span_id']}", f"/conversations/{row['conversation']}")
    yield from (f"/traces/{row['trace_id']}", "/traces", "/calibration", "/changes", "/changes?since=12h")
    yield from ("/changes?agent=agent-0&evaluator=output_quality", "/changes?evaluator=no_tool_errors&since=2d")


def timed(service: Service, path: str) -> float:
    began = time.perf_counter()
    service.get(path).raise_for_status()
    return 1000 * (time.perf_counter() - began)


def acknowledgements(service: Service, browsed: list[str]) -> tuple[list[float], list[float]]:
    """Milliseconds for each OTLP request, and for each page that is loaded meanwhile, one straight after another."""
    done, pages = threading.Event(), []

    def browse() -> None:
        for path in cycle(browsed):
            if done.is_set():
                return
            pages.append(timed(service, path))

    browser = threading.Thread(target=browse)
    browser.start()
    sent = send(endless(), service.settings["http_port"], rate=_INGEST_SPANS_PER_SECOND, seconds=20)
    done.set()
    browser.join()
    assert set(sent.answers) == {"200"}, sent.answers
    return [1000 * seconds for seconds in sent.latencies], pages


def measure(service: Service) -> None:
    listed, slowest = list(paths(service)), 0.0
    print(f"{'':68} {'first':>6} {'median':>6}  (ms)")
    for path in listed:
        first, median = timed(service, path), statistics.median(timed(service, path) for _ in range(5))
        slowest = max(slowest, median)
        print(f"{path[:68]:68} {first:6.0f} {median:6.0f}")
    print(f"slowest median: {slowest:.0f} ms")
    cause = service.get("/api/changes").json()["causes"][0]
    print(f"what changed ranks first: {cause['kind']} {cause['value']} (staged: agent_version 2.0)")
    for name, browsed in (("alone", []), ("while browsing", listed)):
        waits, pages = acknowledgements(service, browsed)
        line = f"ingest of {_INGEST_SPANS_PER_SECOND:,} spans/s {name}: acknowledged in {percentile(waits, 0.5):.0f} ms"
        line += f" at the median, {percentile(waits, 0.99):.0f} ms at p99"
        print(line + (f"; pages in {percentile(pages, 0.5):.0f} and {percentile(pages, 0.99):.0f} ms" if pages else ""))


def filled(service: Service, total: int, seconds: float) -> None:
    with ExitStack() as stack:
        stack.callback(service.stop)
        sent = send(endless(), service.start().settings["http_port"], spans=300)
        service.wait_for(len(sent.turns), "turns_total")
    store = Store(service.settings["store"])
    with store.read() as connection:
        models = [stored.turn for stored in turns.load(connection)]
    Filler(models, total, seconds).fill(store)
    if store.path is None:
        # As autovacuum would have by now.
        with store.read() as connection:
            connection.execution_options(isolation_level="AUTOCOMMIT").exec_driver_sql("VACUUM ANALYZE")
    store.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=1_000_000)
    parser.add_argument("--hours", type=float, default=120, help="the time over which they arrived")
    parser.add_argument("--postgresql", action="store_true")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        store = {"store": stack.enter_context(PostgreSQL()).new_database()} if arguments.postgresql else {}
        service = Service(stack.enter_context(tempfile.TemporaryDirectory()), **SETTINGS, **store)
        filled(service, arguments.turns, arguments.hours * 3600)
        measure(stack.enter_context(service))


if __name__ == "__main__":
    main()
