import json
import subprocess

import yaml

from monitoring.files import CHART
from tests.programs import program

POSTGRESQL = {"postgresql": {"existingSecret": "database"}}
OPTIONS = {
    "settings": {"judge": {"model": "a-model"}, "shutdown_seconds": 7.5},
    "judge": {"existingSecret": "judge"},
    "tls": {"existingSecret": "certificate"},
    "image": {"pullSecrets": ["registry"], "digest": f"sha256:{'0' * 64}"},
    "env": [{"name": "TZ", "value": "UTC"}],
    "envFrom": [{"secretRef": {"name": "more"}}],
    "podLabels": {"team": "agents"},
    "podAnnotations": {"note": "1"},
    "nodeSelector": {"kubernetes.io/os": "linux"},
    "tolerations": [{"operator": "Exists"}],
    "ingress": {"enabled": True, "host": "spanjudge.example.com", "className": "nginx", "tlsSecret": "pages"},
    "networkPolicy": {"enabled": True},
    "serviceMonitor": {"enabled": True, "labels": {"release": "prometheus"}},
    "prometheusRule": {"enabled": True, "floors": [{"evaluator": "answered", "value": 0.9}]},
    "dashboards": {"enabled": True},
}
SCALING = {role: {"autoscaling": {"enabled": True}} for role in ("receiver", "worker")}
MODES = {
    "sqlite": {},
    "sqlite-options": OPTIONS,
    "postgresql": POSTGRESQL,
    "postgresql-options": POSTGRESQL | OPTIONS | SCALING,
}


def helm(*arguments, values):
    command = [program("helm"), *arguments, str(CHART), "--values=-"]
    return subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)


def render(values, release="spanjudge"):
    """The objects by kind and name."""
    done = helm("template", release, values=values)
    assert done.returncode == 0, done.stderr
    objects = filter(None, yaml.load_all(done.stdout, yaml.CSafeLoader))
    return {(one["kind"], one["metadata"]["name"]): one for one in objects}
