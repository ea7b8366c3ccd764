"""The two alerts that page about an agent. monitoring/statistics.py decides; these say what was seen."""

from monitoring.rule import SERIES, Rule, alert, page

_AGENT_LEVEL = ("service", "environment", "agent", "level")
_SERIES = SERIES.split(", ")
_LINKED = ("service", "environment", "agent", "evaluator")
_SUBJECT = "{{ $labels.evaluator }} of {{ $labels.agent }}"


def rules() -> list[Rule]:
    links = {
        "turns_url": page("/turns", *_LINKED, result="fail", since="1h"),
        "changes_url": page("/changes", *_LINKED),
    }
    return [
        alert(
            "AgentPassRateDropped",
            # A sub-agent's trouble pages through the agent that calls it.
            f'max by ({SERIES}) (spanjudge:below{{reference="baseline", level!="sub_agent"}}) == 1',
            severity="critical",
            summary=f"The pass rate of {_SUBJECT} has dropped.",
            description=_description("spanjudge:drop_evidence", "spanjudge:baseline_pass_rate", "a baseline"),
            components=_components("spanjudge:drop_evidence", beyond_usual=True),
            **links,
        ),
        alert(
            "AgentPassRateUnderFloor",
            f'max by ({SERIES}) (spanjudge:below{{reference="floor"}}) == 1',
            severity="critical",
            summary=f"The pass rate of {_SUBJECT} is under its floor.",
            description=_description("spanjudge:floor_evidence", "spanjudge:floor_limit", "a floor"),
            components=_components("spanjudge:floor_evidence", beyond_usual=False),
            **links,
        ),
    ]


def _selector(variable: str, **sources: str) -> str:
    """Sets a template variable to matchers on the alert's labels. `%q` keeps a name from the telemetry a string."""
    matchers = ",".join(f"{label}=%q" for label in sources)
    values = " ".join(f"$labels.{source}" for source in sources.values())
    return f'{{{{- ${variable} := printf "{matchers}" {values} -}}}}'


def _in_strongest_window(evidence: str, body: str, otherwise: str = "") -> str:
    return "\n".join(
        [
            _selector("series", **{label: label for label in _SERIES}),
            f'{{{{- range printf "topk(1, {evidence}{{%s}})" $series | query -}}}}',
            "{{- $window := .Labels.window -}}",
            body,
            *(["{{- else -}}", otherwise] if otherwise else []),
            "{{- end -}}",
        ]
    )


def _description(evidence: str, reference: str, called: str) -> str:
    def value(metric: str, formatter: str) -> str:
        found = f'printf "max({metric}{{%s,window=%q}})" $series $window | query'
        return f"{{{{ range {found} }}}}{{{{ .Value | {formatter} }}}}{{{{ end }}}}"

    verdicts = value("spanjudge:verdicts", 'printf "%.0f"')
    passed, expected = (value(metric, "humanizePercentage") for metric in ("spanjudge:pass_rate", reference))
    return _in_strongest_window(
        evidence,
        f"{passed} of {verdicts} verdicts passed in the last {{{{ $window }}}}, against {called} of {expected}.",
        "Too few verdicts have passed since to show a recovery.",
    )


def _components(evidence: str, *, beyond_usual: bool) -> str:
    """Up to three components, worst first, each with at least a third of the worst one's failures."""

    def count(window: str, result: str) -> str:
        return f"sum by (evaluator) (spanjudge:counts{{%[1]s,window={window},result=~'{result}'}})"

    failures = count("%[2]q", "fail")
    if beyond_usual:
        day = "'day'"
        failures += f" - {count('%[2]q', 'pass|fail')} * {count(day, 'fail')} / {count(day, 'pass|fail')}"
    worst = "sort_desc(topk(3, (%[1]s) > 0 >= scalar(max(%[1]s)) / 3))"
    body = [
        _selector("parts", **{label: label for label in _AGENT_LEVEL}, criterion="evaluator"),
        "{{- $parts = printf \"%s,kind='component'\" $parts -}}",
        f'{{{{- $failures := printf "{failures}" $parts $window -}}}}',
        f'{{{{- range $rank, $part := printf "{worst}" $failures | query -}}}}',
        "{{ if $rank }}, {{ end }}{{ $part.Labels.evaluator }}",
        "{{- end -}}",
    ]
    return _in_strongest_window(evidence, "\n".join(body))
