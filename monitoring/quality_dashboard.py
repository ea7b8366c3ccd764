"""How well do the agents do, and where do they fail?"""

from typing import Any

from grafana_foundation_sdk.builders import bargauge, dashboard, heatmap, prometheus, table, timeseries
from grafana_foundation_sdk.models import common as styles
from grafana_foundation_sdk.models import dashboard as models
from grafana_foundation_sdk.models.heatmap import HeatmapColorMode
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from monitoring import grafana
from monitoring.grafana import add_row, choices, describe, lines, properties, query, rate, select, steps
from monitoring.rule import SERIES, UNBIASED

_AGENTS = 'service=~"$service", environment=~"$environment", agent=~"$agent"'
_SAMPLED = f"{_AGENTS}, {UNBIASED}"
_CHOSEN = 'evaluator=~"$evaluator"'
_RESULTS = "spanjudge_evaluations_total"
_WINDOWS = ("5m", "15m", "1h", "6h", "24h")
_Z = 1.96


def build() -> dict[str, Any]:
    board = grafana.new_dashboard("Quality", "Pass rates and scores of agents, from the unbiased samples only.")
    for variable in _variables():
        board.with_variable(variable)
    add_row(board, dashboard.Row("Pass rates"), [_table()])
    add_row(board, dashboard.Row("Where it fails"), [*_components(), _failures(), _levels()])
    add_row(board, dashboard.Row("Scores of $scored"), _scores())
    add_row(board, dashboard.Row("$agent").repeat("agent"), [_over_time()])
    model = grafana.finish(board)
    # The Prometheus data source reads these keys from the annotation itself, where the builder has no place for them.
    model["annotations"] = {
        "list": [
            {
                "name": "Alerts",
                "datasource": grafana.SOURCE.to_json(),
                "enable": True,
                "iconColor": "red",
                "expr": f'ALERTS{{alertname=~"AgentPassRate.+", alertstate="firing", {_AGENTS}}}',
                "step": "60s",
                "titleFormat": "{{alertname}}",
                "textFormat": "{{evaluator}} of {{agent}}",
            }
        ]
    }
    return model


def _variables() -> list[Any]:
    turns = "spanjudge_turns_total"
    return [
        choices("service", select(turns)).all_value(".*"),
        # ".*" also matches an agent without an environment.
        choices("environment", select(turns, 'service=~"$service"')).all_value(".*"),
        choices("agent", select(turns, 'service=~"$service", environment=~"$environment"')).all_value(".*"),
        choices("evaluator", select("spanjudge_evaluator_info", 'kind!="component"')),
        grafana.choice("scored", "evaluator", select("spanjudge_score_count", _SAMPLED)).label("Scores of"),
        dashboard.CustomVariable("window")
        .label("Window")
        .description("Each point of a pass rate covers this long.")
        .values(",".join(_WINDOWS))
        .current(grafana.option("15m")),
    ]


def _count(result: str, by: str, over: str, where: str) -> str:
    matchers = ", ".join(filter(None, (_SAMPLED, where, f'result=~"{result}"')))
    return f"sum by ({by}) (increase({select(_RESULTS, matchers)}[{over}]))"


def _verdicts(by: str, over: str, where: str = "") -> str:
    return f"({_count('pass|fail', by, over, where)} > 0)"


def _pass_rate(by: str, over: str, where: str = "") -> str:
    return f"({_count('pass', by, over, where)} / {_verdicts(by, over, where)})"


def _interval(by: str, over: str) -> list[str]:
    """Wilson's bounds. Where the rules are loaded, turns that fail together count for less."""
    p, verdicts = _pass_rate(by, over, _CHOSEN), _verdicts(by, over, _CHOSEN)
    design_effect = f'max by ({by}) (spanjudge:design_effect{{window="day", {_AGENTS}, {_CHOSEN}}})'
    k = f"({_Z**2:.4f} / ({verdicts} / {design_effect} or {verdicts}))"
    return [f"({p} + {k} / 2 {sign} sqrt({k} * ({p} * (1 - {p}) + {k} / 4))) / (1 + {k})" for sign in "-+"]


def _of_kind(expr: str, kind: str) -> str:
    info = select("spanjudge_evaluator_info", f'kind="{kind}", criterion=~"$evaluator"')
    return f"{expr} and on (evaluator) {info}"


def _cell(expr: str) -> prometheus.Dataquery:
    return query(expr).instant().format(PromQueryFormat.TABLE)


