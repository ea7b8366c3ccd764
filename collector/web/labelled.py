"""Compares verdicts with the labels in a file that a request brings."""

import threading
from collections.abc import Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from collector.runtime import Runtime
from collector.web.scoring import MAX_ROWS, choose, score
from collector.web.visit import Refused
from converters.rows.cells import RowError
from converters.rows.files import DatasetError, FileRow, read_rows
from converters.rows.records import columns_of
from evaluators.checks import CHECKS
from evaluators.compiling import NAVIGATION
from evaluators.labels import Comparison, labels_of
from evaluators.rubric import built_in_names

_FORMATS = ("jsonl", "json", "csv", "tsv")


def compare(runtime: Runtime, params: Mapping[str, str], body: bytes, gone: threading.Event) -> dict[str, Any]:
    rows = _read(body, params.get("format") or "jsonl")
    labels: set[str] = set()
    for row in rows:
        with suppress(RowError):
            labels.update(labels_of(columns_of(row.value)))
    chosen = choose(runtime, _evaluators_for(labels, runtime), None)
    comparison, problems = Comparison({}), []
    for row, scored in zip(rows, score(runtime, rows, chosen, None, gone), strict=True):
        try:
            if scored.error:
                problems.append(scored.error)
            else:
                comparison.add(str(scored.id), columns_of(row.value), scored.results)
        except RowError as error:
            problems.append(f"{row.where}: {error}")
    return {"evaluators": comparison.reports(), "unmet_labels": comparison.unmet(labels), "bad_rows": problems}


def _read(body: bytes, suffix: str) -> list[FileRow]:
    if suffix not in _FORMATS:
        raise Refused(f"format must be one of {', '.join(_FORMATS)}")
    with TemporaryDirectory(prefix="spanjudge-") as folder:
        path = Path(folder, f"labelled.{suffix}")
        path.write_bytes(body)
        try:
            rows = list(islice(read_rows(path, ("id", "labels")), MAX_ROWS + 1))
        except DatasetError as error:
            raise Refused(str(error).replace(str(path), "the file")) from None
    if len(rows) > MAX_ROWS:
        raise Refused(f"the file has over {MAX_ROWS:,} rows; give it to spanjudge calibrate", 413)
    return [FileRow(row.where.replace(f"{path}:", "line "), row.value, row.problem) for row in rows]


def _evaluators_for(labels: set[str], runtime: Runtime) -> list[str]:
    """The criteria in use that yield a label's name; for any other label, the evaluator that it is named after."""
    if not labels:
        raise Refused('no row has labels, such as "labels": {"groundedness": true}')
    in_use = {
        name: criterion.name
        for criterion in runtime.suite.criteria
        for series in criterion.series
        for name in (series.metric, series.evaluator)
    }
    others = [*CHECKS, NAVIGATION, *(built_in_names() if runtime.settings.judge.model else ())]
    known = {name: name for name in others} | in_use
    if not (wanted := sorted({known[label] for label in labels if label in known})):
        raise Refused(f"nothing here scores {', '.join(sorted(labels))[:300]}; judged evaluators need judge.model")
    return wanted
