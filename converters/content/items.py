"""The flat, mutable form in which transcripts are worked on before they become canonical messages."""

from enum import Enum
from typing import Any, Final, Literal

from msgspec import Struct

Role = Literal["system", "developer", "user", "assistant"]


class Absent(Enum):
    UNKNOWN = "a value that was not recorded, which differs from null"
    GAP = "stands in a list for whatever was cut or dropped there"


UNKNOWN: Final = Absent.UNKNOWN
GAP: Final = Absent.GAP


class Said(Struct, eq=False):
    role: Role
    text: str | None


class Result(Struct, eq=False):
    id: str | None
    name: str | None
    value: Any = UNKNOWN
    # None where nothing says how the call went.
    status: Literal["ok", "failed", "denied"] | None = None
    # Its message had an id and no content, which some instrumentations also write for an empty string.
    blank: bool = False
    # Its shape must flag a failure, but may leave a success unflagged.
    flags_only_failure: bool = False


class Call(Struct, eq=False):
    id: str | None
    name: str
    arguments: Any = UNKNOWN
    hosted: bool = False
    # False where only a tool's span tells of the call.
    requested: bool = True
    # The first of the calls that the model asked for at once.
    opens_step: bool = False
    result: Result | None = None
    execution: "Execution | None" = None


class Execution(Struct, eq=False):
    """What a tool's, a retriever's or a sub-agent's own span says about a call."""

    id: str | None
    name: str
    arguments: Any = UNKNOWN
    value: Any = UNKNOWN
    hosted: bool = False
    start: int = 0
    end: int = 0
    ending: str | None = None
    error: str | None = None


Item = Said | Call | Result | Absent
