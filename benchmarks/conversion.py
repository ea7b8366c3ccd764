"""What conversion costs in each dialect, and how that grows: `python -m benchmarks.conversion`."""

import gc
import gzip
import time
import tracemalloc
from collections.abc import Callable
from typing import Any

from converters.assembly import Options, assemble
from converters.conversation import join
from converters.files import turns_of
from converters.otlp import split_request
from tests.converters import recordings
from tests.converters.traces import Trace, asks, returns, says, user

OPTIONS = Options()
# The service converts traces in batches.
COPIES = 32
Pieces = list[tuple[bool, bytes]]


def seconds(work: Callable[[], object], rounds: int) -> float:
    """The least CPU time of several rounds, which other processes disturb least."""
    best = float("inf")
    for _ in range(rounds):
        began = time.process_time()
        work()
        best = min(best, time.process_time() - began)
    return best


def peak_bytes(work: Callable[[], object]) -> int:
    gc.collect()
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def cost(name: str, bodies: list[tuple[bool, bool, bytes]]) -> None:
    """`bodies` are `(logs, json, bytes)` requests."""

    def receive() -> list[Any]:
        splits = (split_request(body, logs=logs, json=json) for logs, json, body in bodies)
        return [piece for split in splits for piece in split.pieces]

    traces: dict[bytes, Pieces] = {}
    for piece in (pieces := receive()):
        traces.setdefault(piece.trace_id, []).append((piece.logs, piece.data))
    spans = sum(piece.count for piece in pieces if not piece.logs)
    size = sum(len(body) for _, _, body in bodies)
    first = seconds(receive, 50)
    second = seconds(lambda: list(assemble([(trace, ()) for trace in traces.values()] * COPIES, OPTIONS)), 10) / COPIES
    print(
        f"{name:34}{spans:6}{size / 1000:7.0f}{first * 1e6:12.0f}{second * 1e6:13.0f}{spans / (first + second):14,.0f}"
    )


def dialects() -> None:
    print(
        f"{'A turn with 4 tool calls':34}{'spans':>6}{'KB':>7}{'decode, µs':>12}{'convert, µs':>13}{'spans/CPU-s':>14}"
    )
    for folder in sorted(recordings.FOLDER.glob("*/mixed_failure")):
        bodies = []
        for path in folder.glob("*.gz"):
            data, json = gzip.decompress(path.read_bytes()), "json" in path.name
            bodies += [("logs" in path.name, json, body) for body in (data.splitlines() if json else [data])]
        cost(folder.parent.name, bodies)
    ordinary = Trace()
    root = ordinary.span()
    for _ in range(9):
        ordinary.span(root, {f"http.attribute.{number}": "value" for number in range(10)})
    cost("(no GenAI spans)", [(False, False, ordinary.request().SerializeToString())])


def session(spans: int) -> list[Trace]:
    root = (trace := Trace()).span()
    for number in range(spans // 4):
        trace.loop(trace.agent(root), call_id=f"c{number}")
    return [trace]


def session_without_agents(spans: int) -> list[Trace]:
    root = (trace := Trace()).span()
    for number in range(spans // 3):
        trace.loop(root, call_id=f"c{number}")
    return [trace]


def parentless_loops(calls: int) -> list[Trace]:
    """Each call is a trace of its own, and every loop has the same call id."""
    traces = []
    for number in range(calls // 2):
        whole = [user(f"Question {number}"), asks("c"), returns("c", "snow"), says(f"Answer {number}")]
        for *prompt, reply in (whole[:2], whole):
            traces.append(trace := Trace())
            call = trace.chat(None, prompt, reply)
            call.start_time_unix_nano, call.end_time_unix_nano = len(traces) * 10**9, len(traces) * 10**9 + 1
    return traces


def long_turn(spans: int) -> list[Trace]:
    agent = (trace := Trace()).agent()
    trace.chat(agent, [user("Go.")], asks("c0"))
    for number in range(spans // 2):
        trace.tool(agent, f"c{number}", "snow")
        trace.chat(agent, [returns(f"c{number}", "snow")], asks(f"c{number + 1}"))
    return [trace]


def parallel_calls(spans: int) -> list[Trace]:
    agent = (trace := Trace()).agent()
    trace.chat(agent, [user("Go.")], asks(*[None] * spans))
    for _ in range(spans):
        trace.tool(agent, None, "snow")
    return [trace]


def chain_of(*operations: str | None) -> Callable[[int], list[Trace]]:
    def build(depth: int) -> list[Trace]:
        parent = (trace := Trace()).agent()
        for level in range(depth):
            parent = trace.span(parent, {"gen_ai.operation.name": operations[level % len(operations)]})
        trace.loop(parent)
        return [trace]

    return build


def conversation(turns: int) -> list[Trace]:
    traces, history = [], []
    for number in range(turns):
        traces.append(trace := Trace())
        history.append(user(f"Question {number}"))
        trace.chat(trace.agent(None, attributes={"session.id": "s"}), history, says(f"Answer {number}"))
        history.append(says(f"Answer {number}"))
    return traces


SHAPES = (
    ("a session in one trace", session, 1000),
    ("the same without agent spans", session_without_agents, 1000),
    ("a trace a call, all with one id", parentless_loops, 1000),
    ("one long turn", long_turn, 1000),
    ("parallel calls without ids", parallel_calls, 1000),
    ("a chain of ordinary spans", chain_of(None), 500),
    ("a chain of agent spans", chain_of("invoke_agent"), 500),
    ("a chain of sub-agents", chain_of("execute_tool", "invoke_agent"), 500),
    ("turns with resent history", conversation, 50),
)


def measure(traces: list[Trace]) -> tuple[float, int, int]:
    """CPU time, peak memory, and the bytes read and written."""
    pieces = {trace.id: trace.pieces() for trace in traces}

    def work() -> int:
        turns = list(turns_of(dict(pieces), OPTIONS, print))
        return sum(len(record.model_dump_json()) for record in [*turns, join(turns)])

    return seconds(work, 3), peak_bytes(work), work() + sum(len(data) for one in pieces.values() for _, data in one)


def growth() -> None:
    print(f"\n{'Ten times the size':34}{'size':>7}{'seconds':>9}{'bytes':>8}{'time':>8}{'memory':>8}")
    for name, build, size in SHAPES:
        small, large = measure(build(size)), measure(build(size * 10))
        took, memory, moved = (after / before for before, after in zip(small, large, strict=True))
        print(f"{name:34}{size * 10:7,}{large[0]:9.2f}{moved:7.1f}x{took:7.1f}x{memory:7.1f}x")


if __name__ == "__main__":
    gc.set_threshold(500_000)  # as `spanjudge convert` does
    dialects()
    growth()
