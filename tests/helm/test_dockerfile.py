"""Runs the build stage's steps outside a container."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def stages():
    lines = (ROOT / "Dockerfile").read_text().replace("\\\n", "").splitlines()
    steps = "\n".join(line for line in lines if line and not line.startswith("#"))
    return [[line.split(maxsplit=1) for line in stage.splitlines()[1:]] for stage in steps.split("\nFROM")[1:]]


def test_the_install_steps_give_a_working_program(tmp_path):
    source, prefix = tmp_path / "src", tmp_path / "opt"
    source.mkdir()
    admitted = (ROOT / ".dockerignore").read_text().split()
    # Like the image's, this Python has none of the project's packages.
    variables = os.environ | {"PATH": f"{sys.base_prefix}/bin:{os.environ['PATH']}"}
    for instruction, text in stages()[0]:
        if instruction == "COPY":
            *names, target = text.split()
            for name in names:
                assert f"!{name}" in admitted
                (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source / target)
        elif instruction == "ARG":
            variables.update([text.split("=")])
        elif instruction == "RUN":
            subprocess.run(
                text.replace("/opt/spanjudge", str(prefix)), shell=True, cwd=source, env=variables, check=True
            )
    shutil.rmtree(source)
    demo = [prefix / "bin/spanjudge", "demo", "--duration=1"]
    ports = {f"SPANJUDGE_{name}_PORT": "0" for name in ("GRPC", "HTTP", "WEB")}
    done = subprocess.run(demo, cwd=tmp_path, env=ports, capture_output=True, text=True)
    assert done.returncode == 0 and "answered" in done.stdout, done.stdout + done.stderr


def test_the_image_runs_as_the_charts_user():
    assert ["USER", "10001:10001"] in stages()[1]
    assert "runAsUser: 10001" in (ROOT / "helm/spanjudge/values.yaml").read_text()
