"""What both dashboards share."""

import json
from collections.abc import Iterable
from string import ascii_uppercase
from typing import Any, TypeVar

from grafana_foundation_sdk.builders import bargauge, common, dashboard, heatmap, prometheus, stat, table, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as styles
from grafana_foundation_sdk.models import dashboard as models

from monitoring.rule import PAGES

Panel = TypeVar("Panel", timeseries.Panel, stat.Panel, table.Panel, heatmap.Panel, bargauge.Panel)

SOURCE = styles.DataSourceRef(type_val="prometheus", uid="${datasource}")
TARGETS = 'job=~"$job", instance=~"$instance"'


def new_dashboard(name: str, description: str) -> dashboard.Dashboard:
    sibling = dashboard.DashboardLink("spanjudge").type(models.DashboardLinkType.DASHBOARDS).tags(["spanjudge"])
    return (
        dashboard.Dashboard(f"spanjudge / {name}")
        .uid(f"spanjudge-{name.lower()}")
        .description(description)
        .tags(["spanjudge"])
        .readonly()
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .time("now-3h", "now")
        .refresh("1m")
        .link(sibling.keep_time(True))
        .link(link("Review pages", "/"))
        .with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
        .with_variable(choices("job", "spanjudge_spans_received_total").all_value(".+"))
        .with_variable(choices("instance", 'spanjudge_spans_received_total{job=~"$job"}').all_value(".+"))
        .with_variable(
            dashboard.TextBoxVariable("pages")
            .default_value(PAGES)
            .current(option(PAGES))
            .hide(models.VariableHide.HIDE_VARIABLE)
        )
    )


def option(value: str, text: str | None = None) -> models.VariableOption:
    return models.VariableOption(selected=True, text=text or value, value=value)


def choice(name: str, label: str, selector: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(name)
        .label(name.capitalize())
        .datasource(SOURCE)
        .query(f"label_values({selector}, {label})")
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(models.VariableSort.ALPHABETICAL_ASC)
    )


def choices(label: str, selector: str) -> dashboard.QueryVariable:
    return choice(label, label, selector).multi(True).include_all(True).current(option("$__all", "All"))


def link(title: str, path: str) -> dashboard.DashboardLink:
    return (
        dashboard.DashboardLink(title).type(models.DashboardLinkType.LINK).url("${pages:raw}" + path).target_blank(True)
    )


def query(expr: str, legend: str = "__auto") -> prometheus.Dataquery:
    return prometheus.Dataquery().datasource(SOURCE).expr(expr).legend_format(legend).range()


def rate(metric: str, by: str = "", where: str = "") -> str:
    return f"sum by ({by}) (rate({select(metric, where)}[$__rate_interval]))"


def select(metric: str, where: str = "") -> str:
    return f"{metric}{{{', '.join(filter(None, (TARGETS, where)))}}}"


def describe(panel: Panel, title: str, description: str, unit: str, *queries: prometheus.Dataquery) -> Panel:
    for name, target in zip(ascii_uppercase, queries, strict=False):
        panel.with_target(target.ref_id(name))
    return panel.title(title).description(description).unit(unit).datasource(SOURCE).height(8).span(12)


def lines(title: str, description: str, unit: str, *queries: prometheus.Dataquery) -> timeseries.Panel:
    legend = common.VizLegendOptions().show_legend(True).display_mode(styles.LegendDisplayMode.LIST)
    tooltip = common.VizTooltipOptions().mode(styles.TooltipDisplayMode.MULTI).sort(styles.SortOrder.DESCENDING)
    return (
        describe(timeseries.Panel(), title, description, unit, *queries)
        .legend(legend.placement(styles.LegendPlacement.BOTTOM))
        .tooltip(tooltip)
        .show_points(styles.VisibilityMode.NEVER)
    )


def steps(first: str, *rest: tuple[float, str]) -> dashboard.ThresholdsConfig:
    colours = [models.Threshold(None, first), *(models.Threshold(value, colour) for value, colour in rest)]
    return dashboard.ThresholdsConfig().mode(models.ThresholdsMode.ABSOLUTE).steps(colours)


def last_value() -> common.ReduceDataOptions:
    return common.ReduceDataOptions().calcs(["lastNotNull"])


def properties(values: dict[str, object]) -> list[models.DynamicConfigValue]:
    return [models.DynamicConfigValue(name, value) for name, value in values.items()]


def add_row(board: dashboard.Dashboard, row: dashboard.Row, panels: Iterable[Any]) -> None:
    board.with_row(row)
    for panel in panels:
        board.with_panel(panel)


def finish(board: dashboard.Dashboard) -> dict[str, Any]:
    model: dict[str, Any] = json.loads(JSONEncoder(sort_keys=True).encode(board.build()))
    for number, panel in enumerate(model["panels"], start=1):
        panel["id"] = number
    # The builder's only placement hides a link in a menu.
    for entry in model["links"]:
        del entry["placement"]
    return model
