"""Results as `gen_ai.evaluation.result` span events and log events."""

from functools import cache
from importlib.metadata import version

from opentelemetry.logs import LogRecord, SeverityNumber
from opentelemetry.sdk.logs import ReadableLogRecord
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import NonRecordingSpan, SpanContext, TraceFlags, set_span_in_context

from collector.export.report import Report, Reported
from collector.store.packing import digest
from converters.otlp import OWN_SCOPE

EVENT_NAME = "gen_ai.evaluation.result"


def to_span(report: Report) -> ReadableSpan:
    """An ended span takes no more events, so they go on a child of it."""
    span_id = digest(*sorted(reported.id for reported in report.results), size=8).hex()
    at = int(report.time * 1e9)
    return ReadableSpan(
        name="evaluation",
        context=_context(report.trace_id, span_id),
        parent=_context(report.trace_id, report.span_id),
        resource=_resource(),
        attributes=report.subject,
        events=[Event(EVENT_NAME, _attributes(report, reported), at) for reported in report.results],
        start_time=at,
        end_time=at,
        instrumentation_scope=_scope(),
    )


def to_log_records(report: Report) -> list[ReadableLogRecord]:
    context = set_span_in_context(NonRecordingSpan(_context(report.trace_id, report.span_id)))
    at = int(report.time * 1e9)
    return [
        ReadableLogRecord(
            LogRecord(
                timestamp=at,
                observed_timestamp=at,
                context=context,
                severity_number=SeverityNumber.INFO,
                attributes=_attributes(report, reported),
                event_name=EVENT_NAME,
            ),
            _resource(),
            _scope(),
        )
        for reported in report.results
    ]


def _attributes(report: Report, reported: Reported) -> dict[str, str | float]:
    result = reported.result
    attributes = {
        "gen_ai.evaluation.name": result.evaluator,
        "gen_ai.evaluation.score.label": result.label,
        "gen_ai.evaluation.score.value": None if result.score is None else float(result.score),
        "gen_ai.evaluation.explanation": result.reason or None,
        "error.type": str(result.details.get("error_type", "_OTHER")) if result.label == "error" else None,
        "spanjudge.result.id": reported.id,
        "spanjudge.evaluator.version": result.version,
        "spanjudge.threshold": None if result.threshold is None else float(result.threshold),
        "spanjudge.level": result.level,
        "spanjudge.sample": reported.sample,
        "spanjudge.judge.model": result.model,
        **report.subject,
    }
    return {name: value for name, value in attributes.items() if value is not None}


def _context(trace_id: str, span_id: str) -> SpanContext:
    return SpanContext(int(trace_id, 16), int(span_id, 16), is_remote=False, trace_flags=TraceFlags(TraceFlags.SAMPLED))


@cache
def _resource() -> Resource:
    return Resource.create({"service.name": "spanjudge"}).merge(OTELResourceDetector().detect())


@cache
def _scope() -> InstrumentationScope:
    return InstrumentationScope(OWN_SCOPE, version("spanjudge"))
