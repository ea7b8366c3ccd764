"""The rows behind the paths on a command line."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from pathlib import Path

from collector.cli.convert import relax_garbage_collection
from collector.errors import UserError
from converters.assembly import Options
from converters.files import read_conversations, read_turns
from converters.otlp.files import files_in, is_otlp
from converters.rows.files import TABLE_SUFFIXES, DatasetError, FileRow, format_suffix, read_rows

_DATASET_SUFFIXES = (".jsonl", ".ndjson", ".json", *TABLE_SUFFIXES)


class Sources:
    """Raises UserError at once for a file that cannot be read at all, before anything is paid for."""

    def __init__(self, paths: Sequence[Path], columns: Collection[str], options: Options) -> None:
        self._columns = columns
        self._options = options
        self.telemetry: list[Path] = []
        # A trace may be spread over files, so telemetry is read together, where its first path stands (as None).
        self._order: list[Path | None] = []
        for path in paths:
            if not path.exists():
                raise UserError(f"{path}: no such file or folder")
            # Looking into a pipe would take its first rows.
            if _rereadable(path) and is_otlp(path):
                self._order += [] if self.telemetry else [None]
                self.telemetry.append(path)
            elif not path.is_dir():
                self._order.append(path)
            elif found := [file for file in files_in(path) if format_suffix(file) in _DATASET_SUFFIXES]:
                self._order += found
            else:
                raise UserError(f"{path}: no dataset or OTLP files in this folder")
        self.datasets = [path for path in self._order if path]
        for path in filter(_rereadable, self.datasets):
            self._try(path)

    @property
    def files(self) -> list[Path]:
        return self.datasets + [file for path in self.telemetry for file in (files_in(path) or [path])]

    def count(self) -> int | None:
        """By reading every row, so None where that would cost too much or use them up."""
        if self.telemetry or not all(map(_rereadable, self.datasets)):
            return None
        return sum(1 for _ in self.dataset_rows())

    def rows(self, *, conversations: bool) -> Iterator[FileRow]:
        """Everything, in the order of the paths."""
        for path in self._order:
            yield from self._dataset(path) if path else self.records(conversations=conversations)

    def dataset_rows(self) -> Iterator[FileRow]:
        for path in self.datasets:
            yield from self._dataset(path)

    def records(self, *, conversations: bool) -> Iterator[FileRow]:
        """The telemetry's turns or conversations, then what could not be converted."""
        read = read_conversations if conversations else read_turns
        problems: list[str] = []
        relax_garbage_collection()
        yield from (FileRow("OTLP", record) for record in read(self.telemetry, self._options, problems.append))
        yield from (FileRow("OTLP", problem=problem) for problem in problems)

    def _dataset(self, path: Path) -> Iterator[FileRow]:
        try:
            yield from read_rows(path, self._columns)
        except DatasetError as error:
            yield FileRow("the rest of a file", problem=str(error))

    def _try(self, path: Path) -> None:
        try:
            with closing(read_rows(path, self._columns)) as rows:
                if next(rows, None) is None:
                    raise UserError(f"{path} holds no rows")
        except DatasetError as error:
            raise UserError(str(error)) from None


def _rereadable(path: Path) -> bool:
    return path.is_file() or path.is_dir()
