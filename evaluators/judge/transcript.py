"""The transcript as the judge sees it: redacted, unable to break out of its lines, and cut to fit.

Every entry is one line: our tag, then JSON in which `<` is escaped. So content can neither start a line nor form a
tag, be it ours or a chat template's.
"""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from itertools import takewhile
from typing import Any

from msgspec.structs import astuple

from converters.schema import Message, Missing, Text, ToolCall, Turn
from evaluators.judge.redaction import Rule, redact
from evaluators.rubric import Rubric
from evaluators.subjects import Subject, TurnCounter, all_messages, as_json, parts_of
from evaluators.triage import given

SHORTEST_ENTRY_BYTES = 240

_ESCAPES = {character.encode(): b"\\u%04x" % ord(character) for character in "<\x85\u2028\u2029"}
# Mistral's control tokens, such as [INST] and [/SYSTEM_PROMPT].
_BRACKET_TOKEN = re.compile(rb"\[(?=/?[A-Z_]{4,24}\])")
_CUT_NOTE = (
    b"<note>Text marked <cut> was removed to fit your context. The agent saw and wrote all of it. Never count "
    b"something as invented, missing or unfinished if it may have stood there."
)
_ABSENT_NOTE = (
    b"<note>Not recorded, in whole or in part: %b. That is no fault of the agent, and no sign that something was "
    b"invented or left undone."
)
_REDACTED_NOTE = (
    b"<note>We replaced sensitive values with numbered placeholders in brackets. The same placeholder is the same "
    b"value. Treat each as a real, well-formed value."
)
_ENDINGS = {
    "failed": b"<note>The run ended in an error here.",
    "paused": b"<note>The run paused here for a person's approval. What is still to come is no fault.",
    "cancelled": b"<note>The run was cancelled here. What is still to come is no fault.",
}


class Keep(IntEnum):
    """Entries are dropped in this order."""

    UNUSED_TOOL = 0
    HISTORY = 1
    STEP = 2
    SETTING = 3
    ALWAYS = 4


# The topic of the request and the graded steps, which every rubric weighs.
_CORE = "core"


@dataclass(slots=True)
class _Entry:
    tag: bytes
    keep: Keep
    value: Any = None
    # What it is to a rubric: one of its `depends_on`, `inputs` or `reads`. None for what a rubric can do without.
    topic: str | None = None
    # Encoded; empty for a line that is all ours.
    text: bytes = b""


@dataclass(frozen=True, slots=True)
class Fitted:
    text: str
    # How much was cut, for the result; None if nothing was.
    cut: dict[str, int] | None
    # The topics of the entries that were shortened or dropped.
    lost: frozenset[str | None] = frozenset()

    def hides_evidence(self, rubric: Rubric) -> bool:
        return rubric.weighs_evidence and not self.lost.isdisjoint(
            (_CORE, *rubric.depends_on, *rubric.inputs, *rubric.reads)
        )


