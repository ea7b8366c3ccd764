import re
import subprocess
from dataclasses import asdict
from pathlib import Path

import numpy as np
import yaml

from benchmarks.alerting import onsets
from benchmarks.alerting_model import DropAlert
from benchmarks.alerting_traffic import DAY, Scenario, Traffic
from monitoring import statistics
from monitoring.files import RULES, generated
from monitoring.rule import duration
from tests.programs import program

ROOT = Path(__file__).parents[2]
CASES = Path(__file__).with_name("rule_cases.yaml")
GROUPS = yaml.safe_load(RULES.read_text())["groups"]
ALERTS = {rule["alert"]: rule for group in GROUPS for rule in group["rules"] if "alert" in rule}


def run(name, *arguments):
    done = subprocess.run([program(name), *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def test_committed_files_are_what_the_generators_write():
    assert [path.name for path, text in generated().items() if path.read_text() != text] == []


def test_promtool_accepts_the_rules_and_their_cases():
    run("promtool", "check", "rules", "--lint-fatal", RULES, ROOT / "deploy/floors.yaml")
    run("promtool", "test", "rules", CASES)


def test_every_alert_has_a_firing_and_a_quiet_case():
    checks = [check for case in yaml.safe_load(CASES.read_text())["tests"] for check in case.get("alert_rule_test", [])]
    covered = {(check["alertname"], bool(check["exp_alerts"])) for check in checks}
    assert covered == {(name, fires) for name in ALERTS for fires in (True, False)}


def test_every_alert_has_its_runbook_section_and_its_row_in_the_docs():
    sections = re.findall(r"^## (.+)$", (ROOT / "collector/web/runbook.md").read_text(), re.MULTILINE)
    assert sorted(sections) == sorted(ALERTS)
    for name, rule in ALERTS.items():
        assert rule["annotations"]["runbook_url"].endswith(f"/runbook#{name.lower()}")
        assert f"| `{name}` |" in (ROOT / "docs/alerts.md").read_text()


def test_only_critical_alerts_page():
    routes = ["config", "routes", "test", f"--config.file={ROOT / 'deploy/alertmanager.yaml'}"]
    assert run("amtool", *routes, "severity=critical") == "page"
    assert run("amtool", *routes, "severity=warning") == "ticket"


def series(name, values, **labels):
    matchers = ", ".join(f'{label}="{value}"' for label, value in labels.items())
    points = ("stale" if np.isnan(value) else f"{value:.12f}".rstrip("0").rstrip(".") for value in values)
    return {"series": f"{name}{{{matchers}}}", "values": " ".join(points)}


def test_the_benchmarks_model_agrees_with_the_promql_at_every_minute(tmp_path):
    random, minutes = np.random.default_rng(5), DAY + 300
    agents = {
        "recovers": (Scenario(10, swing=0.02), 0.9, (DAY + 20, DAY + 100, 0.15)),
        "correlated": (Scenario(30, correlation=0.5), 0.9, (400, 600, 0.2)),
        "quiet": (Scenario(0.7, correlation=0.2), 0.95, (800, 1200, 0.25)),
        "small": (Scenario(8), 0.9, (900, minutes, 0.08)),
        "becomes_baseline": (Scenario(20), 1.0, (60, minutes, 0.5)),
    }
    inputs = []
    for agent, (scenario, pass_rate, drop) in agents.items():
        counts = Traffic(scenario, minutes, random).verdicts(pass_rate, drop)
        totals = {name: np.cumsum([0, *values]) for name, values in asdict(counts).items()}
        labels = {"agent": agent, "evaluator": "quality", "level": "turn"}
        for result, name in (("pass", "passes"), ("fail", "fails")):
            inputs.append(
                series("spanjudge_evaluations_total", totals.pop(name), **labels, sample="all", result=result)
            )
        inputs += [series("spanjudge_verdict_pairs_total", totals[pair], **labels, pair=pair) for pair in totals]
        model = DropAlert(counts)
        assert onsets(model.firing) == 1, agent
        assert model.firing[-1] == (agent == "small"), agent
        inputs.append(series("model_firing", model.firing.astype(float), agent=agent))
        inputs += [
            series("model_evidence", model.evidence[w], agent=agent, window=duration(w)) for w in statistics.WINDOWS
        ]

    firing = 'max by (agent) (ALERTS{alertname="AgentPassRateDropped"})'
    # Rounding may put a drop of exactly five points on either side of the least size. Such evidence is weak.
    real, modelled = (f"max by (agent, window) ({name})" for name in ("spanjudge:drop_evidence", "model_evidence"))
    differences = [
        f"{firing} unless model_firing == 1",
        f"model_firing == 1 unless {firing}",
        f"({real} > 3 or {modelled} > 3) unless abs({real} - {modelled}) < 1e-6",
    ]
    recorded = [{"record": f"difference{number}", "expr": expr} for number, expr in enumerate(differences)]
    (tmp_path / "compare.yaml").write_text(yaml.safe_dump({"groups": [{"name": "compare", "rules": recorded}]}))
    checks = [
        {"expr": f"count_over_time({rule['record']}[{minutes}m])", "eval_time": f"{minutes}m", "exp_samples": []}
        for rule in recorded
    ]
    cases = {
        "rule_files": [str(RULES), "compare.yaml"],
        "group_eval_order": [*(group["name"] for group in GROUPS), "compare"],
        "tests": [{"interval": "1m", "input_series": inputs, "promql_expr_test": checks}],
    }
    (tmp_path / "cases.yaml").write_text(yaml.safe_dump(cases))
    run("promtool", "test", "rules", tmp_path / "cases.yaml")
