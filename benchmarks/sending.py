"""Sends traffic to a server on this machine, and measures the server's process."""

import http.client
import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field

import grpc
import psutil

from benchmarks.traffic import Request
from collector.receiver.grpc import SERVICES

_RETRYABLE = ("503", "UNAVAILABLE", "no answer")


@dataclass
class Sent:
    spans: int = 0
    turns: list[bytes] = field(default_factory=list)
    latencies: list[float] = field(default_factory=list)
    answers: Counter[str] = field(default_factory=Counter)
    seconds: float = 0


def send(
    requests: Iterator[Request],
    port: int,
    *,
    over_grpc: bool = False,
    spans: float = math.inf,
    seconds: float = 300,
    rate: float = math.inf,
    senders: int = 2,
    headers: dict[str, str] | None = None,
    stop: threading.Event | None = None,
) -> Sent:
    """Until `spans` are acknowledged or the time is up, at most `rate` spans a second. Refusals are retried."""
    sent, lock, start, taken = Sent(), threading.Lock(), time.monotonic(), 0
    ended = stop or threading.Event()

    def goes_on() -> bool:
        return time.monotonic() - start < seconds and not ended.is_set()

    def sender(_: int) -> None:
        nonlocal taken
        post = _grpc_post(port) if over_grpc else _http_post(port, headers or {})
        while goes_on():
            with lock:
                if taken >= spans:
                    return
                one, turn_at = next(requests), start + taken / rate
                taken += one.spans
            time.sleep(max(0, turn_at - time.monotonic()))
            while goes_on():
                began, answer = time.monotonic(), post(one)
                with lock:
                    sent.answers[answer] += 1
                    if answer == "200":
                        sent.latencies.append(time.monotonic() - began)
                        sent.spans += one.spans
                        sent.turns += one.turns
                if answer not in _RETRYABLE:
                    break
                time.sleep(0.25)

    with ThreadPoolExecutor(senders) as pool:
        list(pool.map(sender, range(senders)))
    sent.seconds = time.monotonic() - start
    return sent


def _http_post(port: int, headers: dict[str, str]) -> Callable[[Request], str]:
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)

    def post(one: Request) -> str:
        kind = "application/json" if one.json else "application/x-protobuf"
        try:
            connection.request("POST", f"/v1/{one.signal}", one.body, {"Content-Type": kind, **headers})
            response = connection.getresponse()
            response.read()
        except (OSError, http.client.HTTPException):
            connection.close()
            return "no answer"
        return str(response.status)

    return post


def _grpc_post(port: int) -> Callable[[Request], str]:
    # Channels of one process would otherwise share a connection.
    options = [("grpc.max_reconnect_backoff_ms", 200), ("grpc.use_local_subchannel_pool", 1)]
    channel = grpc.insecure_channel(f"127.0.0.1:{port}", options)

    def post(one: Request) -> str:
        try:
            channel.unary_unary(f"/{SERVICES[one.signal]}/Export")(one.body, timeout=120)
        except grpc.RpcError as error:
            return error.code().name
        return "200"

    return post


def cpu_seconds(pid: int) -> float:
    """User and system time of a process and all below it."""
    total = 0.0
    for process in _family(pid):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def memory_mb(pid: int, *, peak: bool = True) -> float:
    name, total = "VmHWM:" if peak else "VmRSS:", 0
    for process in _family(pid):
        with suppress(OSError), open(f"/proc/{process.pid}/status") as status:  # noqa: PTH123
            total += sum(int(line.split()[1]) for line in status if line.startswith(name))
    return total * 1024 / 1e6


def percentile(values: list[float], share: float) -> float:
    return sorted(values)[min(len(values) - 1, int(share * len(values)))]


def _family(pid: int) -> list[psutil.Process]:
    return [parent := psutil.Process(pid), *parent.children(recursive=True)]
