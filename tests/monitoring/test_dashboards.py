"""The rules of Grafana's dashboard linter. test_paging.py runs every query against a real Prometheus."""

import re
from collections import defaultdict
from itertools import combinations

import promql_parser
import pytest

from tests.monitoring.dashboards import BOARDS, interpolate, panels

pytestmark = pytest.mark.parametrize("board", BOARDS.values(), ids=BOARDS)
SOURCE = {"type": "prometheus", "uid": "${datasource}"}
DURATIONS = {"__rate_interval": "1m", "__range": "1h", "window": "15m"}


def test_the_data_source_job_and_instance_are_variables(board):
    variables = {variable["name"]: variable for variable in board["templating"]["list"]}
    assert board["editable"] is False
    assert (variables["datasource"]["type"], variables["datasource"]["query"]) == ("datasource", "prometheus")
    for name in ("job", "instance"):
        assert (variables[name]["multi"], variables[name]["allValue"]) == (True, ".+")
    for variable in variables.values():
        if variable["type"] == "query":
            assert (variable["datasource"], variable["refresh"]) == (SOURCE, 2)


def test_panels_are_described_and_have_a_unit_and_queries(board):
    for panel in panels(board):
        assert panel["title"] and panel["description"] and panel["fieldConfig"]["defaults"]["unit"]
        assert panel["datasource"] == SOURCE
        names = [target["refId"] for target in panel["targets"]]
        assert names and len(set(names)) == len(names)


def test_queries_parse_select_the_targets_and_never_show_a_raw_counter(board):
    known = {variable["name"] for variable in board["templating"]["list"]} | {"__rate_interval", "__range"}
    for expr in (target["expr"] for panel in panels(board) for target in panel["targets"]):
        assert set(re.findall(r"\$(\w+)", expr)) <= known
        promql_parser.parse(interpolate(expr, defaultdict(lambda: "x", DURATIONS)))
        for function, metric, matchers, window in re.findall(r"(?:(\w+)\()?([\w:]+)\{(.*?)\}(?:\[(.*?)\])?", expr):
            # Recorded series are sums over all replicas.
            assert ":" in metric or matchers.startswith('job=~"$job", instance=~"$instance"')
            if metric.endswith(("_total", "_bucket", "_sum", "_count")):
                assert function == "increase" or (function, window) == ("rate", "$__rate_interval"), expr


def test_panels_fit_the_grid_without_overlap(board):
    cells = [
        {(x, y) for x in range(at["x"], at["x"] + at["w"]) for y in range(at["y"], at["y"] + at["h"])}
        for at in (panel["gridPos"] for panel in board["panels"])
    ]
    assert all(x < 24 for panel in cells for x, _ in panel)
    assert not any(one & other for one, other in combinations(cells, 2))
