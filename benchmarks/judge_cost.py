"""What a turn costs: the size of its request to the judge, and our CPU for checking and judging it.

    python -m benchmarks.judge_cost [ROWS.jsonl]

The file's first row is used; without one, a made-up turn with two tool calls. The judge is scripted and runs in a
process of its own. CPU is also given as a ratio to sending the same request with the openai client's defaults.
"""

import asyncio
import json
import multiprocessing
import sys
import time
import timeit
from collections.abc import Awaitable, Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import openai
import uvloop

from converters.rows.records import columns_of, record_of
from evaluators.checks import run_checks
from evaluators.criteria import Criterion, default_criteria
from evaluators.judge.settings import JudgeSettings
from evaluators.subjects import Subject
from evaluators.suite import Suite
from tests.evaluators.transcripts import WEATHER, agent, call, result, turn
from tests.scripted_judge import ScriptedJudge

IN_FLIGHT = 200
ROUNDS = 5


def sample_turn() -> Subject:
    report = "Mild and dry, with a light wind from the west. " * 14
    forecast = WEATHER | {"name": "forecast"}
    steps = call(), result(report), call("forecast", id="c2"), result(report, id="c2")
    return turn(*steps, agent(report), tool_definitions=[WEATHER, forecast])


def serve(pipe: Connection) -> None:
    with ScriptedJudge(delay=0.3) as judge:
        pipe.send(judge.url)
        pipe.recv()


async def cpu_ms_per_call(one_call: Callable[[], Awaitable[object]]) -> float:
    async def repeat(times: int) -> None:
        for _ in range(times):
            await one_call()

    await asyncio.gather(*(repeat(1) for _ in range(IN_FLIGHT)))
    started = time.process_time()
    await asyncio.gather(*(repeat(ROUNDS) for _ in range(IN_FLIGHT)))
    return (time.process_time() - started) / (IN_FLIGHT * ROUNDS) * 1e3


def microseconds(work: Callable[[], object]) -> float:
    return min(timeit.repeat(work, number=200, repeat=15)) / 200 * 1e6


async def request_for(subject: Subject, criteria: list[Criterion]) -> list[dict[str, Any]]:
    with ScriptedJudge() as judge:
        suite = Suite(criteria, JudgeSettings(model="scripted", base_url=judge.url))
        await suite.evaluate(subject)
        await suite.aclose()
    return [request.body for request in judge.requests]


async def measure(title: str, subject: Subject, criteria: list[Criterion], url: str) -> None:
    bodies = await request_for(subject, criteria)
    if not bodies:
        print(f"{title}: nothing to ask")
        return
    messages = sum(len(message["content"]) for body in bodies for message in body["messages"])
    schemas = sum(len(json.dumps(body["response_format"])) for body in bodies)
    scores = sum(len(body["response_format"]["json_schema"]["schema"]["required"]) for body in bodies)
    suite = Suite(criteria, JudgeSettings(model="scripted", base_url=url))
    ours = await cpu_ms_per_call(lambda: suite.evaluate(subject))
    await suite.aclose()
    async with openai.AsyncOpenAI(base_url=url, api_key="none") as client:
        plain = await cpu_ms_per_call(lambda: client.chat.completions.create(**bodies[0]))
    print(f"{title}: {len(bodies)} call, {scores} judged scores")
    print(f"  {messages + schemas:,} characters ({messages:,} of messages, {schemas:,} of schema)")
    print(
        f"  {ours:.2f} ms of CPU a turn, {ours / scores:.2f} ms a score, {ours / plain:.2f} times a plain client call"
    )
    print(f"  {microseconds(lambda: suite.estimate_tokens(subject)):.0f} microseconds to estimate its tokens")


async def main(subject: Subject, url: str) -> None:
    print(f"four checks: {microseconds(lambda: run_checks(subject)):.1f} microseconds")
    await measure("both composites", subject, default_criteria(), url)
    await measure("groundedness alone", subject, [Criterion(evaluator_name="groundedness")], url)


if __name__ == "__main__":
    rows = [json.loads(Path(path).read_bytes().splitlines()[0]) for path in sys.argv[1:2]]
    ours, theirs = multiprocessing.Pipe()
    server = multiprocessing.Process(target=serve, args=(theirs,), daemon=True)
    server.start()
    uvloop.run(main(record_of(columns_of(rows[0]), "1") if rows else sample_turn(), ours.recv()))
    ours.send("stop")
    server.join()