def _table() -> table.Panel:
    lower, upper = _interval(SERIES, "$__range")
    columns = {
        "Pass rate": _pass_rate(SERIES, "$__range", _CHOSEN),
        "Lower bound": lower,
        "Upper bound": upper,
        "Verdicts": _verdicts(SERIES, "$__range", _CHOSEN),
    }
    names = {f"Value #{letter}": name for letter, name in zip("ABCD", columns, strict=True)}
    order = {name: index for index, name in enumerate([*SERIES.split(", "), *names])}
    # The table has no environment column where no agent sets one.
    filters = "&".join(f"{name}=${{__data.fields.{name}:percentencode}}" for name in ("service", "agent", "evaluator"))
    links = [
        grafana.link("Failing turns", f"/turns?{filters}&result=fail").build(),
        grafana.link("What changed", f"/changes?{filters}").build(),
    ]
    gauge = {"custom.cellOptions": {"type": "gauge", "mode": "basic"}, "min": 0, "max": 1, "links": links}
    about = "Over the chosen time, with a 95% interval. Click a pass rate for the failing turns."
    return (
        describe(table.Panel(), "By agent and evaluator", about, "percentunit", *map(_cell, columns.values()))
        .decimals(1)
        .thresholds(steps("blue"))
        .filterable(True)
        .with_transformation(models.DataTransformerConfig("merge", options={}))
        .with_transformation(
            models.DataTransformerConfig(
                "organize", options={"excludeByName": {"Time": True}, "renameByName": names, "indexByName": order}
            )
        )
        .override_by_name("Pass rate", properties(gauge))
        .override_by_name("Verdicts", properties({"unit": "locale", "decimals": 0}))
        .height(10)
        .span(24)
    )


def _over_time() -> timeseries.Panel:
    lower, upper = _interval("evaluator", "$window")
    blue, grey = ({"mode": "fixed", "fixedColor": colour} for colour in ("blue", "#8e8e8e"))
    bound = {"color": blue, "custom.lineWidth": 0}
    sample = {"color": grey, "unit": "short", "decimals": 0, "min": 0, "custom.axisPlacement": "right"}
    return (
        lines(
            "$evaluator",
            "The pass rate over the window, its 95% interval, and on the right the verdicts behind it.",
            "percentunit",
            query(_pass_rate("evaluator", "$window", _CHOSEN), "pass rate"),
            query(lower, "lower"),
            query(upper, "upper"),
            query(_verdicts("evaluator", "$window", _CHOSEN), "verdicts"),
        )
        .override_by_name("pass rate", properties({"color": blue, "custom.lineWidth": 2}))
        .override_by_name("lower", properties(bound))
        .override_by_name("upper", properties(bound | {"custom.fillBelowTo": "lower", "custom.fillOpacity": 20}))
        .override_by_name("verdicts", properties(sample | {"custom.lineStyle": {"fill": "dot", "dash": [0, 10]}}))
        .repeat("evaluator")
        .repeat_direction("h")
        .max_per_row(3)
        .span(24)
    )


def _components() -> list[Any]:
    failures = f"sort_desc({_of_kind(_count('fail', 'evaluator', '$__range', ''), 'component')})"
    return [
        lines(
            "Components",
            "The pass rate of each component of the composites.",
            "percentunit",
            query(_of_kind(_pass_rate("evaluator", "$window"), "component"), "{{evaluator}}"),
        ),
        describe(
            bargauge.Panel(),
            "Failures by component",
            "Over the chosen time. One turn may fail several.",
            "short",
            query(failures, "{{evaluator}}").instant(),
        )
        .orientation(styles.VizOrientation.HORIZONTAL)
        .display_mode(styles.BarGaugeDisplayMode.BASIC)
        .reduce_options(grafana.last_value())
        .thresholds(steps("orange"))
        .decimals(0)
        .min(0),
    ]


def _failures() -> timeseries.Panel:
    failures = rate(_RESULTS, "agent, evaluator", f'{_SAMPLED}, {_CHOSEN}, result="fail"')
    return lines(
        "Failures, with example traces",
        "Each diamond is a failed turn. Point at it for the link to its trace.",
        "cps",
        query(failures, "{{agent}}: {{evaluator}}").exemplar(True),
    ).min(0)


def _levels() -> timeseries.Panel:
    return lines(
        "Turns against conversations",
        "Each criterion's pass rate with its level. Good turns can add up to a bad conversation.",
        "percentunit",
        query(_of_kind(_pass_rate("level, evaluator", "$window"), "criterion"), "{{level}}: {{evaluator}}"),
    )


def _scores() -> list[Any]:
    scored = f'{_SAMPLED}, evaluator="$scored"'
    buckets = f"sum by (le) (increase({select('spanjudge_score_bucket', scored)}[$__rate_interval]))"
    total, count = (
        f"sum by (agent) (increase({select(f'spanjudge_score_{part}', scored)}[$window]))" for part in ("sum", "count")
    )
    colours = heatmap.HeatmapColorOptions().mode(HeatmapColorMode.SCHEME)
    distribution = query(buckets, "{{le}}").format(PromQueryFormat.HEATMAP).exemplar(True)
    return [
        describe(
            heatmap.Panel(), "Distribution", "Verdicts by score. Each diamond leads to a trace.", "none", distribution
        )
        .calculate(False)
        .color(colours.scheme("Blues").fill("blue").exponent(0.5).steps(32))
        .max_data_points(60),
        lines("Mean score", "On the evaluator's own scale.", "none", query(f"{total} / ({count} > 0)", "{{agent}}")),
    ]
