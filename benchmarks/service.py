"""The service's speed, memory and disk, with default settings and beside MLflow. `make bench` runs it."""

import argparse
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.mlflow_peer import HEADERS, mlflow_server
from benchmarks.sending import Sent, cpu_seconds, memory_mb, percentile, send
from benchmarks.traffic import SHAPES, endless
from tests.postgresql import PostgreSQL
from tests.scripted_judge import ScriptedJudge
from tests.service import Service

SPANS = 200_000


class Run(NamedTuple):
    sent: Sent
    cpu: float
    memory: float
    disk: float

    @property
    def speed(self) -> float:
        return self.sent.spans / self.cpu


@contextmanager
def serving(**settings: Any) -> Iterator[Service]:
    with tempfile.TemporaryDirectory() as folder, Service(folder, **{"assembly": {}, **settings}) as service:
        yield service


def wait_for(service: Service, count: float, name: str, **labels: str) -> None:
    """Seldom, because a scrape costs the server CPU."""
    deadline = time.monotonic() + 600
    while service.metric(name, **labels) < count:
        assert time.monotonic() < deadline, f"{name} never reached {count}"
        time.sleep(2)


def load(service: Service, shape: str = "usual", *, over_grpc: bool = False, **options: Any) -> Sent:
    port = service.settings["grpc_port" if over_grpc else "http_port"]
    return send(endless(shape), port, over_grpc=over_grpc, **options)


def disk_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.glob("*.db*"))


def ours(shape: str = "usual", **options: Any) -> Run:
    """CPU from the first request until every turn is stored, converted and checked."""
    with serving() as service:
        before = cpu_seconds(service.process.pid)
        sent = load(service, shape, **options)
        wait_for(service, len(sent.turns), "turns_total")
        cpu, memory = cpu_seconds(service.process.pid) - before, memory_mb(service.process.pid)
        assert service.metric("evaluations_total", result="pass") == 4 * len(sent.turns)
        service.stop()
        return Run(sent, cpu, memory, disk_bytes(service.folder) / sent.spans)


def theirs(command: Path) -> Run:
    with tempfile.TemporaryDirectory() as folder, mlflow_server(command, Path(folder)) as (pid, port):
        warm_up = send(endless(), port, spans=500, headers=HEADERS)
        before = cpu_seconds(pid)
        sent = send(endless(), port, spans=10_000, headers=HEADERS)
        assert set(sent.answers) == {"200"}, sent.answers
        return Run(
            sent, cpu_seconds(pid) - before, memory_mb(pid), disk_bytes(Path(folder)) / (sent.spans + warm_up.spans)
        )


def show(name: str, run: Run, base: Run) -> None:
    speed = f"{run.speed:9,.0f} spans/CPU-s {run.speed / base.speed:6.2f}x"
    print(f"{name:24} {speed} {run.memory:5.0f} MB {run.disk:7,.0f} B/span")


def beside_mlflow(command: Path | None) -> None:
    """The machine's speed drifts, so the servers take turns, and each one's middle run counts."""
    servers = {"MLflow, HTTP": partial(theirs, command)} if command else {}
    servers |= {
        "spanjudge, HTTP": partial(ours, spans=SPANS),
        "spanjudge, gRPC": partial(ours, spans=SPANS, over_grpc=True),
    }
    rounds = [{name: run() for name, run in servers.items()} for _ in range(3)]
    runs = {name: sorted((one[name] for one in rounds), key=lambda run: run.speed)[1] for name in servers}
    for name, run in runs.items():
        show(name, run, next(iter(runs.values())))
        print(f"{'':24} rounds:", *(f"{one[name].speed:,.0f}" for one in rounds))
    half = runs["spanjudge, HTTP"].speed / 2
    for over_grpc in (False, True):
        with serving() as service:
            sent = load(service, over_grpc=over_grpc, rate=half, seconds=30, senders=8)
            wait_for(service, len(sent.turns), "turns_total")
            prompt = service.metric("time_to_score_seconds_bucket", stage="checks", le="8.0") / len(sent.turns)
        print(
            f"at {half:,.0f} spans/s over {'gRPC' if over_grpc else 'HTTP'}: acknowledged in"
            f" {1000 * percentile(sent.latencies, 0.99):.0f} ms at p99, {prompt:.1%} of turns checked within 8 s"
        )


