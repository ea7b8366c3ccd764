"""Finds the outside programs that some tests need."""

import os
import shutil
import socket
from pathlib import Path

import pytest

TOOLS = Path(__file__).parent.parent / ".tools" / "bin"


def program(name: str) -> str:
    """The program's path. Skips the test, by the program's name, where it is absent."""
    postgresql = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
    found = shutil.which(name, path=os.pathsep.join([str(TOOLS), *postgresql, os.environ["PATH"]]))
    if found is None:
        pytest.skip(f"{name} is not installed")
    return found


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
