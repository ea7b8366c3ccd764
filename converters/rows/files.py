"""Streams the rows of a JSON Lines, JSON or CSV file."""

import csv
import gzip
import json
import re
import zlib
from collections.abc import Collection, Generator, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

from converters.rows.cells import column_name
from converters.values import loads

MAX_ROW_CHARACTERS = 64 * 2**20
TABLE_SUFFIXES = (".csv", ".tsv")
CONTENT_COLUMNS = frozenset({"messages", "conversation", "query", "response", "actions", "tool_calls"})

_CHUNK = 2**16
_HEADER_WITHIN_LINES = 20
_TOO_LONG = f"the row is longer than {MAX_ROW_CHARACTERS:,} characters"
_NOT_UTF8 = "is not UTF-8 text; save the file as UTF-8"
_INVALID_BYTE = re.compile("[\udc80-\udcff]")
_OPENS_DOCUMENT = re.compile(r"\s*(\[\s*[{\]]|\{[ \t]*\n)")
_OBJECT_ON_ONE_LINE = re.compile(r"\s*\{.*\}[ \t]*\n\s*\{")
_BETWEEN_ROWS = re.compile(r"[\s,]*")


class DatasetError(Exception):
    """No row of this file can be read."""


@dataclass(frozen=True, slots=True)
class FileRow:
    """A row with its file and line. One that could not be read has a problem in place of a value."""

    where: str
    value: Any = None
    problem: str | None = None


def format_suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_rows(path: Path, columns: Collection[str] = ()) -> Generator[FileRow, None, None]:
    """`columns` are those, besides the standard ones, by which a table's header is known."""
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        # Invalid bytes pass through as surrogates, so that they spoil their own row and no other.
        with opener(path, "rt", encoding="utf-8-sig", errors="surrogateescape") as file:
            head = file.read(_CHUNK)
            if "\0" in head[:8]:
                raise DatasetError(f"{path} {_NOT_UTF8} (CSV, JSON or JSON Lines)")
            suffix = format_suffix(path)
            if suffix in TABLE_SUFFIXES:
                yield from _table(path, _lines(head, file), CONTENT_COLUMNS.union(columns))
            elif _OPENS_DOCUMENT.match(head) or (suffix == ".json" and not _OBJECT_ON_ONE_LINE.match(head)):
                yield from _document(path, head, file)
            else:
                for number, line in enumerate(_lines(head, file), 1):
                    if line.strip():
                        yield from _parse(f"{path}:{number}", line)
    except (OSError, EOFError, zlib.error) as error:
        raise DatasetError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


def _lines(head: str, file: TextIO) -> Iterator[str]:
    """Of a line past the limit, only enough is kept to show that it is."""
    read = partial(file.readline, MAX_ROW_CHARACTERS + 1)
    *whole, partial_line = head.split("\n")
    yield from (line + "\n" for line in whole)
    line = partial_line + read()
    while line:
        yield line
        while line and not line.endswith("\n"):
            line = read()
        line = read()


def _is_utf8(text: str) -> bool:
    return text.isascii() or not _INVALID_BYTE.search(text)


def _stray(text: str) -> str | None:
    return "a code fence or a comment is no row; remove it" if text.lstrip().startswith(("```", "//", "#")) else None


def _parse(where: str, text: str) -> Iterator[FileRow]:
    if len(text) > MAX_ROW_CHARACTERS:
        yield FileRow(where, problem=_TOO_LONG)
        return
    if not _is_utf8(text):
        yield FileRow(where, problem=f"the row {_NOT_UTF8}")
        return
    try:
        value = loads(text.rstrip())
    except ValueError as error:
        yield FileRow(where, problem=_stray(text) or f"not valid JSON: {error}".replace(" line 1 column", " column"))
        return
    wrapped = value.get("rows", value.get("data")) if isinstance(value, dict) else None
    if isinstance(wrapped, list) and CONTENT_COLUMNS.isdisjoint(value) and all(type(row) is dict for row in wrapped):
        yield from (FileRow(f"{where}, item {number}", row) for number, row in enumerate(wrapped, 1))
    else:
        yield FileRow(where, value)


