"""The demo's agents, the service, Prometheus and Alertmanager, through one incident. A minute takes half a second."""

import math
import re
import subprocess
import time
from types import SimpleNamespace

import pytest

from monitoring.rule import PAGES
from tests.monitoring.dashboards import BOARDS, interpolate, panels
from tests.monitoring.stack import Stack
from tests.otlp_sink import Sink
from tests.scripted_judge import ScriptedJudge
from tests.service import SPANJUDGE, Service, eventually

HEALTHY_SECONDS, BROKEN_SECONDS = 25, 12
CRITERIA = [
    {"evaluator_name": f"builtin.{name}", "initialization_parameters": {"evaluation_level": level}}
    for name, level in (("output_quality", "turn"), ("customer_satisfaction", "conversation"))
]


def scores(request):
    broken = "I could not find that order" in request.transcript
    return {"task_completion": 0} if broken and "task_completion" in request.dimensions else {}


@pytest.fixture(scope="module")
def incident(tmp_path_factory):
    folder = tmp_path_factory.mktemp("paging")
    with ScriptedJudge(scores=scores) as judge, Sink() as sink:
        settings = {
            "judge": {"model": "scripted", "base_url": judge.url, "tokens_per_hour": 10**10},
            "export": {"endpoint": sink.url},
            "testing_criteria": CRITERIA,
        }
        with (
            Service(folder, **settings) as service,
            Stack(folder, service.web_url.removeprefix("http://")).running() as stack,
        ):
            plan = [f"--regress-after={HEALTHY_SECONDS}", f"--recover-after={HEALTHY_SECONDS + BROKEN_SECONDS}"]
            start = time.time()
            with subprocess.Popen([SPANJUDGE, "demo", f"--send-to={service.http_url}", "--rate=25", *plan]) as agents:
                try:
                    time.sleep(HEALTHY_SECONDS)
                    while_healthy = [*stack.pages, *stack.tickets]
                    eventually(lambda: of_support(stack.pages), 30)
                    eventually(lambda: of_support(stack.pages)[-1]["status"] == "resolved", 90)
                    yield SimpleNamespace(stack=stack, service=service, start=start, while_healthy=while_healthy)
                finally:
                    agents.terminate()


def of_support(pages):
    return [page for page in pages if page["groupLabels"].get("agent") == "support"]


def test_healthy_traffic_notifies_nobody(incident):
    assert incident.while_healthy == []
    assert incident.stack.pages == of_support(incident.stack.pages)


def test_the_regression_is_one_page_that_resolves(incident):
    pages = incident.stack.pages
    assert len({page["groupKey"] for page in pages}) == 1
    assert [page["status"] for page in pages] == ["firing"] * (len(pages) - 1) + ["resolved"]
    alerts = {
        (alert["labels"]["alertname"], alert["labels"]["evaluator"]) for page in pages for alert in page["alerts"]
    }
    assert alerts == {
        ("AgentPassRateDropped", name) for name in ("no_tool_errors", "valid_tool_arguments", "output_quality")
    }


def test_the_page_names_the_component_and_its_links_work(incident):
    alerts = (alert for page in incident.stack.pages for alert in page["alerts"])
    notes = next(alert["annotations"] for alert in alerts if alert["labels"]["evaluator"] == "output_quality")
    assert notes["components"] == "output_quality.task_completion"
    assert re.fullmatch(
        r"[\d.]+% of \d+ verdicts passed in the last \w+, against a baseline of [\d.]+%\.", notes["description"]
    )
    bodies = {
        name: incident.service.get(notes[f"{name}_url"].removeprefix(PAGES)).raise_for_status().text
        for name in ("runbook", "turns", "changes")
    }
    assert 'id="agentpassratedropped"' in bodies["runbook"]
    assert "order" in bodies["turns"]
    assert "2.4.0" in bodies["changes"]


def test_every_rule_evaluates(incident):
    rules = [rule for group in incident.stack.api("rules")["groups"] for rule in group["rules"]]
    assert {rule["health"] for rule in rules} == {"ok"}
    assert incident.stack.query('spanjudge:design_effect{agent="support"} > 1')


def variables(stack, board):
    """The values that the dashboard opens with, and intervals as short as this test's clock."""
    values = {"__rate_interval": "5s", "__range": "5m", "window": "10s"}
    for variable in board["templating"]["list"]:
        if variable["type"] == "query":
            selector, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
            options = stack.api(f"label/{label}/values", **{"match[]": interpolate(selector, values)})
            assert options, variable["name"]
            values[variable["name"]] = variable.get("allValue") or "|".join(
                options if variable["multi"] else options[:1]
            )
    return values


@pytest.mark.parametrize("board", BOARDS.values(), ids=BOARDS)
def test_every_dashboard_query_returns_data(incident, board):
    stack, period = incident.stack, {"start": incident.start, "end": time.time()}
    values = variables(stack, board)
    targets = [target for panel in panels(board) for target in panel["targets"]]
    for target in targets + board.get("annotations", {}).get("list", []):
        expr = interpolate(target["expr"], values)
        if target.get("instant"):
            points = [series["value"] for series in stack.query(expr)]
        else:
            found = stack.api("query_range", query=expr, step=2, **period)["result"]
            points = [point for series in found for point in series["values"]]
        assert any(math.isfinite(float(value)) for _, value in points), expr
        if target.get("exemplar"):
            trace_id = stack.api("query_exemplars", query=expr, **period)[0]["exemplars"][0]["labels"]["trace_id"]
            assert incident.service.turns(trace_id)
            assert incident.service.get(f"/traces/{trace_id}", follow_redirects=True).is_success


def test_the_tables_interval_holds_the_pass_rate(incident):
    values, table = variables(incident.stack, BOARDS["quality"]), panels(BOARDS["quality"])[0]
    now = time.time()
    rates, lowers, uppers, _ = (
        {
            frozenset(series["metric"].items()): float(series["value"][1])
            for series in incident.stack.api("query", query=interpolate(target["expr"], values), time=now - 2)["result"]
        }
        for target in table["targets"]
    )
    assert rates.keys() == lowers.keys() == uppers.keys()
    for row, rate in rates.items():
        assert 0 <= round(lowers[row], 9) < round(uppers[row], 9) <= 1
        assert lowers[row] - 1e-9 <= rate <= uppers[row] + 1e-9
