"""Runs the real `spanjudge serve` on free loopback ports, and talks to it as users do."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import httpx2
from prometheus_client.parser import text_string_to_metric_families

from tests.programs import free_port

SPANJUDGE = str(Path(sys.executable).with_name("spanjudge"))
QUICK = {"settle_seconds": 0.3, "idle_seconds": 1, "max_wait_seconds": 5, "conversation_idle_seconds": 1}


def eventually(probe, seconds=30.0):
    """The probe's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := probe()):
        assert time.monotonic() < deadline, f"still {value!r} after {seconds} s"
        time.sleep(0.05)
    return value


class Service:
    """`with Service(tmp_path, judge={...}) as service`. Keywords are settings; waits are short unless given."""

    def __init__(self, folder, *, env=None, prefix=(), **settings):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        ports = {name: free_port() for name in ("grpc_port", "http_port", "web_port")}
        self.settings = {**ports, "store": f"sqlite:///{self.folder}/spanjudge.db", "assembly": QUICK, **settings}
        self.config = self.folder / "spanjudge.yaml"
        self.log = self.folder / "serve.log"
        self.grpc_address = f"127.0.0.1:{self.settings['grpc_port']}"
        self.http_url = f"http://127.0.0.1:{self.settings['http_port']}"
        self.web_url = f"http://127.0.0.1:{self.settings['web_port']}"
        self.client = httpx2.Client(timeout=30, trust_env=False, verify=False)
        self._env = env or {}
        self._prefix = prefix
        self.process = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()
        self.client.close()

    def start(self, *, wait=True):
        self.config.write_text(json.dumps(self.settings))
        with self.log.open("a") as log:
            command = [*self._prefix, SPANJUDGE, "serve", "--config", str(self.config)]
            self.process = subprocess.Popen(
                command, cwd=self.folder, env=os.environ | self._env, stdout=log, stderr=log
            )
        if wait:
            eventually(self.is_ready, 60)
        return self

    def is_ready(self):
        assert self.process.poll() is None, self.log.read_text()
        try:
            return self.get("/readyz").status_code == 200
        except httpx2.TransportError:
            return False

    def stop(self, number=signal.SIGTERM):
        if self.process.poll() is None:
            self.process.send_signal(number)
        return self.process.wait(40)

    def kill(self):
        self.stop(signal.SIGKILL)

    def get(self, path, **options):
        return self.client.get(self.web_url + path, **options)

    def post(self, body, signal="traces", **headers):
        """One OTLP/HTTP request. Headers are written as `content_type=...`."""
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        headers = {"content-type": "application/x-protobuf", **named}
        return self.client.post(f"{self.http_url}/v1/{signal}", content=body, headers=headers)

    def send(self, *bodies):
        for body in bodies:
            self.post(body).raise_for_status()

    def turns(self, trace_id):
        response = self.get(f"/api/traces/{trace_id}")
        return [] if response.status_code == 404 else response.raise_for_status().json()["turns"]

    def samples(self):
        return [
            sample for family in text_string_to_metric_families(self.get("/metrics").text) for sample in family.samples
        ]

    def metric(self, name, **labels):
        """The sum of the series that bear these labels."""
        name = name if name.startswith("process_") else f"spanjudge_{name}"
        return sum(s.value for s in self.samples() if s.name == name and labels.items() <= s.labels.items())

    def wait_for(self, count, name, seconds=30.0, **labels):
        eventually(lambda: self.metric(name, **labels) >= count, seconds)
