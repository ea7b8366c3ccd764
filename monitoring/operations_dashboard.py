"""Is spanjudge itself keeping up, and what does it cost?"""

from typing import Any

from grafana_foundation_sdk.builders import dashboard, prometheus, stat, timeseries

from monitoring.grafana import add_row, describe, finish, last_value, lines, new_dashboard, query, rate, select, steps


def build() -> dict[str, Any]:
    board = new_dashboard("Operations", "Ingest, backlog, the judge and its budget.")
    add_row(board, dashboard.Row("Now"), _now())
    for title, panels in {
        "Ingest": _ingest(),
        "Scoring": _scoring(),
        "Judge": _judge(),
        "Delivery and resources": _rest(),
    }.items():
        add_row(board, dashboard.Row(title), [panel.min(0).span(8) for panel in panels])
    return finish(board)


def _shared(metric: str, by: str = "", where: str = "") -> str:
    """A gauge read from the store, which every replica reports alike."""
    return f"max by ({by}) ({select(metric, where)})"


def _quantiles(histogram: str, by: str = "") -> list[prometheus.Dataquery]:
    buckets = rate(f"{histogram}_bucket", ", ".join(filter(None, ("le", by))))
    prefix = f"{{{{{by}}}}} " if by else ""
    return [query(f"histogram_quantile({q / 100}, {buckets})", f"{prefix}p{q}") for q in (50, 95)]


def _now() -> list[stat.Panel]:
    def tile(title: str, description: str, unit: str, expr: str) -> stat.Panel:
        panel = describe(stat.Panel(), title, description, unit, query(expr))
        return panel.reduce_options(last_value()).thresholds(steps("text")).height(4).span(4)

    return [
        tile(
            "Replicas up", "Replicas that reach the store.", "none", f"sum({select('spanjudge_store_up')})"
        ).thresholds(steps("red", (1, "green"))),
        tile("Spans", "Spans acknowledged each second.", "cps", rate("spanjudge_spans_received_total")),
        tile("Turns", "Turns checked each minute.", "cpm", f"60 * {rate('spanjudge_turns_total')}"),
        tile(
            "Oldest work",
            "Past 5 minutes, results are left out of pass rates.",
            "s",
            _shared("spanjudge_backlog_age_seconds"),
        ).thresholds(steps("green", (60, "orange"), (300, "red"))),
        tile(
            "Judged",
            "The share of new conversations that go to the judge.",
            "percentunit",
            _shared("spanjudge_sampling_rate", where='kind="effective"'),
        ),
        tile(
            "Tokens, last hour", "Of all replicas.", "short", _shared("spanjudge_budget_tokens", where='kind="spent"')
        ),
    ]


def _ingest() -> list[timeseries.Panel]:
    return [
        lines(
            "Received",
            "What was stored and acknowledged, and the turns found in it.",
            "cps",
            query(rate("spanjudge_spans_received_total"), "spans"),
            query(rate("spanjudge_log_records_received_total"), "log records"),
            query(rate("spanjudge_turns_total"), "turns"),
        ),
        lines(
            "Requests by outcome",
            "Senders retry after overloaded and unavailable. Most other refusals lose the request.",
            "reqps",
            query(rate("spanjudge_requests_total", "outcome"), "{{outcome}}"),
        ),
        lines(
            "Spans left out",
            "Late spans came after their turn was scored. Own spans are spanjudge's results, sent back to it.",
            "cps",
            query(rate("spanjudge_spans_dropped_total", "reason"), "{{reason}}"),
        ),
    ]


def _scoring() -> list[timeseries.Panel]:
    return [
        lines(
            "Skips by reason",
            "Traces and turns that were not scored, or not judged. The review pages give each trace's reason.",
            "cps",
            query(rate("spanjudge_skipped_total", "reason"), "{{reason}}"),
        ),
        lines(
            "Time to score",
            "From the arrival of a turn's last span to its results, with the wait for the turn to settle.",
            "s",
            *_quantiles("spanjudge_time_to_score_seconds", "stage"),
        ),
        lines(
            "Results",
            "An error or a missing input is never a failure, and is in no pass rate.",
            "cps",
            query(rate("spanjudge_evaluations_total", "result"), "{{result}}"),
        ),
        lines("Backlog", "Work that waits.", "short", query(_shared("spanjudge_backlog", "queue"), "{{queue}}")),
        lines(
            "Backlog age",
            "How long the oldest item is overdue.",
            "s",
            query(_shared("spanjudge_backlog_age_seconds", "queue"), "{{queue}}"),
        ),
        lines(
            "Sampling rate",
            "The budget lowers the effective rate from the configured one.",
            "percentunit",
            query(_shared("spanjudge_sampling_rate", "kind"), "{{kind}}"),
        ),
    ]


def _judge() -> list[timeseries.Panel]:
    return [
        lines("Judge latency", "The time one call takes.", "s", *_quantiles("spanjudge_judge_duration_seconds")),
        lines(
            "Judge calls and errors",
            "Work is kept and retried when the judge is unavailable. An invalid reply gives no verdict.",
            "reqps",
            query(rate("spanjudge_judge_calls_total", "outcome"), "{{outcome}}"),
        ),
        lines(
            "Tokens an hour",
            "The current pace, beside the budget and what the last hour took of it. Cached tokens are part of input.",
            "short",
            query(f"3600 * {rate('spanjudge_judge_tokens_total', 'kind')}", "{{kind}}"),
            query(f"3600 * {rate('spanjudge_judge_cached_tokens_total')}", "cached"),
            query(f"{_shared('spanjudge_budget_tokens', 'kind')} < +Inf", "{{kind}}"),
        ),
    ]


def _rest() -> list[timeseries.Panel]:
    return [
        lines(
            "Export and forwarding",
            "Failed deliveries are retried. Dropped ones are lost.",
            "cps",
            query(rate("spanjudge_exports_total", "destination, outcome"), "{{destination}} {{outcome}}"),
        ),
        lines(
            "Store",
            "At the limit, the oldest turns are deleted.",
            "bytes",
            query(f"{_shared('spanjudge_store_bytes', 'kind')} < +Inf", "{{kind}}"),
        ),
        lines(
            "Turns deleted",
            "Deletion by size means that turns are kept for less than retention.days.",
            "cps",
            query(rate("spanjudge_turns_removed_total", "reason"), "{{reason}}"),
        ),
        lines(
            "CPU",
            "Cores in use.",
            "short",
            query(_ours(rate("process_cpu_seconds_total", "job, instance")), "{{instance}}"),
        ),
        lines("Memory", "Resident.", "bytes", query(_ours(select("process_resident_memory_bytes")), "{{instance}}")),
    ]


def _ours(expr: str) -> str:
    """Every program exports `process_*`, and "All" matches every job."""
    return f"{expr} and on (job, instance) {select('spanjudge_store_up')}"
