"""Where `calibrate` gets its verdicts: from a run, from an earlier run's output, or from the store."""

import sys
from collections import defaultdict, deque
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path

from pydantic import ValidationError

from collector.cli.agreement import Agreement
from collector.cli.scoring import Run
from collector.cli.sources import Sources
from collector.cli.terminal import excerpt
from collector.errors import UserError
from collector.settings import Settings
from converters.rows.cells import RowError
from converters.rows.files import DatasetError, FileRow, read_rows
from converters.rows.records import columns_of, id_of
from evaluators.api import RowResult
from evaluators.calibration import calibrate
from evaluators.checks import CHECKS
from evaluators.compiling import NAVIGATION
from evaluators.labels import Comparison, labels_of
from evaluators.results import Result
from evaluators.rubric import built_in_names


class LabelledFiles:
    def __init__(self, paths: Sequence[Path], settings: Settings, compare: Sequence[str]) -> None:
        if odd := [each for each in compare if not all(each.partition("="))]:
            raise UserError(f"--compare {odd[0]}: write EVALUATOR=LABEL")
        if piped := [path for path in paths if path.exists() and not (path.is_file() or path.is_dir())]:
            raise UserError(f"{piped[0]}: labelled rows are read twice, so they must be in a file")
        self._aliases = dict(each.split("=", 1) for each in compare)
        self._settings = settings
        self._comparison = Comparison(self._aliases)
        self.bad_rows = 0
        self.sources = Sources(paths, ("id", "labels"), settings.conversion_options())
        self._labels: dict[str, None] = {}
        for row in self.sources.dataset_rows():
            with suppress(RowError):
                self._labels |= dict.fromkeys(labels_of(columns_of(row.value)))
        if not self._labels:
            raise UserError('no row has labels, such as "labels": {"groundedness": true}')

    def evaluators(self) -> list[str]:
        """What to run if the user names nothing: the configured criteria, or else what the labels are named after."""
        configured = [criterion.name for criterion in self._settings.testing_criteria or ()]
        built_in = [*built_in_names(), NAVIGATION] if self._settings.judge.model else [NAVIGATION]
        known = [*CHECKS, *(configured or built_in)]
        labelled = (name for label in self._labels if (name := label.partition(".")[0]) in known)
        compared = (name if name in configured else name.partition(".")[0] for name in self._aliases)
        if not (wanted := list(dict.fromkeys([*configured, *labelled, *compared]))):
            raise UserError(
                f"nothing here scores {', '.join(self._labels)}: set judge.model (SPANJUDGE_JUDGE__MODEL), "
                "or give --results FILE or --compare EVALUATOR=LABEL"
            )
        return wanted

    def against_run(self, run: Run) -> list[Agreement]:
        names = {name for evaluator in run.evaluators for name in (evaluator, self._aliases.get(evaluator))}
        if names.union(run.metrics).isdisjoint(self._labels):
            raise self._no_match()

        def on_row(row: FileRow, scored: RowResult) -> None:
            self.bad_rows += scored.error is not None
            if scored.results and isinstance(row.value, dict):
                self._add(row, str(scored.id), scored.results)

        run.go(on_row)
        return self._agreements()

    def against_file(self, path: Path, only: Collection[str]) -> list[Agreement]:
        """Rows meet by id, and in their order where an id is repeated."""
        earlier: defaultdict[str, deque[list[Result]]] = defaultdict(deque)
        for scored in _read_results(path):
            earlier[str(scored.id)].append([each for each in scored.results if _is_among(each.evaluator, only)])
        for number, row in enumerate(self.sources.dataset_rows(), 1):
            try:
                row_id = str(id_of(columns_of(row.value), number))
            except RowError as error:
                self._bad(row, row.problem or str(error))
                continue
            if earlier[row_id]:
                self._add(row, row_id, earlier[row_id].popleft())
            else:
                self._bad(row, f"{path} has no results for the id {row_id}")
        return self._agreements()

    def _add(self, row: FileRow, row_id: str, results: list[Result]) -> None:
        try:
            self._comparison.add(row_id, columns_of(row.value), results)
        except RowError as error:
            self._bad(row, str(error))

    def _bad(self, row: FileRow, problem: str) -> None:
        self.bad_rows += 1
        print(f"spanjudge: {excerpt(f'{row.where}: {problem}', 1000)}", file=sys.stderr)

    def _agreements(self) -> list[Agreement]:
        if not self._comparison.pairings:
            raise self._no_match()
        if unmet := self._comparison.unmet(self._labels):
            print(f"spanjudge: labels that no verdict met: {excerpt(', '.join(unmet))}", file=sys.stderr)
        return [Agreement(**report) for report in self._comparison.reports()]

    def _no_match(self) -> UserError:
        labels = excerpt(", ".join(self._labels))
        return UserError(f"no verdict meets a label ({labels}); to pair other names, give --compare EVALUATOR=LABEL")


def from_marks(settings: Settings, only: Collection[str]) -> list[Agreement]:
    from collector.store.marks import labelled_verdicts
    from collector.store.opening import open_store

    with closing(open_store(settings.store.get_secret_value())) as store, store.read() as connection:
        marked = labelled_verdicts(connection)
    found = [
        Agreement(**dict(calibrate(verdicts)), evaluator=key.evaluator, version=key.version)
        for key, verdicts in sorted(marked.items())
        if _is_among(key.evaluator, only)
    ]
    if not found:
        raise UserError("the store has no such marks; mark verdicts on the review pages, or name labelled files")
    return found


def _is_among(evaluator: str, names: Collection[str]) -> bool:
    """A composite's component is picked by the composite's name and by its own."""
    return not names or evaluator in names or any(part in names for part in evaluator.rsplit(".", 1))


def _read_results(path: Path) -> Iterator[RowResult]:
    try:
        for row in read_rows(path, ("id",)):
            try:
                yield RowResult.model_validate(row.value)
            except ValidationError:
                raise UserError(f"{row.where}: not a line of what `evaluate --output FILE.jsonl` writes") from None
    except DatasetError as error:
        raise UserError(str(error)) from None
