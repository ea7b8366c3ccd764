import json
import sys
from types import SimpleNamespace

import pytest

from collector.cli.main import main
from tests.scripted_judge import ScriptedJudge


@pytest.fixture
def spanjudge(tmp_path, monkeypatch, capsys):
    """Runs a command line in a folder, and with a cache, of its own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["spanjudge", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(code=ended.value.code, out=out, err=err)

    return run


@pytest.fixture
def judge(monkeypatch):
    with ScriptedJudge() as scripted:
        monkeypatch.setenv("SPANJUDGE_JUDGE__MODEL", "scripted")
        monkeypatch.setenv("SPANJUDGE_JUDGE__BASE_URL", scripted.url)
        yield scripted


@pytest.fixture
def dataset(tmp_path):
    def write(rows, name="rows.jsonl"):
        (tmp_path / name).write_text("".join(f"{row if isinstance(row, str) else json.dumps(row)}\n" for row in rows))
        return tmp_path / name

    return write
