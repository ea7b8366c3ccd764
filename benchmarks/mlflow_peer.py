"""MLflow's tracking server on SQLite, storing the same traffic."""

import os
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx2

from tests.programs import free_port
from tests.service import eventually

HEADERS = {"x-mlflow-experiment-id": "0"}
_QUIET = {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}


@contextmanager
def mlflow_server(command: Path, folder: Path) -> Iterator[tuple[int, int]]:
    """Its process id and port. One worker and no background jobs, which is its cheapest way to store spans."""
    port = free_port()
    options = [
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "--workers",
        "1",
        "--backend-store-uri",
        "sqlite:///mlflow.db",
    ]
    with (folder / "mlflow.log").open("w") as log:
        server = subprocess.Popen(
            [command.absolute(), "server", *options],
            cwd=folder,
            env=os.environ | _QUIET,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        eventually(lambda: _answers(port), 180)
        yield server.pid, port
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def _answers(port: int) -> bool:
    try:
        return httpx2.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success
    except httpx2.TransportError:
        return False
