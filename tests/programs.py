"""Finds the outside programs that some tests need."""

import os
import shutil
import socket
from contextlib import suppress
from pathlib import Path

import pytest

TOOLS = Path(__file__).parent.parent / ".tools" / "bin"
_PORTS = iter(range(12_000 + os.getpid() * 997 % 15_000, 32_000))


def program(name: str) -> str:
    """The program's path. Skips the test, by the program's name, where it is absent."""
    postgresql = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
    found = shutil.which(name, path=os.pathsep.join([str(TOOLS), *postgresql, os.environ["PATH"]]))
    if found is None:
        pytest.skip(f"{name} is not installed")
    return found


def free_port() -> int:
    """Below the range from which the kernel picks, and never the same twice, so nothing takes it before its server."""
    for port in _PORTS:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
    raise OSError("no free port is left")
