"""Sends what no exporter should, to a server under a memory cap, while an ordinary sender goes on beside it."""

import gzip
import json
import resource
import socket
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import grpc

from benchmarks.sending import memory_mb
from benchmarks.service import load, serving
from collector.receiver.grpc import SERVICES
from tests.service import Service, eventually
from tests.spans import TOOLS, as_json, request, trace_of, turn

MIB = 1 << 20
# The chart's limit on resident memory. The kernel's cap is twice that, because it also counts untouched reserves.
CAP_BYTES = 1024 * MIB


def over_http(service: Service, body: bytes, **headers: str) -> str:
    return str(service.post(body, **headers).status_code)


def over_grpc(service: Service, body: bytes, compression: grpc.Compression | None = None) -> str:
    with grpc.insecure_channel(service.grpc_address, [("grpc.use_local_subchannel_pool", 1)]) as channel:
        try:
            channel.unary_unary(f"/{SERVICES['traces']}/Export")(body, timeout=60, compression=compression)
        except grpc.RpcError as error:
            return error.code().name
    return "OK"


def together(count: int, send: Callable[[], str]) -> str:
    with ThreadPoolExecutor(count) as pool:
        return str(dict(Counter(pool.map(lambda _: send(), range(count)))))


def fate(service: Service, spans: list, body: bytes | None = None, **headers: str) -> str:
    """The answer, and what became of the trace."""
    answer = over_http(service, body or request(spans), **headers)
    if answer != "200":
        return answer
    page = partial(service.get, f"/api/traces/{trace_of(spans)}")
    found = eventually(lambda: (found := page().json())["state"] != "waiting" and found)
    labels = [result["label"] for one in found["turns"] for result in one["results"]]
    return f"200, {found['state']} {' '.join(labels)}"


def with_schema(service: Service, schema: dict, city: str = "Oslo") -> str:
    spans = turn()
    for attribute in (attribute for span in spans for attribute in span.attributes):
        attribute.value.string_value = attribute.value.string_value.replace('"Oslo"', json.dumps(city))
        if attribute.key == "gen_ai.tool.definitions":
            attribute.value.string_value = json.dumps([{**TOOLS[0], "parameters": {"properties": {"city": schema}}}])
    return fate(service, spans)


def remote_reference(service: Service) -> str:
    with socket.create_server(("127.0.0.1", 0)) as trap:
        outcome = with_schema(service, {"$ref": f"http://127.0.0.1:{trap.getsockname()[1]}/schema"})
        trap.settimeout(0.1)
        try:
            trap.accept()
        except TimeoutError:
            return f"{outcome}, not fetched"
    raise AssertionError("the reference was fetched")


def slow_senders(service: Service) -> str:
    head = b"POST /v1/traces HTTP/1.1\r\nContent-Type: application/json\r\n"
    sockets = [socket.create_connection(("127.0.0.1", service.settings["http_port"]), 60) for _ in range(300)]
    for number, one in enumerate(sockets):
        one.sendall([b"", head, head + b"Content-Length: 60000000\r\n\r\n{"][number % 3])

    def ending(one: socket.socket) -> str:
        with one:
            try:
                return one.recv(12).decode()[9:] or "closed"
            except ConnectionError:
                return "closed"

    return str(dict(Counter(map(ending, sockets))))


def framed(number: int, payload: bytes) -> bytes:
    size, head = len(payload), [number << 3 | 2]
    while size > 127:
        head, size = [*head, size & 127 | 128], size >> 7
    return bytes([*head, size]) + payload


def nested(depth: int) -> bytes:
    value = b""
    for _ in range(depth):
        value = framed(5, framed(1, value))
    return framed(1, framed(1, framed(1, framed(2, value))))


def odd_text(service: Service) -> str:
    spans = turn(question="QUESTION", agent="AGENT")
    body = as_json(request(spans)).replace(b"QUESTION", rb"\ud83d cut").replace(b"AGENT", rb"a\u0000\udc00")
    return fate(service, spans, body, content_type="application/json")


def invalid_ids(service: Service) -> str:
    spans = turn()
    for span in spans:
        span.trace_id = b"short"
    return over_http(service, request(spans * 2000))


def main() -> None:
    bomb, as_gzip = gzip.compress(bytes(64 * MIB), 9) * 160, {"content_encoding": "gzip"}
    as_text, large = {"content_type": "application/json"}, request(turn(answer="a" * 60 * MIB))
    cases: dict[str, Callable[[Service], str]] = {
        "10 GiB gzip bomb, 20 at once": lambda s: together(20, lambda: over_http(s, bomb, **as_gzip)),
        "1 GiB gRPC bomb": lambda s: over_grpc(s, bytes(1024 * MIB), grpc.Compression.Gzip),
        "protobuf nested 5,000 deep": lambda s: over_http(s, nested(5000)),
        "JSON nested 1,000,000 deep": lambda s: over_http(s, b"[" * 1_000_000, **as_text),
        "an attribute nested 100,000 deep": lambda s: fate(
            s, turn(attributes={"gen_ai.input.messages": "[" * 100_000})
        ),
        "30 million empty spans": lambda s: over_http(s, framed(1, framed(2, b"\x12\x00" * 30_000_000))),
        "30 million empty attributes": lambda s: over_http(s, framed(1, framed(1, b"\x0a\x00" * 30_000_000))),
        "20 million empty JSON objects": lambda s: over_http(
            s, b'{"resourceSpans":[%b{}]}' % (b"{}," * 20_000_000), **as_text
        ),
        "a 70 MiB attribute": lambda s: fate(s, turn(answer="a" * 70 * MIB)),
        "a 60 MiB attribute": lambda s: fate(s, turn(answer="a" * 60 * MIB)),
        "20 requests of 60 MiB, HTTP": lambda s: together(20, lambda: over_http(s, large)),
        "20 requests of 60 MiB, gRPC": lambda s: together(20, lambda: over_grpc(s, large)),
        "8,000 invalid ids": invalid_ids,
        "NUL and lone surrogates": odd_text,
        "a remote $ref": remote_reference,
        "a pattern that backtracks": lambda s: with_schema(s, {"pattern": r"^(?=a)(a+)+\1$"}, "a" * 5000 + "!"),
        "300 slow senders": slow_senders,
    }
    for name, case in cases.items():
        if not all(word in name for word in sys.argv[1:]):
            continue
        with serving(assembly={"settle_seconds": 0.1}) as service, ThreadPoolExecutor(1) as pool:
            resource.prlimit(service.process.pid, resource.RLIMIT_DATA, (2 * CAP_BYTES,) * 2)
            stop = threading.Event()
            beside = pool.submit(load, service, rate=1000, stop=stop)
            service.wait_for(1, "turns_total")
            began = time.monotonic()
            try:
                outcome, seconds = case(service), time.monotonic() - began
                time.sleep(1)
            finally:
                stop.set()
            sent = beside.result()
            service.wait_for(len(sent.turns), "turns_total")
            assert memory_mb(service.process.pid) * 1e6 < CAP_BYTES
            print(
                f"{name}: {outcome} in {seconds:.2f} s; {memory_mb(service.process.pid):.0f} MB at most;"
                f" beside it {dict(sent.answers)}, the slowest in {max(sent.latencies):.2f} s",
                flush=True,
            )


if __name__ == "__main__":
    main()
