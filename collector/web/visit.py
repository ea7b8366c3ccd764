"""What a view is given: the service, a connection, and the request's parameters."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from sqlalchemy import Connection

from collector.errors import UserError
from collector.runtime import Runtime
from collector.store.agents import LABEL_LENGTH
from collector.store.browsing import Filter
from collector.store.packing import clipped
from evaluators.results import Label, Level

M = TypeVar("M", bound=BaseModel)

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_AGO = re.compile(r"(?:now-)?([0-9]+(?:\.[0-9]+)?)([smhdw])")
_EPOCH = re.compile(r"[0-9]{9,13}(\.[0-9]+)?")
# In 2096. A much later time would not fit a row number.
_LATEST = 4e9
_EVALUATOR_LENGTH = 400


class Refused(UserError):
    """A request that cannot be served, with the HTTP status that says why."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


class Elsewhere(NamedTuple):
    """What a page's view returns in order to send the browser on."""

    path: str
    params: Mapping[str, Any] | None = None


@dataclass
class Visit:
    runtime: Runtime
    connection: Connection
    # Of the query and of the path.
    params: Mapping[str, str]
    now: float
    body: bytes = b""

    def filter(self) -> Filter:
        return parse_filter(self.params, self.now)

    def number(self, name: str, most: int = 2**63 - 1) -> int | None:
        text = self.params.get(name, "")
        if text and not (re.fullmatch("[0-9]{1,19}", text) and 0 < int(text) <= most):
            raise Refused(f"{name} must be a whole number from 1 to {most}")
        return int(text) if text else None


def parse_filter(params: Mapping[str, str], now: float) -> Filter:
    """An empty value is any. Names are shortened as the store shortens them, so that the full name finds its turns."""
    given = {name: value for name, value in params.items() if value}
    values: dict[str, Any] = {
        name: clipped(given[name], _EVALUATOR_LENGTH if name == "evaluator" else LABEL_LENGTH)
        for name in ("service", "environment", "agent", "evaluator")
        if name in given
    }
    for name, choices in (("result", get_args(Label)), ("level", get_args(Level))):
        values[name] = given.get(name)
        if values[name] not in (None, *choices):
            raise Refused(f"{name} must be one of {', '.join(choices)}")
    values |= {name: _parse_time(name, given[name].strip(), now) for name in ("since", "until") if name in given}
    if values.get("since", -1) >= values.get("until", _LATEST):
        raise Refused("since must be earlier than until")
    return Filter(**values)


def parse_body(model: type[M], body: bytes) -> M:
    try:
        return model.model_validate_json(body)
    except ValidationError as error:
        first = error.errors()[0]
        raise Refused(f"{'.'.join(map(str, first['loc'])) or 'the body'}: {first['msg']}") from None


def parse_id(text: str, kind: str, digits: int) -> bytes:
    if not re.fullmatch(f"[0-9a-fA-F]{{{digits}}}", text):
        raise Refused(f"a {kind} id is {digits} hexadecimal digits")
    return bytes.fromhex(text)


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(round(seconds, 3), UTC)


def _parse_time(name: str, text: str, now: float) -> float:
    seconds = None
    if text == "now":
        seconds = now
    elif ago := _AGO.fullmatch(text):
        seconds = now - float(ago[1]) * _UNITS[ago[2]]
    elif _EPOCH.fullmatch(text):
        seconds = float(text) / 1000 if float(text) > 1e11 else float(text)
    else:
        with suppress(ValueError, OverflowError):
            # A plus that was not escaped in a URL arrives as a space.
            parsed = datetime.fromisoformat(re.sub(r"(?<=:\d\d) (?=\d\d:?\d\d$)", "+", text))
            seconds = parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp()
    if seconds is None:
        raise Refused(f"{name} must be an age such as 90m, 6h or 7d, an ISO 8601 time, or epoch milliseconds")
    return min(max(seconds, 1), _LATEST)
