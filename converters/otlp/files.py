"""Reads OTLP files: protobuf, JSON and JSON Lines, gzipped or not, as SDKs and the Collector write them."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from converters.otlp import DecodeError, Piece, Split, json_encoding, split_request

# For one request: a line, a frame, or a file that is a single request. After decompression.
MAX_REQUEST_BYTES = 256 * 2**20
_HEAD_BYTES = 1024
_STARTS_AS_OTLP = re.compile(r'\s*\[?\s*\{\s*"resource_?(spans|logs|metrics)"', re.IGNORECASE)
_OTLP_KEY = re.compile(r"resource_?(spans|logs|metrics|profiles)", re.IGNORECASE)
_UNREADABLE = (OSError, EOFError, zlib.error, ValueError)

OnProblem = Callable[[str], None]


class Skipped(str):
    """A problem with some of the telemetry in a file, as against a file or a line that cannot be read."""


def is_otlp(path: Path) -> bool:
    """Tells telemetry from dataset rows by how the file begins. A folder is telemetry if any file in it is."""
    if path.is_dir():
        return any(map(is_otlp, files_in(path)))
    try:
        with _opened(path) as (head, _):
            return _is_protobuf(head) or bool(_STARTS_AS_OTLP.match(head.decode(json.detect_encoding(head), "replace")))
    except _UNREADABLE:
        return False


def read_pieces(paths: Iterable[Path], on_problem: OnProblem) -> Iterator[Piece]:
    """A file or a line that cannot be read is reported, and the rest go on."""
    for given in map(Path, paths):
        files = list(filter(is_otlp, files_in(given))) if given.is_dir() else [given]
        if not files:
            on_problem(f"{given}: no OTLP files in this folder")
        for path in files:
            try:
                for split in _splits(path, on_problem):
                    if split.invalid:
                        on_problem(Skipped(f"{path}: {split.invalid} spans lack a valid id (in JSON, ids are hex)"))
                    yield from split.pieces
            except _UNREADABLE as error:
                on_problem(f"{path}: {getattr(error, 'strerror', None) or error}")


def files_in(folder: Path) -> list[Path]:
    """At any depth, but for hidden files and folders, where editors keep copies."""
    found = (path for path in folder.rglob("*") if path.is_file())
    return sorted(path for path in found if not any(part[0] == "." for part in path.relative_to(folder).parts))


@contextmanager
def _opened(path: Path) -> Iterator[tuple[bytes, Any]]:
    """The file's first bytes and the whole file. It never seeks, so a pipe will do."""
    with path.open("rb") as raw:
        file: Any = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
        yield file.peek(_HEAD_BYTES)[:_HEAD_BYTES], file


def _is_protobuf(head: bytes) -> bool:
    """A request starts with field 1, after four bytes of length if the Collector wrote it. Text has no such tags."""
    starts_right = head[:1] == b"\n" or (head[:1] < b"\x09" and head[4:5] == b"\n")
    return starts_right and re.search(rb"[\x01-\x08\x0e-\x1f]", head) is not None


def _splits(path: Path, on_problem: OnProblem) -> Iterator[Split]:
    with _opened(path) as (head, file):
        if not _is_protobuf(head):
            text = io.TextIOWrapper(file, json.detect_encoding(head), errors="replace")
            yield from _json_splits(path, text, on_problem)
            return
        for body in [_bounded(file.read)] if head[:1] == b"\n" else _frames(file):
            yield _named_logs(body) if "logs" in path.name.lower() else split_request(body)


def _named_logs(body: bytes) -> Split:
    """The name may be `dialogs.pb`. Log records never pass for spans, whose first field is a trace id."""
    with suppress(DecodeError):
        if (split := split_request(body)).pieces:
            return split
    return split_request(body, logs=True)


def _bounded(read: Callable[[int], Any]) -> Any:
    data = read(MAX_REQUEST_BYTES + 1)
    if len(data) > MAX_REQUEST_BYTES:
        raise ValueError(f"a request in it is larger than {MAX_REQUEST_BYTES // 2**20} MiB")
    return data


def _frames(file: Any) -> Iterator[bytes]:
    while prefix := file.read(4):
        size = int.from_bytes(prefix)
        if size > MAX_REQUEST_BYTES or len(body := file.read(size)) < size:
            raise ValueError("a request in it is cut short, or its length is wrong")
        yield body


def _json_splits(path: Path, text: io.TextIOWrapper, on_problem: OnProblem) -> Iterator[Split]:
    lines = ((number, line) for number, line in enumerate(iter(lambda: _bounded(text.readline), ""), 1) if line.strip())
    first = list(islice(lines, 3))
    documents: Iterable[tuple[str, str]] = ((f"{path}:{number}", line) for number, line in chain(first, lines))
    if first and (first[0][1].lstrip()[0] == "[" or not any(_is_one_object(line) for _, line in first)):
        documents = [(str(path), "".join(line for _, line in first) + _bounded(text.read))]
    for where, document in documents:
        try:
            value = json_encoding.load(document.encode())
            for request in value if type(value) is list else [value]:
                traces = json_encoding.build(request, ExportTraceServiceRequest)
                if request and not any(map(_OTLP_KEY.fullmatch, request)):
                    raise json_encoding.Malformed('it has no "resourceSpans" or "resourceLogs"')
                yield split_request(traces.SerializeToString())
                yield split_request(
                    json_encoding.build(request, ExportLogsServiceRequest).SerializeToString(), logs=True
                )
        except (json_encoding.Malformed, DecodeError) as error:
            on_problem(f"{where}: not OTLP/JSON: {error}")


def _is_one_object(line: str) -> bool:
    return bool(_STARTS_AS_OTLP.match(line) or line.startswith("{")) and line.rstrip().endswith("}")
