"""Reads OTLP files: protobuf, JSON and JSON Lines, gzipped or not, as SDKs and the Collector write them."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from converters.otlp import (
    DecodeError,
    Piece,
    Split,
    decode_logs,
    decode_traces,
    json_encoding,
    split_logs,
    split_traces,
)

MAX_FILE_BYTES = 2**30
_OTLP_JSON = re.compile(r'\s*\[?\s*\{\s*"resource_?(spans|logs|metrics)"', re.IGNORECASE)
_OTLP_KEY = re.compile(r'"resource_?(spans|logs|metrics)"\s*:', re.IGNORECASE)
_TEXT_SUFFIXES = {".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".txt", ".md", ".yaml", ".yml"}

OnProblem = Callable[[str], None]


def is_otlp(path: Path) -> bool:
    """Tells telemetry from dataset rows by how the file begins. A folder is telemetry if any file in it is."""
    if path.is_dir():
        return any(map(is_otlp, _files_in(path)))
    try:
        with _open(path) as file:
            head = file.read(4096)
    except (OSError, EOFError, zlib.error):
        return False
    return bool(_OTLP_JSON.match(_text(head))) or _is_protobuf(path, head)


def read_pieces(paths: Iterable[Path], on_problem: OnProblem) -> Iterator[Piece]:
    """A file or a line that cannot be read is reported, and the rest go on."""
    for given in paths:
        files = list(filter(is_otlp, _files_in(given))) if given.is_dir() else [given]
        if not files:
            on_problem(f"{given}: no OTLP files in this folder")
        for path in files:
            try:
                for split in _splits(path, on_problem):
                    if split.invalid:
                        on_problem(f"{path}: {split.invalid} spans have an invalid trace or span id")
                    yield from split.pieces
            except (OSError, EOFError, zlib.error, ValueError) as error:
                on_problem(f"{path}: {getattr(error, 'strerror', None) or error}")


def _files_in(folder: Path) -> list[Path]:
    found = (path for path in folder.rglob("*") if path.is_file())
    return sorted(path for path in found if not any(part[0] == "." for part in path.relative_to(folder).parts))


def _open(path: Path) -> io.BufferedIOBase:
    file = path.open("rb")
    if file.peek(2)[:2] != b"\x1f\x8b":
        return file
    unzipped = gzip.GzipFile(fileobj=file)
    unzipped.myfileobj = file  # type: ignore[assignment]  # so that closing the one closes the other
    return unzipped


def _text(data: bytes) -> str:
    return data.decode(json.detect_encoding(data), errors="replace")


def _is_protobuf(path: Path, head: bytes) -> bool:
    """A request starts with field 1, after four bytes of length if the Collector wrote it."""
    if _TEXT_SUFFIXES & {suffix.lower() for suffix in path.suffixes}:
        return False
    starts_right = head[:1] == b"\n" or (head[:1] < b"\x05" and head[4:5] == b"\n")
    return starts_right and re.search(rb"[\x00-\x08\x0e-\x1f]", head) is not None


def _splits(path: Path, on_problem: OnProblem) -> Iterator[Split]:
    with _open(path) as file:
        data = bytearray()
        while chunk := file.read(2**20):
            data += chunk
            if len(data) > MAX_FILE_BYTES:
                raise ValueError(f"larger than {MAX_FILE_BYTES // 2**20} MiB; split it")
    if _is_protobuf(path, bytes(data[:4096])):
        for body in _frames(bytes(data)):
            yield split_logs(decode_logs(body)) if "logs" in path.name.lower() else split_traces(decode_traces(body))
    elif data.strip():
        yield from _json_splits(path, _text(bytes(data)), on_problem)


def _frames(data: bytes) -> Iterator[bytes]:
    if data[:1] == b"\n":
        yield data
        return
    position = 0
    while position < len(data):
        end = position + 4 + int.from_bytes(data[position : position + 4])
        if end > len(data):
            raise DecodeError("its last request is cut short")
        yield data[position + 4 : end]
        position = end


def _json_splits(path: Path, text: str, on_problem: OnProblem) -> Iterator[Split]:
    if not _OTLP_KEY.search(text):
        if text.strip() in ("", "{}"):
            return
        raise ValueError('not OTLP: neither protobuf nor JSON with "resourceSpans" or "resourceLogs"')
    lines = [(number, line) for number, line in enumerate(re.split(r"\r\n?|\n", text), 1) if line.strip()]
    is_json_lines = any(line.startswith("{") and line.rstrip().endswith("}") for _, line in lines[:3])
    for where, body in [(f"{path}:{n}", line) for n, line in lines] if is_json_lines else [(str(path), text)]:
        try:
            document = json_encoding.load(body.encode())
            for request in document if type(document) is list else [document]:
                yield split_traces(json_encoding.build(request, ExportTraceServiceRequest))
                yield split_logs(json_encoding.build(request, ExportLogsServiceRequest))
        except json_encoding.Malformed as error:
            on_problem(f"{where}: not OTLP/JSON: {error}")
