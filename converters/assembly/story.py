"""One turn's transcript while it is being put together."""

from typing import Literal

from msgspec import Struct

from converters.assembly.calls import ModelCall
from converters.assembly.pairing import Entry
from converters.content.items import Said
from converters.schema import Missing


class Story(Struct):
    query: list[Entry] = []
    response: list[Entry] = []
    missing: set[Missing] = set()
    status: Literal["completed", "failed", "cancelled", "paused"] = "completed"
    error: str | None = None
    # The calls of the agent's own loop, without retries and side calls such as titles and query rewrites.
    calls: list[ModelCall] = []
    # The tool calls that an earlier run or an earlier trace made.
    inherited: list[Entry] = []

    @property
    def answer(self) -> str | None:
        last = self.response[-1] if self.response else None
        return last.text if type(last) is Said and last.role == "assistant" else None
