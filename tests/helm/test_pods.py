"""Runs what a rendered pod would run, with its mounts under a folder and its ports on loopback."""

import base64
import re
import subprocess
from contextlib import contextmanager

import psycopg
import yaml

from tests.helm.chart import POSTGRESQL, SCALING, render
from tests.postgresql import PostgreSQL
from tests.scripted_judge import ScriptedJudge
from tests.service import SPANJUDGE, Service, eventually

# What Kubernetes adds for a Service called spanjudge, should a policy switch service links back on.
SERVICE_LINKS = {"SPANJUDGE_SERVICE_HOST": "10.96.0.7", "SPANJUDGE_PORT": "tcp://10.96.0.7:4317"}


def mounted_files(objects, secrets, volume):
    if "configMap" in volume:
        return objects["ConfigMap", volume["configMap"]["name"]]["data"]
    sources = [source["secret"] for source in volume.get("projected", {}).get("sources", [])]
    return {item["path"]: secrets[source["name"]][item["key"]] for source in sources for item in source["items"]}


def generated_tokens(objects):
    return {
        key: base64.b64decode(value).decode() for key, value in objects["Secret", "spanjudge-tokens"]["data"].items()
    }


@contextmanager
def pod(root, objects, name, secrets):
    spec = objects["Deployment", name]["spec"]["template"]["spec"]
    (container,) = spec["containers"]
    secrets = secrets | {"spanjudge-tokens": generated_tokens(objects)}
    volumes = {volume["name"]: volume for volume in spec["volumes"]}
    mount_points = re.compile(f"({'|'.join(mount['mountPath'] for mount in container['volumeMounts'])})/")

    def moved(text):
        return mount_points.sub(rf"{root}\1/", text)

    for mount in container["volumeMounts"]:
        folder = root / mount["mountPath"].lstrip("/")
        folder.mkdir(parents=True)
        for file, text in mounted_files(objects, secrets, volumes[mount["name"]]).items():
            (folder / file).write_text(moved(text))
    assert yaml.safe_load(objects["ConfigMap", "spanjudge"]["data"]["spanjudge.yaml"])["host"] == "0.0.0.0"
    service = Service(root)
    variables = {
        **SERVICE_LINKS,
        **{variable["name"]: variable["value"] for variable in container["env"]},
        **{f"SPANJUDGE_{port.upper()}": str(service.settings[port]) for port in ("grpc_port", "http_port", "web_port")},
        "SPANJUDGE_HOST": "127.0.0.1",
        "PATH": SPANJUDGE.rpartition("/")[0],
    }
    with service.log.open("w") as log, service.client:
        service.process = subprocess.Popen(list(map(moved, container["command"])), cwd=root, env=variables, stderr=log)
        try:
            eventually(service.is_ready, 60)
            for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
                assert service.get(container[probe]["httpGet"]["path"], headers={"Host": "10.0.0.5:9464"}).is_success
            yield service
        finally:
            code = service.stop()
    assert code == 0, service.log.read_text()


def send_turns(url, objects, **variables):
    """With the header that the chart's notes print."""
    header = {"OTEL_EXPORTER_OTLP_HEADERS": f"authorization=Bearer%20{generated_tokens(objects)['ingest-token']}"}
    subprocess.run([SPANJUDGE, "demo", f"--send-to={url}", "--duration=0.3"], env=header | variables, check=True)


def test_the_default_pod_scores_turns_behind_its_tokens(tmp_path):
    objects = render({"settings": {"assembly": {"settle_seconds": 0.3}}})
    with pod(tmp_path, objects, "spanjudge", {}) as service:
        assert service.post(b"").status_code == 401
        send_turns(service.http_url, objects)
        service.wait_for(1, "evaluations_total", result="pass")
        path, token = f"/api/traces/{'1' * 32}", generated_tokens(objects)["web-token"]
        assert service.get(path).status_code == 401
        assert service.get(path, headers={"Authorization": f"Bearer {token}"}).status_code != 401
    assert (tmp_path / "data/spanjudge.db").exists()


def test_a_receiver_and_a_worker_judge_turns_over_postgresql_and_tls(tmp_path, key_pair):
    with PostgreSQL() as database, ScriptedJudge() as judge:
        url = database.new_database()
        secrets = {
            "database": {"uri": url},
            "judge": {"api-key": "the-key"},
            "certificate": {name: path.read_text() for name, path in key_pair.items()},
        }
        settings = {
            "assembly": {"settle_seconds": 0.3},
            "judge": {"model": "scripted", "base_url": judge.url, "tokens_per_hour": None},
            "testing_criteria": [{"evaluator_name": "builtin.fluency"}, {"evaluator_name": "own.py:always"}],
        }
        values = {
            "settings": settings,
            "files": {"own.py": "def always(turn):\n    return True\n"},
            "judge": {"existingSecret": "judge"},
            "tls": {"existingSecret": "certificate"},
        }
        objects = render(POSTGRESQL | SCALING | values)
        triggers = objects["ScaledObject", "spanjudge-worker"]["spec"]["triggers"]

        def backlog():
            with psycopg.connect(url) as connection:
                return [connection.execute(trigger["metadata"]["query"]).fetchone()[0] for trigger in triggers]

        with pod(tmp_path / "receiver", objects, "spanjudge-receiver", secrets) as receiver:
            trusted = {"OTEL_EXPORTER_OTLP_CERTIFICATE": str(key_pair["tls.crt"])}
            send_turns(receiver.http_url.replace("http", "https"), objects, **trusted)
            eventually(lambda: backlog()[1] > 0)
            with pod(tmp_path / "worker", objects, "spanjudge-worker", secrets) as worker:
                for evaluator in ("fluency", "always"):
                    worker.wait_for(1, "evaluations_total", evaluator=evaluator, result="pass")
                eventually(lambda: backlog() == [0, 0])
        assert {name.lower(): value for name, value in judge.requests[0].headers.items()}[
            "authorization"
        ] == "Bearer the-key"
