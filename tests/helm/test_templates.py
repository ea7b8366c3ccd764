import json
import re
import subprocess
import tomllib

import pytest
import yaml

from monitoring.files import CHART, RULES
from monitoring.rule import PAGES
from tests.helm.chart import MODES, OPTIONS, POSTGRESQL, helm, render
from tests.programs import program


@pytest.mark.parametrize("values", MODES.values(), ids=MODES)
def test_lint(values):
    done = helm("lint", "--strict", values=values)
    assert done.returncode == 0, done.stdout


def test_the_chart_deploys_this_version():
    version = tomllib.loads((CHART.parents[1] / "pyproject.toml").read_text())["project"]["version"]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"worker": {"replicas": 2}}, "postgresql"),
        ({"receiver": {"replicas": 3}}, "postgresql"),
        ({"receiver": {"autoscaling": {"enabled": True}}}, "postgresql"),
        ({"replicaCount": 2}, "replicaCount"),
        ({"standalone": {"replicas": 2}}, "replicas"),
        ({"settings": {"judge": {"modle": "a"}}}, "modle"),
        ({"settings": {"judge": {"api_key": "a"}}}, "api_key"),
        ({"settings": {"store": "postgresql://a"}}, "store"),
        ({"ingress": {"enabled": True}}, "host"),
        ({"networkPolicy": {"webFrom": []}}, "webFrom"),
        ({"prometheusRule": {"floors": [{"evaluator": "answered", "value": 90}]}}, "value"),
        ({"files": {"spanjudge.yaml": ""}}, "spanjudge.yaml"),
    ],
)
def test_the_schema_refuses_and_names_a_wrong_value(values, named):
    done = helm("template", values=values)
    assert done.returncode != 0 and "schema" in done.stderr and named in done.stderr


def test_each_mode_has_its_workloads():
    def workloads(values):
        kinds = ("Deployment", "PersistentVolumeClaim", "PodDisruptionBudget")
        return {key: one["spec"].get("replicas") for key, one in render(values).items() if key[0] in kinds}

    assert workloads({}) == {("Deployment", "spanjudge"): 1, ("PersistentVolumeClaim", "spanjudge"): None}
    assert workloads(POSTGRESQL | {"worker": {"replicas": 0}}) == {
        ("Deployment", "spanjudge-receiver"): 2,
        ("Deployment", "spanjudge-worker"): 0,
        ("PodDisruptionBudget", "spanjudge-receiver"): None,
        ("PodDisruptionBudget", "spanjudge-worker"): None,
    }


@pytest.mark.parametrize("values", [OPTIONS, POSTGRESQL | OPTIONS], ids=["sqlite", "postgresql"])
def test_spans_reach_pods_that_take_them_and_every_pod_is_scraped(values):
    objects = render(values)
    pods = [one["spec"]["template"] for (kind, _), one in objects.items() if kind == "Deployment"]
    front, metrics = (objects["Service", name] for name in ("spanjudge", "spanjudge-metrics"))

    def selected(service):
        return [pod for pod in pods if service["spec"]["selector"].items() <= pod["metadata"]["labels"].items()]

    (pod,) = selected(front)
    ports = {port["name"] for port in pod["spec"]["containers"][0]["ports"]}
    assert {port["targetPort"] for port in front["spec"]["ports"]} == ports
    assert front["spec"]["ports"][0]["appProtocol"] == "grpc"
    assert selected(metrics) == pods
    monitor = objects["ServiceMonitor", "spanjudge"]["spec"]
    wanted = monitor["selector"]["matchLabels"].items()
    assert [wanted <= service["metadata"]["labels"].items() for service in (front, metrics)] == [False, True]
    assert monitor["endpoints"][0]["honorLabels"]


@pytest.mark.parametrize("values", [{}, POSTGRESQL], ids=["sqlite", "postgresql"])
def test_pods_get_the_resources_that_the_docs_account_for(values):
    page = (CHART.parents[1] / "docs/kubernetes.md").read_text()
    stated = set(re.findall(r"^\| `(requests|limits)\.(\w+)` \| (\w+) \|", page, re.MULTILINE))
    for pod in (one["spec"]["template"] for (kind, _), one in render(values).items() if kind == "Deployment"):
        resources = pod["spec"]["containers"][0]["resources"]
        assert {(kind, *amount) for kind, amounts in resources.items() for amount in amounts.items()} == stated


def test_pods_restart_when_settings_or_files_change_and_only_then():
    changes = [{}, {}, {"settings": {"sampling": {"rate": 0.5}}}, {"files": {"tone.yaml": "name: tone"}}]
    pods = [json.dumps(render(values)["Deployment", "spanjudge"]["spec"]["template"]) for values in changes]
    assert pods[0] == pods[1] and len(set(pods)) == 3


def test_the_longest_release_name_gives_valid_names():
    assert max(len(name) for _, name in render(MODES["postgresql-options"], "r" * 53)) <= 63


def test_links_lead_to_the_ingress():
    objects = render(OPTIONS)
    rules = RULES.read_text().replace(PAGES, "https://spanjudge.example.com")
    assert objects["PrometheusRule", "spanjudge"]["spec"]["groups"][1:] == yaml.safe_load(rules)["groups"]
    for name in ("quality", "operations"):
        config = objects["ConfigMap", f"spanjudge-{name}"]
        (text,) = config["data"].values()
        assert config["metadata"]["labels"]["grafana_dashboard"] == "1"
        assert json.loads(text)["uid"] == f"spanjudge-{name}"
        assert PAGES not in text and "https://spanjudge.example.com" in text


def test_floors_and_least_drops_reach_the_series_that_they_name(tmp_path):
    settings = {
        "floors": [{"evaluator": "answered", "value": 0.5}, {"evaluator": "answered", "agent": 'a "b"', "value": 0.9}],
        "minDrops": [{"evaluator": "answered", "agent": "c", "value": 0.2}],
    }
    spec = render({"prometheusRule": {"enabled": True, **settings}})["PrometheusRule", "spanjudge"]["spec"]
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(spec))
    agents = ['agent="a \\"b\\""', 'agent="c"']
    counter = 'spanjudge_evaluations_total{%s, evaluator="answered", sample="all", result="pass"}'
    checks = [
        {
            "expr": f'max by (agent) ({metric}{{window="5m"}})',
            "eval_time": "3m",
            "exp_samples": [{"labels": f"{{{agent}}}", "value": v} for agent, v in zip(agents, values, strict=True)],
        }
        for metric, values in (("spanjudge:floor_limit", (0.9, 0.5)), ("spanjudge:min_drop", (0.05, 0.2)))
    ]
    series = [{"series": counter % agent, "values": "0+5x3"} for agent in agents]
    cases = {
        "rule_files": ["rules.yaml"],
        "tests": [{"interval": "1m", "input_series": series, "promql_expr_test": checks}],
    }
    (tmp_path / "cases.yaml").write_text(yaml.safe_dump(cases))
    subprocess.run([program("promtool"), "test", "rules", tmp_path / "cases.yaml"], check=True)
