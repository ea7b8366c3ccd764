"""Loads the recordings, whole or taken apart into single spans and log records."""

from functools import cache
from pathlib import Path

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from converters.assembly import Options
from converters.files import read_turns
from converters.otlp.files import read_pieces

FOLDER = Path(__file__).parent.parent / "recordings"
NAMES = sorted(str(path.relative_to(FOLDER)) for path in FOLDER.glob("*/*"))


def _fail(problem):
    raise AssertionError(problem)


@cache
def turns(name):
    return list(read_turns([FOLDER / name], Options(), _fail))


@cache
def pieces(name):
    return list(read_pieces([FOLDER / name], _fail))


@cache
def singles(name):
    """`(trace id, logs, a serialised request)` for each span and log record."""
    found = []
    for piece in pieces(name):
        kind, groups, scopes, items = (
            (ExportLogsServiceRequest, "resource_logs", "scope_logs", "log_records")
            if piece.logs
            else (ExportTraceServiceRequest, "resource_spans", "scope_spans", "spans")
        )
        for group in getattr(kind.FromString(piece.data), groups):
            for scope in getattr(group, scopes):
                for item in getattr(scope, items):
                    single = kind(
                        **{groups: [{"resource": group.resource, scopes: [{"scope": scope.scope, items: [item]}]}]}
                    )
                    found.append((piece.trace_id, piece.logs, single.SerializeToString()))
    return found
