"""Results as CSV, one row each turn, under Foundry's flat keys."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

from converters.values import as_text
from evaluators.results import Result

_SUFFIXES = ("", "_score", "_result", "_passed", "_reason", "_status", "_threshold", "_properties")
_STATUS = {"pass": "completed", "fail": "completed", "not_applicable": "skipped", "error": "error"}
# A spreadsheet that splits on semicolons or tabs starts a new cell after one, or after a line break.
_FORMULA = re.compile(r"""(?:^|(?<=[;\t\r\n]))(?=[ "]*[=+\-@\uff1d\uff0b\uff0d\uff20])|^(?=[\t\r\n])""")


class Writable(Protocol):
    def write(self, text: str, /) -> object: ...


class FlatWriter:
    """Writes the header at once, then a row for each call of `write`.

    `evaluators` are names as in `Result.evaluator`. `columns` come first, and are filled from each row's `fields`.
    """

    def __init__(self, file: Writable, evaluators: Sequence[str], columns: Sequence[str] = ("id", "error")) -> None:
        self._writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        self._evaluators = evaluators
        self._columns = columns
        self._write([*columns, *(key + suffix for key in _flat_names(evaluators) for suffix in _SUFFIXES)])

    def write(self, fields: Mapping[str, Any], results: Iterable[Result]) -> None:
        by_evaluator = {result.evaluator: result for result in results}
        cells = [fields.get(column) for column in self._columns]
        for evaluator in self._evaluators:
            cells += _cells(result) if (result := by_evaluator.get(evaluator)) else [None] * len(_SUFFIXES)
        self._write(cells)

    def _write(self, cells: list[Any]) -> None:
        self._writer.writerow(map(_inert, cells))


def _inert(cell: Any) -> Any:
    if cell is None or isinstance(cell, int | float):
        return cell
    # JSON can spell a semicolon another way, and so reads back unchanged.
    return _FORMULA.sub("'", cell if isinstance(cell, str) else as_text(cell).replace(";", r"\u003b"))


def _flat_names(evaluators: Sequence[str]) -> list[str]:
    """A component goes by its own name, unless something else in the file has that name too."""
    short = []
    for evaluator in evaluators:
        criterion, _, component = evaluator.rpartition(".")
        short.append(component if criterion in evaluators else evaluator)
    uses = Counter(short)
    return [name if uses[name] == 1 else evaluator for name, evaluator in zip(short, evaluators, strict=True)]


def _cells(result: Result) -> list[Any]:
    status, details = _STATUS[result.label], result.details or None
    return [result.score, result.score, result.label, result.passed, result.reason, status, result.threshold, details]
