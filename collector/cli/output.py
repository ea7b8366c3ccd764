"""The file behind `--output`."""

import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from collector.errors import UserError
from evaluators.api import RowResult
from evaluators.flat import FlatWriter

STANDARD_OUTPUT = Path("-")


@contextmanager
def writing(path: Path, inputs: Iterable[Path], replaces: Callable[[], bool] = lambda: True) -> Iterator[TextIO]:
    """The new file takes an earlier one's place only once it is whole, and only if `replaces` then says so."""
    if path == STANDARD_OUTPUT:
        sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
        yield sys.stdout
        return
    if path.exists() and any(each.exists() and path.samefile(each) for each in inputs):
        raise UserError(f"--output {path} is one of the inputs; name another file")
    try:
        if path.exists() and not path.is_file():  # a pipe or a device, which cannot be replaced
            with path.open("w", encoding="utf-8", newline="") as file:
                yield file
            return
        target = path.resolve()
        draft = target.with_name(f".{target.name}.{os.getpid()}.partial")
        try:
            with draft.open("x", encoding="utf-8", newline="") as file:
                if target.exists():
                    shutil.copymode(target, draft)
                yield file
            if not target.exists() or replaces():
                draft.replace(target)
            else:
                print(f"spanjudge: the run came to nothing, so {path} was left as it was", file=sys.stderr)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from None


@contextmanager
def row_writer(file: TextIO, suffix: str, evaluators: Sequence[str]) -> Iterator[Callable[[RowResult], None]]:
    """CSV or a JSON array if the suffix says so, else JSON Lines."""
    if suffix.lower() == ".csv":
        table = FlatWriter(file, evaluators)
        yield lambda row: table.write({"id": row.id, "error": row.error}, row.results)
    elif suffix.lower() == ".json":
        separators = iter(["\n"])
        file.write("[")
        yield lambda row: print(next(separators, ",\n"), row.model_dump_json(), sep="", end="", file=file)
        file.write("\n]\n")
    else:
        yield lambda row: print(row.model_dump_json(), file=file)
