"""Foundry's `data_mapping`: which of a row's columns each criterion is given."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from converters.rows.cells import RowError, column_name, is_blank
from converters.rows.records import TRANSCRIPT_COLUMNS, Columns, inputs_of, is_withheld, record_of
from converters.schema import Conversation, Message, Missing
from converters.values import as_text, mapping
from evaluators.compiling import Compiled
from evaluators.criteria import CriteriaError
from evaluators.subjects import Subject, at_level, graded, last_text, steps_of

_REFERENCE = re.compile(r"\{\{\s*(.*?)\s*\}\}")
_OUTPUT_TEXT = "sample.output_text"
_SAMPLES = (_OUTPUT_TEXT, "sample.output_items", "sample.tool_calls", "sample.tool_definitions")
_TURN_COLUMNS = ("query", "response", "actions", "tool_calls")
# A row may lack these, as it may without a mapping.
_STANDARD_COLUMNS = (*TRANSCRIPT_COLUMNS, "context", "ground_truth", "expected_actions")


@dataclass(slots=True)
class View:
    """What a criterion is given. Criteria with equal views share a call to the judge."""

    subject: Subject
    inputs: Columns


def row_at_level(subject: Subject, level: str | None) -> Subject:
    """Chat logs often end on the user's goodbye. The turn to score is then the last one that has an answer."""
    if level == "turn" and isinstance(subject, Conversation) and subject.trace_id is None:
        messages = list(subject.messages)
        while messages and messages[-1].role not in ("assistant", "tool"):
            messages.pop()
        subject = subject.model_copy(update={"messages": messages or subject.messages})
    return at_level(subject, level)


class Row:
    """One row, read once for each different choice of its columns."""

    def __init__(self, columns: Columns, row_id: str, tool_errors: re.Pattern[str] | None) -> None:
        self.columns = columns
        self._id = row_id
        self._tool_errors = tool_errors
        self._read: list[tuple[Columns, Subject]] = []

    def subject(self, replaced: Columns) -> Subject:
        """Raises RowError."""
        for known, subject in self._read:
            if known == replaced:
                return subject
        subject = record_of(self._base(replaced) | replaced, self._id, self._tool_errors)
        self._read.append((replaced, subject))
        return subject

    def fullest(self) -> Subject:
        """For the checks, which have no mapping: the reading with the most calls, then the most definitions."""
        try:
            self.subject({})
        except RowError:
            if not self._read:
                raise
        if len(self._read) == 1:
            return self._read[0][1]
        _, subject = max(self._read, key=lambda r: (len(steps_of(r[1])), len(r[1].tool_definitions), len(r[0])))
        return subject

    def _base(self, replaced: Columns) -> Columns:
        """The row without the columns that would take precedence over those replaced."""
        columns = self.columns
        if "messages" in replaced:
            return {name: value for name, value in columns.items() if name not in _TURN_COLUMNS}
        if not replaced.keys().isdisjoint(_TURN_COLUMNS) and not is_blank(columns.get("messages")):
            with suppress(RowError):
                columns = row_at_level(self.subject({}), "turn").model_dump(mode="json")
            if "query" in replaced:
                columns = {name: value for name, value in columns.items() if name != "messages"}
        return columns | {"response": None} if "actions" in replaced else columns


class DataMapping:
    def __init__(self, criterion: Compiled) -> None:
        self._templates = {column_name(name): template for name, template in criterion.data_mapping.items()}
        self._level = criterion.level
        if self._level is None and not self._templates.keys().isdisjoint(("messages", *_TURN_COLUMNS)):
            self._level = "conversation" if "messages" in self._templates else "turn"
        for reference in self._references():
            if reference not in _SAMPLES and not reference.startswith("item."):
                known = ", ".join(("item.COLUMN", *_SAMPLES))
                raise CriteriaError(f"criterion {criterion.name!r}: data_mapping knows {known}, not {reference!r}")
            if criterion.judged and is_withheld(_column(reference)):
                raise CriteriaError(f"criterion {criterion.name!r}: labels and meta are never shown to a judge")

    @property
    def columns(self) -> list[str]:
        """The names that a table's header may have for the mapping's sake."""
        return [name for path in map(_column, self._references()) for name in (path, path.partition(".")[0])]

    def view(self, row: Row) -> View:
        """Raises RowError."""
        values, text_only = {}, False
        for name, template in self._templates.items():
            whole = _REFERENCE.fullmatch(template.strip()) if template.count("{{") == 1 else None
            if whole is None:
                values[name] = _REFERENCE.sub(lambda found: _as_filling(self._resolve(found[1], row)), template)
            elif whole[1] in _SAMPLES and whole[1] not in row.columns and name in TRANSCRIPT_COLUMNS:
                # Nothing is generated here: the sample is the response that the row records.
                text_only |= whole[1] == _OUTPUT_TEXT and "tool_calls" not in self._templates
            elif _column(whole[1]) != name or name not in _STANDARD_COLUMNS:
                values[name] = self._resolve(whole[1], row)
        replaced = {name: value for name, value in values.items() if name in TRANSCRIPT_COLUMNS}
        subject = row.subject(replaced)
        # A record from telemetry stays whole, so that it scores as it did online.
        if text_only and subject.trace_id is None and steps_of(turn := row_at_level(subject, "turn")):
            answer = Message(role="assistant", content=last_text(graded(turn), "assistant"))
            remedy = "Map response to {{sample.output_items}}."
            missing = [*turn.missing, Missing.TOOL_CALLS]
            subject = turn.model_copy(update={"response": [answer], "missing": missing, "remedy": remedy})
        return View(row_at_level(subject, self._level), inputs_of(row.columns | values))

    def _references(self) -> Iterator[str]:
        for template in self._templates.values():
            yield from _REFERENCE.findall(template)

    def _resolve(self, reference: str, row: Row) -> Any:
        columns, path = row.columns, _column(reference)
        if path in columns:
            return columns[path]
        if reference == _OUTPUT_TEXT:
            return last_text(graded(row.subject({})), "assistant")
        first, *inner = reference.removeprefix("item.").split(".")
        try:
            value = columns[column_name(first)]
            for key in inner:
                value = value[int(key)] if isinstance(value, list) else mapping(value)[key]
        except (LookupError, ValueError):
            raise RowError(f"the row has no {reference.removeprefix('item.')}, which data_mapping names") from None
        return value


def _column(reference: str) -> str:
    return column_name(reference.removeprefix("item."))


def _as_filling(value: Any) -> str:
    return "" if is_blank(value) else as_text(value)
