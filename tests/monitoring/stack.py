"""Real Prometheus and Alertmanager on loopback, with the shipped files and time sped up."""

import json
import re
import subprocess
import threading
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx2
import yaml

from monitoring.files import RULES
from tests.programs import free_port, program
from tests.service import eventually

DEPLOY = Path(__file__).parents[2] / "deploy"
SECONDS_PER_MINUTE = 0.5
_MINUTES = {"s": 1 / 60, "m": 1, "h": 60}
# A duration in a range, a subquery's step, an offset, or as a YAML value; not the `window` label, which is a name.
_DURATION = re.compile(r"(\[|:|offset |(?:for|interval|wait): )(\d+)([smh])\b")


def shortened(text):
    def scale(match):
        return f"{match[1]}{round(int(match[2]) * _MINUTES[match[3]] * SECONDS_PER_MINUTE * 1000)}ms"

    return _DURATION.sub(scale, text)


class Stack:
    """`pages` and `tickets` hold the notifications that reached each receiver's webhook."""

    def __init__(self, folder, target):
        self._folder, self._target = folder, target
        self.pages, self.tickets = [], []
        self.url = f"http://127.0.0.1:{free_port()}"
        self._client = httpx2.Client(trust_env=False, timeout=30)

    @contextmanager
    def running(self):
        with ExitStack() as self._exits, self._client:
            self._start_prometheus(self._start_alertmanager(self._start_webhook()))
            yield self

    def api(self, path, **parameters):
        response = self._client.get(f"{self.url}/api/v1/{path}", params=parameters)
        assert response.is_success, response.text
        return response.json()["data"]

    def query(self, expr):
        return self.api("query", query=expr)["result"]

    def _start_webhook(self):
        received = {"/page": self.pages, "/ticket": self.tickets}

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                received[self.path].append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
                self.send_response(200)
                self.end_headers()

            def log_message(self, *_):
                pass

        server = self._exits.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self._exits.callback(server.shutdown)
        return f"http://127.0.0.1:{server.server_port}"

    def _start_alertmanager(self, webhook):
        config = yaml.safe_load(shortened((DEPLOY / "alertmanager.yaml").read_text()))
        for receiver in config["receivers"]:
            receiver["webhook_configs"] = [{"url": f"{webhook}/{receiver['name']}"}]
        address = f"127.0.0.1:{free_port()}"
        self._start("prometheus-alertmanager", config, address, "--storage.path=alerts", "--cluster.listen-address=")
        return address

    def _start_prometheus(self, alertmanager):
        for rules in (RULES, DEPLOY / "floors.yaml"):
            (self._folder / rules.name).write_text(shortened(rules.read_text()))
        config = yaml.safe_load(shortened((DEPLOY / "prometheus.yaml").read_text()))
        # A scrape cannot be made as much faster as the clock.
        config["scrape_configs"][0] |= {"static_configs": [{"targets": [self._target]}], "scrape_interval": "400ms"}
        config["alerting"]["alertmanagers"][0]["static_configs"] = [{"targets": [alertmanager]}]
        flags = ("--storage.tsdb.path=metrics", "--enable-feature=exemplar-storage")
        self._start("prometheus", config, self.url.removeprefix("http://"), *flags)
        eventually(lambda: self.query("up == 1"))

    def _start(self, name, config, address, *flags):
        (self._folder / f"{name}.yaml").write_text(yaml.safe_dump(config))
        log = self._folder / f"{name}.log"
        with log.open("w") as output:
            command = [program(name), f"--config.file={name}.yaml", f"--web.listen-address={address}", *flags]
            process = self._exits.enter_context(subprocess.Popen(command, cwd=self._folder, stderr=output))
        self._exits.callback(process.terminate)

        def is_ready():
            assert process.poll() is None, log.read_text()
            with suppress(httpx2.TransportError):
                return self._client.get(f"http://{address}/-/ready").is_success

        eventually(is_ready)
