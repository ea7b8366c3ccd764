"""Joins each tool call with the result that the model saw, and with the span that ran it."""

from collections import deque
from collections.abc import Callable
from typing import Any

import orjson
from msgspec import Struct

from converters.content.items import GAP, UNKNOWN, Call, Execution, Item, Result, Said

Entry = Said | Call | Result


class Pairing(Struct):
    """Takes items in order. Ids may be absent, or reused from step to step."""

    unanswered: int = 0
    _by_id: dict[str | None, deque[Call]] = {}
    # The calls that the model last asked for at once, and those by name once a result without a known id needs that.
    _step: list[Call] = []
    _by_name: dict[str | None, deque[Call]] | None = None

    def add(self, items: list[Item]) -> list[Entry]:
        """The items less gaps and less the results that found their call."""
        entries: list[Entry] = []
        in_step = False
        for item in items:
            if type(item) is Said:
                entries.append(item)
            elif type(item) is Call:
                if not in_step:
                    self._step, self._by_name = [], None
                    item.opens_step = in_step = True
                self._step.append(item)
                self._by_id.setdefault(item.id, deque()).append(item)
                self.unanswered += 1
                entries.append(item)
            elif type(item) is Result:
                in_step = False
                if not self.answer(item):
                    entries.append(item)
        return entries

    def answer(self, result: Result) -> bool:
        if result.id is not None and result.id in self._by_id:
            waiting = self._by_id[result.id]
        else:
            waiting = self._named(result.name)
            if result.id is not None and waiting and waiting[-1].id is not None:
                return False
        while waiting:
            if (call := waiting.popleft()).result is None:
                call.result = result
                self.unanswered -= 1
                return True
        return False

    def _named(self, name: str | None) -> deque[Call]:
        if self._by_name is None:
            self._by_name = {None: deque(self._step)}
            for call in self._step:
                self._by_name.setdefault(call.name, deque()).append(call)
        return self._by_name.get(name) or self._by_name[None]


def match_by_id(steps: list[list[Entry]], executions: list[Execution]) -> list[Execution]:
    """Returns the executions that found no call. A call that was run again keeps its last run."""
    waiting: dict[str | None, deque[Call]] = {}
    for step in steps:
        for entry in step:
            if type(entry) is Call:
                waiting.setdefault(entry.id, deque()).append(entry)
    left = []
    for execution in executions:
        same = waiting.get(execution.id) if execution.id else None
        if same is None:
            left.append(execution)
        else:
            (same.popleft() if len(same) > 1 else same[0]).execution = execution
    return left


def match_by_likeness(calls: list[Call], executions: list[Execution]) -> list[Execution]:
    """For one step's executions without a usable id. Their start times do not give the order of the calls."""
    for of_call, of_execution in _LIKENESSES:
        if not executions:
            break
        waiting: dict[Any, deque[Call]] = {}
        for call in calls:
            if call.execution is None:
                waiting.setdefault(of_call(call), deque()).append(call)
        left = []
        for execution in executions:
            if same := waiting.get(of_execution(execution)):
                same.popleft().execution = execution
            else:
                left.append(execution)
        executions = left
    return executions


def _key(value: Any) -> Any:
    try:
        return orjson.dumps(value, option=orjson.OPT_SORT_KEYS) if value not in (UNKNOWN, GAP) else None
    except TypeError:
        return None


_LIKENESSES: tuple[tuple[Callable[[Call], Any], Callable[[Execution], Any]], ...] = (
    (
        lambda call: (call.name, _key(call.arguments), _key(call.result and call.result.value)),
        lambda execution: (execution.name, _key(execution.arguments), _key(execution.value)),
    ),
    (lambda call: (call.name, _key(call.arguments)), lambda execution: (execution.name, _key(execution.arguments))),
    (lambda call: call.name, lambda execution: execution.name),
)