def _document(path: Path, text: str, file: TextIO) -> Iterator[FileRow]:
    """The items of an array, or objects one after another, without holding the file in memory."""
    find_end = json.JSONDecoder(strict=False).raw_decode
    line, counted, start, in_array = 1, 0, 0, False
    while True:
        start = _BETWEEN_ROWS.match(text, start).end()  # type: ignore[union-attr]
        line += text.count("\n", counted, start)
        counted = start
        if text.startswith("]" if in_array else "[", start):
            start, in_array = start + 1, not in_array
            continue
        try:
            end = find_end(text, start)[1]
        except (ValueError, RecursionError) as error:
            pending = len(text) - start
            if pending <= MAX_ROW_CHARACTERS and (more := file.read(max(pending, _CHUNK))):
                text, counted, start = text[start:] + more, 0, 0
                continue
            if not pending:
                problem = "the file ends before its array is closed"
            elif isinstance(error, json.JSONDecodeError):
                line += text.count("\n", start, error.pos)
                problem = _stray(text[start:]) or f"not valid JSON ({error.msg})"
                problem += f", or {_TOO_LONG}" * (pending > MAX_ROW_CHARACTERS)
            else:
                problem = "the row is nested too deeply or holds too long a number"
            if pending or in_array:
                yield FileRow(f"{path}:{line}", problem=problem + "; the rest of the file was not read" * bool(pending))
            return
        yield from _parse(f"{path}:{line}", text[start:end])
        start = end


def _table(path: Path, lines: Iterator[str], known: frozenset[str]) -> Iterator[FileRow]:
    csv.field_size_limit(MAX_ROW_CHARACTERS)
    top = list(islice(lines, _HEADER_WITHIN_LINES))
    if not "".join(top).strip():
        return
    above, separator, header = _find_header(path, top, known)
    reader = csv.reader(chain(top[above + 1 :], lines), delimiter=separator, skipinitialspace=True, strict=True)
    while True:
        where = f"{path}:{above + 2 + reader.line_num}"
        try:
            cells = [cell.strip() for cell in next(reader)]
        except StopIteration:
            return
        except csv.Error as error:
            last = above + 1 + reader.line_num
            yield FileRow(where, problem=f"not valid CSV through line {last} ({error}); check its quotation marks")
            continue
        if not any(cells):
            continue
        if len(cells) < len(header) or any(cells[len(header) :]):
            problem = f"{len(cells)} cells under {len(header)} columns; quote a cell with {separator!r} or a line break"
            yield FileRow(where, problem=_stray(cells[0]) or problem)
        elif not all(map(_is_utf8, cells)):
            yield FileRow(where, problem=f"the row {_NOT_UTF8}")
        else:
            yield FileRow(where, {name: cell for name, cell in zip(header, cells, strict=False) if name})


def _find_header(path: Path, top: list[str], known: frozenset[str]) -> tuple[int, str, list[str]]:
    """The line and separator that name the most known columns, so that a title above the table is passed over."""
    candidates = [
        (above, separator, [column_name(cell) for cell in cells])
        for above, line in enumerate(top)
        for separator in ",;\t|"
        for cells in csv.reader([line[:_CHUNK]], delimiter=separator, skipinitialspace=True)
    ]
    above, separator, header = max(candidates, key=lambda candidate: len(known.intersection(candidate[2])))
    if known.isdisjoint(header):
        raise DatasetError(
            f"{path} has no header with query and response, or messages, in its first {_HEADER_WITHIN_LINES} lines; "
            "rename its columns or name them in a data_mapping"
        )
    if repeated := next((name for name in header if name and header.count(name) > 1), None):
        raise DatasetError(f"{path}:{above + 1}: two columns are named {repeated}")
    while not header[-1]:
        header.pop()
    return above, separator, header
