import json
import subprocess
from pathlib import Path

import pytest

from collector.settings import load_settings
from tests.programs import program
from tests.service import SPANJUDGE, Service

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def services():
    command = [program("docker-compose"), "config", "--format=json"]
    return json.loads(subprocess.run(command, cwd=ROOT, env={}, check=True, capture_output=True).stdout)["services"]


def test_ports_are_published_on_loopback_only(services):
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", [])} == {"127.0.0.1"}


def test_mounted_files_exist_and_are_read_only(services):
    mounts = [mount for service in services.values() for mount in service.get("volumes", []) if mount["type"] == "bind"]
    assert mounts and all(Path(mount["source"]).exists() and mount["read_only"] for mount in mounts)


def test_the_agents_command_gets_turns_into_a_service_with_these_variables(services, tmp_path):
    variables, agents = services["spanjudge"]["environment"], services["agents"]
    assert load_settings(None, variables).judge.model is None
    with Service(tmp_path, env=variables) as service:
        command = [word.replace("http://spanjudge:4318", service.http_url) for word in agents["command"]]
        subprocess.run([SPANJUDGE, *command, "--duration=0.5"], env=agents["environment"], check=True)
        service.wait_for(1, "turns_total")