class Transcript:
    def __init__(self, subject: Subject, inputs: Mapping[str, Any], reads: tuple[str, ...], rules: list[Rule]) -> None:
        counter = TurnCounter()
        self._entries = [*_setting(subject, inputs, reads), *_dialogue(subject, counter)]
        self.turns = None if isinstance(subject, Turn) else max(counter.number + 1, 1)
        self._notes = _notes(subject, reads)
        content = [entry for entry in self._entries if entry.value is not _OURS]
        for entry in content:
            entry.text = as_json(entry.value)
        if redacted := redact([entry.value for entry in content], [entry.text for entry in content], rules):
            self._notes.append(_REDACTED_NOTE)
            for entry, value in zip(content, redacted, strict=True):
                entry.text = as_json(value)
        defused = _defuse(b"\n".join([entry.text for entry in content])).split(b"\n")
        for entry, text in zip(content, defused, strict=False):
            entry.text = text
        self._whole = _join(self._notes, [entry.tag + entry.text for entry in self._entries])
        self.size = len(self._whole)

    def fit(self, budget: int) -> Fitted | None:
        """At most `budget` bytes, or None if not even the request and the answer can be shown.

        The longest entries lose their middle first, all down to one length: among unused tools if that is enough, else
        in the history too, else anywhere. After that whole entries go, the least needed and oldest first. The last
        request and answer may keep a quarter of the room each.
        """
        if self.size <= budget:
            return Fitted(self._whole.decode(), None)
        notes = [*self._notes, _CUT_NOTE]
        entries = self._entries
        room = budget - len(_join(notes, []))
        reserved = max(room // 4, SHORTEST_ENTRY_BYTES)

        def cost(entry: _Entry, length: int) -> int:
            if entry.keep > reach:
                length = len(entry.text)
            elif entry.keep is Keep.ALWAYS:
                length = max(length, reserved)
            return len(entry.tag) + min(len(entry.text), length) + 1

        for reach in (Keep.UNUSED_TOOL, Keep.HISTORY, Keep.ALWAYS):  # noqa: B007
            if (excess := sum(cost(entry, SHORTEST_ENTRY_BYTES) for entry in entries) - room) <= 0:
                break
        dropped: set[int] = set()
        for index in sorted(range(len(entries)), key=lambda index: entries[index].keep):
            if excess <= 0 or entries[index].keep is Keep.ALWAYS:
                break
            # One mark stands for each run of dropped entries.
            neighbours = (index - 1 in dropped) + (index + 1 in dropped)
            excess -= cost(entries[index], SHORTEST_ENTRY_BYTES) - _MARK_BYTES * (1 - neighbours)
            dropped.add(index)
        if excess > 0:
            return None
        kept = [entry for index, entry in enumerate(entries) if index not in dropped]
        room -= _MARK_BYTES * sum(index - 1 not in dropped for index in dropped)
        low, high = SHORTEST_ENTRY_BYTES, max(room, SHORTEST_ENTRY_BYTES)
        while low < high:
            middle = (low + high + 1) // 2
            low, high = (middle, high) if sum(cost(entry, middle) for entry in kept) <= room else (low, middle - 1)
        lines, shortened = [], []
        for index, entry in enumerate(entries):
            if index not in dropped:
                length = cost(entry, low) - len(entry.tag) - 1
                if length < len(entry.text):
                    shortened.append(index)
                lines.append(entry.tag + _shorten(entry.text, length))
            elif index - 1 not in dropped:
                lines.append(_DROPPED)
        text = _join(notes, lines)
        cut = {"bytes": self.size, "bytes_shown": len(text), "shortened": len(shortened), "dropped": len(dropped)}
        lost = frozenset(entries[index].topic for index in (*shortened, *dropped))
        return Fitted(text.decode(errors="ignore"), cut, lost)


_OURS = object()
_DROPPED = b"<cut entries>"
_MARK_BYTES = len(_DROPPED) + 1


def _join(notes: list[bytes], lines: list[bytes]) -> bytes:
    return b"\n".join([b"<transcript>", *lines, *notes, b"</transcript>"])


def _defuse(text: bytes) -> bytes:
    for character, escape in _ESCAPES.items():
        text = text.replace(character, escape)
    return _BRACKET_TOKEN.sub(rb"\\u005b", text)


def _shorten(text: bytes, length: int) -> bytes:
    if len(text) <= length:
        return text
    kept = length - len(b"<cut %d bytes>" % len(text))
    head = kept * 2 // 3
    return b"%b<cut %d bytes>%b" % (text[:head], len(text) - kept, text[head - kept :])


def _notes(subject: Subject, reads: tuple[str, ...]) -> list[bytes]:
    notes = [_ENDINGS[subject.status]] if subject.status in _ENDINGS else []
    # The judge reads a result's status off its text in any case.
    if kinds := [kind for kind in subject.missing if kind is not Missing.TOOL_STATUS]:
        absent = ", ".join(kind.replace("_", " ") for kind in kinds).encode()
        notes.append(_ABSENT_NOTE % absent)
    if "tool_definitions" in reads and not subject.tool_definitions_complete:
        notes.append(b"<note>The agent may have had tools that are not listed. An unlisted tool is no fault.")
    return notes


def _setting(subject: Subject, inputs: Mapping[str, Any], reads: tuple[str, ...]) -> Iterator[_Entry]:
    """Tools lead, then the system prompt, since they are the same for every turn of an agent and can be cached."""
    if "tool_definitions" in reads:
        called = {
            part.name for message in all_messages(subject) for part in parts_of(message) if type(part) is ToolCall
        }
        for tool in subject.tool_definitions:
            fields = {name: value for name, value in vars(tool).items() if value is not None}
            yield _Entry(b"<tool>", Keep.SETTING if tool.name in called else Keep.UNUSED_TOOL, fields)
    for name in reads:
        if name != "tool_definitions" and (value := given(subject, inputs, name)) is not None:
            tag = b"<context>" if name == "context" else b"<reference %b>" % name.encode()
            yield _Entry(tag, Keep.SETTING, value, name)


def _dialogue(subject: Subject, turns: TurnCounter) -> list[_Entry]:
    messages = all_messages(subject)
    history = len(subject.query) if isinstance(subject, Turn) else None
    entries: list[_Entry] = []
    # Short numbers in place of call ids, which cost tokens and are untrusted too.
    numbers: dict[str | None, int] = {}
    for index, message in enumerate(messages):
        if index == history:
            entries.append(_Entry(b"<graded>", Keep.ALWAYS, _OURS))
        if turns.opens_turn(message.role) and history is None:
            entries.append(_Entry(b"<turn %d>" % turns.number, Keep.STEP, _OURS))
        entries += _message(message, Keep.HISTORY if index < (history or 0) else Keep.STEP, numbers)
    if history == len(messages):
        entries.append(_Entry(b"<graded>", Keep.ALWAYS, _OURS))
    for tag in (b"<user>", b"<agent>"):
        last = next((entry for entry in reversed(entries) if entry.tag == tag), None)
        if last and (tag == b"<user>" or last.keep is Keep.STEP):
            last.keep, last.topic = Keep.ALWAYS, _CORE
    # What came after the last call cannot have been the source of any call.
    for entry in takewhile(lambda entry: not entry.tag.startswith((b"<call", b"<graded")), reversed(entries)):
        if entry.tag.startswith((b"<agent", b"<result")):
            entry.topic = Missing.ANSWER
    return entries


def _message(message: Message, keep: Keep, numbers: dict[str | None, int]) -> Iterator[_Entry]:
    role, call_id = message.role, message.tool_call_id
    topic = Missing.HISTORY if keep is Keep.HISTORY else _CORE
    if role in ("system", "developer"):
        keep, topic = Keep.SETTING, Missing.SYSTEM_PROMPT
    for part in parts_of(message):
        if isinstance(part, Text):
            if part.text:
                tag = {"assistant": b"<agent>", "tool": b"<result>"}.get(role) or b"<%b>" % role.encode()
                yield _Entry(tag, keep, part.text, topic)
        elif isinstance(part, ToolCall):
            call_id = part.tool_call_id
            number = numbers.setdefault(call_id, len(numbers) + 1)
            tag = b"<call %d%b>" % (number, b" built-in" if part.hosted else b"")
            yield _Entry(tag, keep, {"name": part.name, "arguments": _unwrapped(part.arguments)}, topic)
        else:
            number = numbers.setdefault(call_id, len(numbers) + 1)
            tag = b"<result %d%b>" % (number, b" " + part.status.encode() if part.status else b"")
            yield _Entry(tag, keep, _unwrapped(part.tool_result), topic)


def _unwrapped(value: Any) -> Any:
    """JSON in a string would be escaped twice, which costs tokens and hides its field names from redaction."""
    if type(value) is str and value.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(value, parse_constant=str)
    return value


def estimate_size(subject: Subject, reads: tuple[str, ...]) -> int:
    """About the transcript's bytes, without building it."""
    size = 200
    payloads: list[Any] = [vars(tool) for tool in subject.tool_definitions] if "tool_definitions" in reads else []
    for message in all_messages(subject):
        if isinstance(message.content, str):
            payloads.append(message.content)
        else:
            payloads += map(astuple, message.content)
        size += 8
    return size + len(as_json(payloads))
