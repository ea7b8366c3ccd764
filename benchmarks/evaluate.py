"""`spanjudge evaluate` on a small and a large file of each format: time, and whether memory stays flat."""

import argparse
import csv
import json
import os
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tests.scripted_judge import ScriptedJudge

SCHEMA = {"type": "object", "properties": {"order": {"type": "integer"}}, "required": ["order"]}
TOOLS = [{"name": f"tool_{n}", "description": "Looks up an order. " * 5, "parameters": SCHEMA} for n in range(5)]


def rows(count: int) -> Iterator[dict[str, Any]]:
    """Chat Completions rows of 4 KB, with two calls each."""
    for number in range(count):
        messages: list[dict[str, Any]] = [
            {"role": "system", "content": "Help the shop's customers. " * 30},
            {"role": "user", "content": f"Where is order {number}?"},
        ]
        for step in range(2):
            function = {"name": f"tool_{step}", "arguments": json.dumps({"order": number})}
            messages += [
                {"role": "assistant", "tool_calls": [{"id": f"c{step}", "type": "function", "function": function}]},
                {"role": "tool", "tool_call_id": f"c{step}", "content": f"Order {number} has shipped. " * 20},
            ]
        messages.append({"role": "assistant", "content": "It is on its way. " * 10})
        yield {"id": str(number), "messages": messages, "tool_definitions": TOOLS}


def write(path: Path, count: int) -> None:
    with path.open("w", newline="") as file:
        if path.suffix == ".csv":
            table = csv.writer(file)
            table.writerow(next(rows(1)))
            table.writerows([row["id"], json.dumps(row["messages"]), json.dumps(TOOLS)] for row in rows(count))
        elif path.suffix == ".json":
            file.writelines(f"{',' if number else '['}{json.dumps(row)}" for number, row in enumerate(rows(count)))
            file.write("]")
        else:
            file.writelines(json.dumps(row) + "\n" for row in rows(count))


def measure(suffix: str, count: int, environment: dict[str, str]) -> tuple[float, float]:
    """The command's CPU seconds and peak megabytes."""
    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(folder, f"rows{suffix}"), Path(folder, "results.jsonl")
        write(source, count)
        command = [Path(sys.executable).with_name("spanjudge"), "evaluate", source, "--output", output]
        environment = os.environ | environment | {"XDG_CACHE_HOME": folder}
        with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
        with output.open() as lines:
            assert status == 0 and sum(1 for _ in lines) == count
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def report(name: str, suffix: str, count: int, environment: dict[str, str]) -> None:
    small = count // 10
    (small_cpu, small_memory), (cpu, memory) = (measure(suffix, size, environment) for size in (small, count))
    print(
        f"{name:24}{count:>8,} rows {count / cpu:>6,.0f} rows per CPU-second {memory:>4.0f} MB;"
        f" against {small:,} rows: {cpu / small_cpu:.1f} times the CPU, {memory / small_memory:.2f} times the memory"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    count = parser.parse_args().rows
    for suffix in (".jsonl", ".json", ".csv"):
        report(f"checks, {suffix}", suffix, count, {})
    # It keeps no request, because a child's peak memory starts at its parent's.
    with ScriptedJudge(requests=deque(maxlen=0)) as judge:
        environment = {"SPANJUDGE_JUDGE__MODEL": "scripted", "SPANJUDGE_JUDGE__BASE_URL": judge.url}
        report("scripted judge, .jsonl", ".jsonl", count // 10, environment)


if __name__ == "__main__":
    main()
