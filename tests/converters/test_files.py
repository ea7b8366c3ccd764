"""OTLP files as people and programs save them, and `spanjudge convert`."""

import gzip
import json

import pytest
from typer.testing import CliRunner

from collector.cli.main import app
from converters.assembly import Options
from converters.files import read_turns
from converters.otlp import files
from converters.otlp.files import is_otlp
from tests.converters import recordings
from tests.converters.traces import Trace

NAME = "vercel_ai_v7/multi_turn"
LINES = gzip.decompress((recordings.FOLDER / NAME / "traces.jsonl.gz").read_bytes()).decode().splitlines()
MERGED = {"resourceSpans": [group for line in LINES for group in json.loads(line)["resourceSpans"]]}
BODIES = [piece.data for piece in recordings.pieces(NAME)]
FORMS = {
    "lines.jsonl": "\n".join(LINES).encode(),
    "windows.json": ("\r\n\r\n".join(LINES) + "\r\n").encode("utf-8-sig"),
    "powershell.json": "\r\n".join(LINES).encode("utf-16"),
    "indented.json": json.dumps(MERGED, indent=2).encode(),
    "array.json": f"[\n{','.join(LINES)}\n]".encode(),
    "with metrics.jsonl": "\n".join(['{"resourceMetrics": []}', *LINES]).encode(),
    "request.pb": b"".join(BODIES),
    "blogs.pb": b"".join(BODIES),
    "gzipped without a suffix": gzip.compress(b"".join(BODIES)),
    "collector.binpb": b"".join(len(body).to_bytes(4) + body for body in BODIES),
}


def read(path):
    problems = []
    return list(read_turns([path], Options(), problems.append)), problems


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_turns(tmp_path, form):
    (path := tmp_path / form).write_bytes(FORMS[form])
    (tmp_path / "notes.json").write_text('{"about": "something else"}')
    assert is_otlp(path)
    assert read(path) == read(tmp_path) == (recordings.turns(NAME), [])


@pytest.mark.parametrize("text", ['{"query": "resourceSpans"}', "\nquery,response\n", "", '[{"messages": []}]'])
def test_dataset_rows_are_not_otlp(tmp_path, text):
    (path := tmp_path / "rows").write_text(text)
    assert not is_otlp(path)


def test_a_bad_line_is_named_and_the_rest_go_on(tmp_path):
    (path := tmp_path / "a.jsonl").write_text("\n".join([LINES[0][:99], *LINES]))
    turns, [problem] = read(path)
    assert turns == recordings.turns(NAME)
    assert problem.startswith(f"{path}:1: not OTLP/JSON")


def test_a_gzip_file_that_was_cut_keeps_its_whole_lines(tmp_path):
    (path := tmp_path / "a.jsonl.gz").write_bytes(gzip.compress("\n".join(LINES * 40).encode())[:-20])
    turns, problems = read(path)
    assert turns == recordings.turns(NAME)
    assert problems


@pytest.mark.parametrize("start", [b"\n\1", b'{"resourceSpans":'])
def test_a_compression_bomb_is_refused(tmp_path, monkeypatch, start):
    monkeypatch.setattr(files, "MAX_REQUEST_BYTES", 2**20)
    (path := tmp_path / "bomb").write_bytes(gzip.compress(start + b" " * 2**22))
    turns, [problem] = read(path)
    assert not turns
    assert "larger than 1 MiB" in problem


def convert(*arguments):
    result = CliRunner().invoke(app, ["convert", *map(str, arguments)])
    return result, [json.loads(line) for line in result.stdout.splitlines()]


def test_the_command_writes_both_levels():
    result, turns = convert(recordings.FOLDER / NAME)
    assert (result.exit_code, len(turns)) == (0, 3)
    _, [conversation] = convert("--level", "conversation", recordings.FOLDER / NAME)
    assert conversation["turn_ids"] == [turn["id"] for turn in turns]


def test_the_command_fails_on_an_unreadable_file_but_converts_the_rest(tmp_path):
    (bad := tmp_path / "bad.pb").write_bytes(b"\n\xff\1")
    result, turns = convert(bad, recordings.FOLDER / NAME)
    assert (result.exit_code, len(turns)) == (1, 3)
    assert "bad.pb" in result.stderr


def test_the_command_takes_conversation_attributes_from_the_settings(tmp_path):
    trace = Trace()
    trace.loop(trace.agent(None, attributes={"app.chat": "mine"}))
    (tmp_path / "a.pb").write_bytes(trace.request().SerializeToString())
    (tmp_path / "c.yaml").write_text("assembly: {conversation_id_attributes: [app.chat]}")
    _, [turn] = convert(tmp_path / "a.pb", "--config", tmp_path / "c.yaml")
    assert turn["conversation_id"] == "mine"
