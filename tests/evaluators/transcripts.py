"""Short ways to write turns, and to run a suite on them."""

import asyncio

from converters.schema import Conversation, Turn
from evaluators.criteria import Criterion, default_criteria
from evaluators.judge.settings import JudgeSettings
from evaluators.suite import Suite

WEATHER = {
    "name": "weather",
    "description": "Today's weather in a city.",
    "parameters": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
}


def user(text):
    return {"role": "user", "content": text}


def agent(text):
    return {"role": "assistant", "content": text}


def call(name="weather", arguments=..., id="c1", **fields):
    arguments = {"city": "Oslo"} if arguments is ... else arguments
    part = {"type": "tool_call", "tool_call_id": id, "name": name, "arguments": arguments, **fields}
    return {"role": "assistant", "content": [part]}


def result(value="4 degrees", id="c1", status=None):
    part = {"type": "tool_result", "tool_result": value, "status": status}
    return {"role": "tool", "tool_call_id": id, "content": [part]}


def turn(*response, **fields):
    """By default a good turn from telemetry, with one tool call."""
    defaults = {
        "id": "t1",
        "trace_id": "ab" * 16,
        "query": [{"role": "system", "content": "You report the weather."}, user("How warm is Oslo?")],
        "response": response or [call(), result(), agent("It is 4 degrees.")],
        "tool_definitions": [WEATHER],
        "tool_definitions_complete": True,
    }
    return Turn(**defaults | fields)


def conversation(*messages, **fields):
    return Conversation(**{"id": "c", "messages": messages, "tool_definitions": [WEATHER]} | fields)


def criterion(evaluator, name="", **parameters):
    return Criterion(name=name, evaluator_name=str(evaluator), initialization_parameters=parameters)


def suite_for(judge, *criteria, cache=None, **settings):
    criteria = [criterion(item) if isinstance(item, str) else item for item in criteria] or default_criteria()
    if judge:
        settings = {"model": "scripted", "base_url": judge.url} | settings
    return Suite(criteria, JudgeSettings(**settings), cache)


def run(suite, work):
    async def main():
        try:
            return await work()
        finally:
            await suite.aclose()

    return asyncio.run(main())


def evaluate(judge, subject, *criteria, inputs=None, **settings):
    """The results by evaluator."""
    suite = suite_for(judge, *criteria, **settings)
    return {each.evaluator: each for each in run(suite, lambda: suite.evaluate(subject, inputs=inputs)).results}


def labels(results):
    return {name: each.label for name, each in results.items()}
