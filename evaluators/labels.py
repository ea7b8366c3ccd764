"""Sets the labels in a dataset beside the verdicts on its rows."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from converters.rows.cells import RowError, is_blank, structure
from converters.rows.records import Columns
from converters.values import as_text, mapping
from evaluators.calibration import LabelledVerdict, calibrate
from evaluators.results import Result

_SPELLINGS = dict.fromkeys(("true", "pass", "yes", "1", "1.0"), True) | dict.fromkeys(
    ("false", "fail", "no", "0", "0.0"), False
)


@dataclass(slots=True)
class Pairing:
    """One evaluator against one label."""

    verdicts: list[LabelledVerdict] = field(default_factory=list)
    # Labelled rows that got `not_applicable` or `error`, and so say nothing about agreement.
    unscored: Counter[str] = field(default_factory=Counter)


def labels_of(columns: Columns) -> dict[str, bool]:
    """From the `labels` object, or from a table's `labels.NAME` columns. Raises RowError."""
    given = structure(columns.get("labels"), "labels") or {}
    if not isinstance(given, dict):
        raise RowError("labels must be an object, from an evaluator's name to true or false")
    flat = {name.removeprefix("labels."): value for name, value in columns.items() if name.startswith("labels.")}
    labels = {}
    for name, value in (given | flat).items():
        if not is_blank(value):
            if (label := _SPELLINGS.get(str(value).strip().lower())) is None:
                raise RowError(f"the label {name} must be true or false")
            labels[str(name)] = label
    return labels


class Comparison:
    """A label meets each result of its name. `aliases` sets an evaluator against a label of another name."""

    def __init__(self, aliases: Mapping[str, str]) -> None:
        self.pairings: defaultdict[tuple[str, str], Pairing] = defaultdict(Pairing)
        self._aliases = aliases

    def add(self, row_id: str, columns: Columns, results: Iterable[Result]) -> None:
        labels = labels_of(columns)
        task = mapping(columns.get("meta")).get("task", columns.get("meta.task", columns.get("conversation_id")))
        cluster = None if is_blank(task) else as_text(task)
        for result in results:
            alias = self._aliases.get(result.evaluator)
            names = (alias,) if alias else (result.evaluator, result.metric)
            if (name := next((name for name in names if name in labels), None)) is None:
                continue
            pairing = self.pairings[result.evaluator, name]
            if result.passed is None:
                pairing.unscored[result.label] += 1
            else:
                pairing.verdicts.append(
                    LabelledVerdict(
                        row_id, labels[name], result.passed, result.score, result.threshold, cluster, result.reason
                    )
                )

    def reports(self) -> list[dict[str, Any]]:
        """The calibration of each evaluator against its label, with the results that gave no verdict."""
        return [
            {
                "evaluator": evaluator,
                "label": label,
                "not_applicable": pairing.unscored["not_applicable"],
                "errors": pairing.unscored["error"],
                **dict(calibrate(pairing.verdicts)),
            }
            for (evaluator, label), pairing in sorted(self.pairings.items())
        ]

    def unmet(self, labels: Iterable[str]) -> list[str]:
        return sorted(set(labels) - {label for _, label in self.pairings})
