"""Alerts for when the pass rates cannot be relied on, because turns or verdicts are missing."""

from monitoring.rule import AGENT, UNBIASED, Rule, alert, page, record

_TURNS_OF_AGENT = page("/turns", *AGENT.split(", "), since="1h")


def rules() -> list[Rule]:
    return [*_turns_missing(), *_turns_not_scored(), *_service()]


def _turns_missing() -> list[Rule]:
    turns = "spanjudge:turns:increase30m"
    return [
        record(turns, f"sum by ({AGENT}) (increase(spanjudge_turns_total[30m]))"),
        alert(
            "AgentTurnsMissing",
            # An agent that was as quiet at this time yesterday keeps office hours.
            f"""
            (
              max_over_time({turns}[24h]) >= 30
              unless {turns} > 0
              unless {turns} offset 24h < 15
            )
            or (
              group(spanjudge_spans_received_total offset 30m)
              unless on () max_over_time({turns}[24h]) > 0
            )
            """,
            severity="warning",
            wait="2m",
            summary='No turns have arrived from {{ or $labels.agent "any agent" }} for 30 minutes.',
            turns_url=page("/turns", *AGENT.split(", "), since="24h"),
        ),
    ]


def _turns_not_scored() -> list[Rule]:
    def results(sample: str, result: str, by: str = AGENT) -> str:
        return f'sum by ({by}) (increase(spanjudge_evaluations_total{{{sample}, result=~"{result}"}}[30m]))'

    turns, judged = "spanjudge:turns:increase30m", "spanjudge:judged:increase30m"
    sampled = 'sample="random"'
    return [
        record(judged, f"max by ({AGENT}) (\n  {results(sampled, 'pass|fail', AGENT + ', evaluator')}\n)"),
        alert(
            "AgentTurnsNotScored",
            # No verdict of any kind; or a sample without one; or no sample where the day's share promises 30.
            f"""
            (
              {turns} >= 30
              unless {results(UNBIASED, "pass|fail")} > 0
            )
            or (
              (
                max by ({AGENT}) (
                  {results(sampled, "not_applicable|error", AGENT + ", evaluator")}
                ) >= 30
                or {turns} * sum_over_time({judged}[24h])
                  / (sum_over_time({turns}[24h]) > 0) >= 30
              )
              unless {judged} > 0
            )
            """,
            severity="warning",
            wait="5m",
            summary="Turns of {{ $labels.agent }} arrive, but have not been scored for 30 minutes.",
            turns_url=_TURNS_OF_AGENT,
        ),
    ]


def _share(part: str, whole: str, *, over: float, at_least: int, by: str = "", of: str = "") -> str:
    """The last 15 minutes' `part` of `whole`, where it is more than a stray event or two."""
    counted = f"sum by ({by}) (increase({part}[15m])) >= {at_least}"
    return f"({counted})\n  / on ({of}) group_left () sum by ({of}) (increase({whole}[15m])) > {over}"


def _service() -> list[Rule]:
    calls, results = "spanjudge_judge_calls_total", "spanjudge_evaluations_total"
    requests, exports = "spanjudge_requests_total", "spanjudge_exports_total"
    bad_calls = _share(f'{calls}{{outcome!="ok"}}', calls, over=0.2, at_least=3)
    bad_results = _share(
        f'{results}{{result="error", sample="random"}}',
        f'{results}{{result!="not_applicable", sample="random"}}',
        over=0.2,
        at_least=30,
    )
    failed_exports = _share(
        f'{exports}{{outcome="failed"}}', exports, over=0.5, at_least=3, by="destination", of="destination"
    )
    return [
        alert(
            "SpanjudgeDown",
            "absent(spanjudge_spans_received_total) or max(spanjudge_store_up) == 0",
            severity="critical",
            wait="5m",
            summary="No replica of spanjudge is being scraped, or none reaches the store.",
        ),
        alert(
            "SpanjudgeRequestsRefused",
            _share(
                f'{requests}{{outcome!="accepted", signal!="metrics"}}',
                f'{requests}{{signal!="metrics"}}',
                over=0.05,
                at_least=10,
                by="outcome",
            ),
            severity="warning",
            wait="10m",
            summary="{{ $value | humanizePercentage }} of OTLP requests are refused as {{ $labels.outcome }}.",
        ),
        alert(
            "SpanjudgeJudgeErrors",
            f"{bad_calls}\nor {bad_results}",
            severity="warning",
            wait="10m",
            summary="{{ $value | humanizePercentage }} of the judge's work ends without a verdict.",
            turns_url=page("/turns", result="error", since="1h"),
        ),
        alert(
            "SpanjudgeBacklogOld",
            "max by (queue) (spanjudge_backlog_age_seconds) > 300",
            severity="warning",
            wait="5m",
            summary="The {{ $labels.queue }} queue is {{ $value | humanizeDuration }} behind.",
        ),
        alert(
            "SpanjudgeBudgetSqueezesSample",
            """
            max(spanjudge_sampling_rate{kind="effective"})
              / max(spanjudge_sampling_rate{kind="configured"}) < 0.5
            """,
            severity="warning",
            wait="30m",
            summary="The token budget leaves {{ $value | humanizePercentage }} of the configured sample.",
        ),
        alert(
            "SpanjudgeExportFailing",
            f'{failed_exports}\nor sum by (destination) (increase({exports}{{outcome="dropped"}}[15m])) > 0',
            severity="warning",
            wait="10m",
            summary="Deliveries to {{ $labels.destination }}.endpoint fail or are dropped.",
        ),
    ]
