"""Users' own evaluators, written as Python functions."""

import asyncio
import importlib.util
import inspect
import json
import math
import sys
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from numbers import Real
from pathlib import Path
from typing import Any

from converters.schema import Missing
from evaluators.checks import lacking
from evaluators.criteria import CriteriaError
from evaluators.results import Verdict
from evaluators.rubric import digest
from evaluators.subjects import Subject, all_messages, as_json, graded, last_text, steps_of
from evaluators.triage import given

TIMEOUT_SECONDS = 30
CALLS_AT_ONCE = 16

# The arguments that a function can ask for by name, and what each depends on.
_SUPPLIED: dict[str, tuple[Any, tuple[Missing, ...]]] = {
    "turn": (lambda subject: subject, ()),
    "conversation": (lambda subject: subject, ()),
    "query": (lambda subject: last_text(all_messages(subject), "user"), (Missing.USER_MESSAGE,)),
    "response": (lambda subject: last_text(graded(subject), "assistant"), (Missing.ANSWER,)),
    "messages": (all_messages, (Missing.USER_MESSAGE, Missing.ANSWER)),
    "tool_calls": (lambda subject: [step.call for step in steps_of(subject)], (Missing.TOOL_CALLS,)),
    "tool_definitions": (lambda subject: subject.tool_definitions, (Missing.TOOL_DEFINITIONS,)),
}


class UserFunction:
    def __init__(self, path: Path, name: str, parameters: dict[str, Any]) -> None:
        try:
            self.digest = digest(path.read_bytes(), name, parameters)
        except OSError as error:
            raise CriteriaError(f"{path}: {error.strerror}") from None
        function = getattr(_import(path), name, None)
        if not callable(function):
            raise CriteriaError(f"{path} has no function {name}; write FILE.py:FUNCTION")
        self._function = function
        self._fixed = parameters
        # Its own threads, so that a slow function holds up nothing else. Waiting for one is not timed.
        self._threads = ThreadPoolExecutor(CALLS_AT_ONCE, name)
        self._turns = asyncio.Semaphore(CALLS_AT_ONCE)
        signature = inspect.signature(function)
        try:
            signature.bind_partial(**parameters)
        except TypeError as error:
            raise CriteriaError(f"{path}:{name} {error}") from None
        self._wanted = [
            parameter
            for parameter in signature.parameters.values()
            if parameter.name not in parameters
            and parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        ]

    async def __call__(
        self, subject: Subject, inputs: Mapping[str, Any], worst_and_best: tuple[float, float]
    ) -> Verdict:
        arguments = dict(self._fixed)
        # The function may change what it is given.
        subject = subject.model_copy(deep=True)
        for parameter in self._wanted:
            if parameter.name in _SUPPLIED:
                supply, depends_on = _SUPPLIED[parameter.name]
                if lack := lacking(subject, *depends_on):
                    return Verdict(None, lack)
                arguments[parameter.name] = supply(subject)
            elif (value := given(subject, inputs, parameter.name)) is not None:
                arguments[parameter.name] = value
            elif parameter.default is parameter.empty:
                supplied = ", ".join(_SUPPLIED)
                return Verdict(None, f"There is no input {parameter.name}. Always supplied: {supplied}.")
        try:
            async with self._turns, asyncio.timeout(TIMEOUT_SECONDS):
                returned = await asyncio.get_running_loop().run_in_executor(self._threads, self._call, arguments)
                return _verdict(await returned if inspect.isawaitable(returned) else returned, worst_and_best)
        except Exception as error:
            return Verdict(None, f"The function failed: {error!r}"[:300], error="evaluator_error")

    def _call(self, arguments: dict[str, Any]) -> Any:
        try:
            return self._function(**arguments)
        except SystemExit as error:  # it would end the event loop
            raise RuntimeError("it called exit") from error


def _import(path: Path) -> object:
    name = f"spanjudge_user_{digest(path.resolve(), path.read_bytes())}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        if spec is None or spec.loader is None:
            raise CriteriaError(f"{path} is not a Python file")
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except Exception as error:
            del sys.modules[name]
            raise CriteriaError(f"{path} cannot be imported: {error!r}") from None
    return sys.modules[name]


def _verdict(returned: Any, worst_and_best: tuple[float, float]) -> Verdict:
    if isinstance(returned, tuple):
        returned = dict(zip(("score", "reason"), returned, strict=True))
    fields = dict(returned) if isinstance(returned, Mapping) else {"score": returned}
    score = fields.pop("score" if "score" in fields else "passed")
    if isinstance(score, bool):
        score = worst_and_best[score]
    elif isinstance(score, Real) and math.isfinite(score):
        score = score if isinstance(score, int) else float(score)
    elif score is not None:
        raise TypeError(f"expected a boolean, a finite number or None, not {type(score).__name__}")
    return Verdict(score, str(fields.pop("reason", "")), json.loads(as_json(fields)))
