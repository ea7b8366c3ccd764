"""Task navigation efficiency: the calls made against the calls expected."""

import json
from collections import Counter
from contextlib import suppress
from typing import Any, NamedTuple

from converters.rows.cells import RowError, structure
from converters.schema import Missing
from converters.values import decoded
from evaluators.checks import lacking
from evaluators.results import Verdict
from evaluators.subjects import UNNAMED, Subject, ending_of, graded, steps_of

MODES = ("exact_match", "in_order_match", "any_order_match")

_FORMS = "expected_actions must be a list of names, of {name, arguments}, or the pair [names, {name: arguments}]"


class Action(NamedTuple):
    name: str
    # In comparable form. None, in an expected action, matches any arguments.
    arguments: str | None

    def matches(self, actual: "Action") -> bool:
        return self.name == actual.name and self.arguments in (None, actual.arguments)


def parse_expected(value: Any) -> list[Action]:
    """Raises ValueError for anything but the three forms, or a cell that spells one."""
    value = _decoded(value)
    if not isinstance(value, list | tuple) or not value:
        raise ValueError(f"{_FORMS}, and not empty")
    if len(value) == 2 and isinstance(value[0], list | tuple) and isinstance(value[1], dict):
        names, by_name = value[0], {str(name).strip(): arguments for name, arguments in value[1].items()}
        if not names or not all(isinstance(name, str) for name in names):
            raise ValueError(_FORMS)
        value = [{"name": name, "arguments": by_name.get(name.strip()) or {}} for name in names]
    return [_expected_action(item) for item in value]


def _expected_action(item: Any) -> Action:
    fields = item if isinstance(item, dict) else {"name": item}
    name, arguments = fields.get("name"), _decoded(fields.get("arguments", fields.get("parameters")))
    if not isinstance(name, str) or not name.strip() or not isinstance(arguments, dict | None):
        raise ValueError(_FORMS)
    return Action(name.strip(), None if arguments is None else _comparable(arguments))


def _decoded(value: Any) -> Any:
    if isinstance(value, str):
        with suppress(RowError):
            return structure(value, "expected_actions")
    return value


def _comparable(arguments: Any) -> str:
    """Values compare as text, because expectations are often written as strings: 5, 5.0 and "5" are one value."""
    if not isinstance(arguments, dict):
        return repr(arguments)
    return _json({str(name): _text(value) for name, value in arguments.items()})


def _text(value: Any) -> str:
    if isinstance(value, str):
        return {"True": "true", "False": "false", "None": "null"}.get(value, value)
    return _json(value)


def _json(value: Any) -> str:
    whole = json.loads(json.dumps(value, default=str), parse_float=_number)
    return json.dumps(whole, sort_keys=True)


def _number(text: str) -> int | float:
    number = float(text)
    return int(number) if number.is_integer() else number


def navigate(subject: Subject, expected: list[Action], mode: str) -> Verdict:
    with_arguments = any(action.arguments is not None for action in expected)
    if lack := lacking(subject, Missing.TOOL_CALLS, *([Missing.TOOL_ARGUMENTS] if with_arguments else [])):
        return Verdict(None, lack)
    if subject.status in ("paused", "cancelled") and ending_of(graded(subject)) != "answer":
        return Verdict(None, f"The run was {subject.status} before its path was complete.")
    actual = [
        Action(step.call.name.strip(), _comparable(decoded(step.call.arguments) or {}) if with_arguments else None)
        for step in steps_of(subject)
        if step.call.name != UNNAMED
    ]
    unmatched = _unmatched(expected, actual)
    matched = len(expected) - len(unmatched)
    if mode == "exact_match":
        passed = len(expected) == len(actual) and all(map(Action.matches, expected, actual))
    elif mode == "in_order_match":
        remaining = iter(actual)
        passed = all(any(map(action.matches, remaining)) for action in expected)
    else:
        passed = not unmatched
    precision, recall = (matched / len(actual), matched / len(expected)) if matched else (0.0, 0.0)
    reason = f"{matched} of {len(expected)} expected steps are among the {len(actual)} taken."
    if unmatched:
        reason += f" Not taken as expected: {', '.join(unmatched)[:300]}."
    elif not passed:
        reason += " Extra steps are not allowed." if mode == "exact_match" and precision < 1 else " The order differs."
    details = {
        "matching_mode": mode,
        "precision_score": precision,
        "recall_score": recall,
        "f1_score": 2 * precision * recall / (precision + recall) if matched else 0.0,
    }
    return Verdict(int(passed), reason, details)


def _unmatched(expected: list[Action], actual: list[Action]) -> list[str]:
    """Actions that name their arguments choose first, so that the others cannot take their match."""
    exact = Counter(action for action in expected if action.arguments is not None)
    taken = Counter(actual)
    spare = Counter(action.name for action in (taken - exact).elements())
    loose = Counter(action.name for action in expected if action.arguments is None)
    return [action.name for action in (exact - taken).elements()] + list((loose - spare).elements())
