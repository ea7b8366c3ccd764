import os
import subprocess

from tests.service import SPANJUDGE, Service

ANY_PORTS = {f"SPANJUDGE_{name}_PORT": "0" for name in ("GRPC", "HTTP", "WEB")}


def test_the_demo_shows_pass_rates_and_leaves_nothing_behind(tmp_path):
    env = os.environ | ANY_PORTS | {"TMPDIR": str(tmp_path), "OPENAI_API_KEY": "unused", "COLUMNS": "200"}
    command = [SPANJUDGE, "demo", "--duration", "2", "--rate", "40"]
    run = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=60)
    assert (run.returncode, run.stderr) == (0, "")
    for expected in ("Pages: http://127.0.0.1:", "support", "travel", "no_tool_errors", "SPANJUDGE_JUDGE__MODEL"):
        assert expected in run.stdout
    assert list(tmp_path.iterdir()) == []


def test_the_staged_regression_fails_the_support_agent_alone(tmp_path):
    with Service(tmp_path) as service:
        options = ["--send-to", service.http_url, "--duration", "3", "--rate", "100", "--regress-after", "0"]
        subprocess.run([SPANJUDGE, "demo", *options], check=True, timeout=60)
        service.wait_for(100, "turns_total")

        def failure_rate(agent):
            series = {"agent": agent, "evaluator": "valid_tool_arguments"}
            return service.metric("evaluations_total", result="fail", **series) / service.metric(
                "evaluations_total", **series
            )

        assert failure_rate("support") > 0.3 > failure_rate("travel")