def start_and_backlog() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for name in ("a new store", "an existing store"):
            began = time.monotonic()
            with Service(folder, judge={"model": "unused", "base_url": "http://127.0.0.1:9/v1"}):
                print(f"ready with a judge set and {name}: {time.monotonic() - began:.2f} s")
    with serving(role="receiver") as service:
        sent = load(service, spans=1_000_000, senders=16)
        receiving = memory_mb(service.process.pid)
        service.stop()
        service.settings["role"] = "all"
        service.start()
        wait_for(service, len(sent.turns), "turns_total")
        print(
            f"a backlog of {sent.spans:,} spans: {receiving:.0f} MB to take,"
            f" {memory_mb(service.process.pid):.0f} MB to work off"
        )


def judged() -> None:
    """The judge is scripted: this measures our side of a call."""
    rate, runs = 600, {}
    with ScriptedJudge(delay=2.5) as judge:
        for name, settings in (("checks", {}), ("judged", {"model": "scripted", "base_url": judge.url})):
            with serving(judge={**settings, "tokens_per_hour": None}) as service:
                before = cpu_seconds(service.process.pid)
                sent = load(service, rate=rate, seconds=60)
                wait_for(
                    service,
                    len(sent.turns),
                    "evaluations_total",
                    evaluator="output_quality" if settings else "answered",
                )
                runs[name] = Run(sent, cpu_seconds(service.process.pid) - before, memory_mb(service.process.pid), 0)
                scores = service.metric("evaluations_total", sample="random")
    extra = 1000 * (runs["judged"].cpu - runs["checks"].cpu)
    with_judge, without = (1000 * percentile(runs[name].sent.latencies, 0.99) for name in ("judged", "checks"))
    print(
        f"judging: {extra / scores:.2f} ms of CPU a score ({extra / len(judge.requests):.1f} a call),"
        f" {judge.most_in_flight} calls in flight, {runs['judged'].memory:.0f} MB,"
        f" acknowledged in {with_judge:.0f} ms at p99 against {without:.0f} without"
    )


def shapes() -> None:
    sizes = {"one span a request": 20_000, "long conversations": 20_000}
    runs = {shape: ours(shape, spans=sizes.get(shape, 100_000), senders=8) for shape in SHAPES}
    for shape, run in runs.items():
        show(shape, run, runs["usual"])


def stores() -> None:
    """Workers are timed on a backlog that a receiver took in before they started."""
    with PostgreSQL() as postgresql, tempfile.TemporaryDirectory() as folder:
        for name, workers in (("SQLite", 1), ("PostgreSQL", 1), ("PostgreSQL", 2)):
            store = f"sqlite:///{folder}/store.db" if name == "SQLite" else postgresql.new_database()
            database = cpu_seconds(postgresql.pid)
            with serving(role="receiver", store=store, assembly={"settle_seconds": 0}) as receiver:
                before = cpu_seconds(receiver.process.pid)
                sent = load(receiver, spans=SPANS, senders=4)
                cpu = cpu_seconds(receiver.process.pid) - before
            with ExitStack() as stack:
                services = [stack.enter_context(serving(role="worker", store=store)) for _ in range(workers)]
                began, first = time.monotonic(), sum(service.metric("turns_total") for service in services)
                before = sum(cpu_seconds(service.process.pid) for service in services)
                while sum(service.metric("turns_total") for service in services) < len(sent.turns):
                    time.sleep(0.25)
                seconds, spans = time.monotonic() - began, 6 * (len(sent.turns) - first)
                cpu += (sum(cpu_seconds(service.process.pid) for service in services) - before) * sent.spans / spans
                database = cpu_seconds(postgresql.pid) - database if name == "PostgreSQL" else 0
            print(
                f"{name}, {workers} worker(s): takes in {sent.spans / sent.seconds:,.0f} spans/s, works off"
                f" {spans / seconds:,.0f} spans/s; {sent.spans / cpu:,.0f} spans per CPU-second of ours,"
                f" {sent.spans / (cpu + database):,.0f} with the database's"
            )


def main() -> None:
    parts = {"mlflow": lambda: beside_mlflow(arguments.mlflow), "backlog": start_and_backlog, "judge": judged}
    parts |= {"shapes": shapes, "stores": stores}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"some of {', '.join(parts)}; all by default")
    parser.add_argument("--mlflow", type=Path, help="the `mlflow` command of an environment of its own")
    arguments = parser.parse_args()
    for part in arguments.parts or parts:
        parts[part]()


if __name__ == "__main__":
    main()
