import csv
import json
import os
import signal
import stat
import subprocess
import sys
import threading
from pathlib import Path

import pytest

RECORDINGS = Path(__file__).parents[2] / "recordings"
GOOD = {"query": "Capital of France?", "response": "Paris.", "context": "Paris is the capital."}
EMPTY = {"query": "Capital of France?", "response": ""}


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


def test_each_row_gets_a_line_in_order_and_a_bad_one_is_named(spanjudge, dataset):
    ran = spanjudge("evaluate", dataset([GOOD | {"id": "a"}, "", "{oops", EMPTY]), "--output", "out.jsonl")
    good, bad, empty = lines(Path("out.jsonl").read_text())
    assert [row["id"] for row in (good, bad, empty)] == ["a", "row-2", "row-3"]
    assert [row["results"][-1]["label"] for row in (good, empty)] == ["pass", "fail"]
    assert "rows.jsonl:3: not valid JSON" in bad["error"]
    assert bad["error"] in ran.err
    assert ran.code == 1
    assert ["answered", "50.0%", "9.5%-90.5%", "1", "1", "0", "0"] in [line.split() for line in ran.out.splitlines()]
    assert not Path("cache").exists()


def test_csv_has_the_flat_keys_and_json_is_an_array(spanjudge, dataset, judge):
    judge.scores = {"groundedness": {"score": 2, "reason": "=made up"}}
    for name in ("out.csv", "out.json"):
        assert spanjudge("evaluate", dataset([GOOD, GOOD]), "--output", name).code == 0
    row, _ = csv.DictReader(Path("out.csv").read_text().splitlines())
    assert (row["groundedness_reason"], row["groundedness_score"]) == ("'=made up", "2")
    assert "groundedness" in row["output_quality_reason"]
    assert len(json.loads(Path("out.json").read_text())) == 2


def test_foundry_criteria_map_a_tables_own_columns(spanjudge, judge):
    Path("d.csv").write_text("Question;Answer\nCapital?;Paris.\n")
    criterion = {
        "type": "azure_ai_evaluator",
        "name": "reads_well",
        "evaluator_name": "builtin.coherence",
        "initialization_parameters": {"deployment_name": "scripted", "threshold": 5},
        "data_mapping": {"query": "{{item.Question}}", "response": "{{item.Answer}}"},
    }
    Path("c.yaml").write_text(json.dumps({"testing_criteria": [criterion]}))
    judge.scores = {"coherence": 4}
    ran = spanjudge("evaluate", "d.csv", "--config", "c.yaml", "--evaluator", "coherence", "--output", "-")
    [result] = lines(ran.out)[0]["results"]
    assert (result["name"], result["label"], result["threshold"]) == ("reads_well", "fail", 5)


@pytest.mark.parametrize(
    ("rows", "options", "code"),
    [
        ([GOOD, EMPTY], [], 0),
        ([GOOD, EMPTY], ["--min-pass-rate", "0.5"], 0),
        ([GOOD, EMPTY], ["--min-pass-rate", "51%"], 1),
        ([GOOD, EMPTY], ["--min-pass-rate", "1", "--min-pass-rate", "answered=0.5"], 0),
        ([GOOD, "{"], ["--min-pass-rate", "0"], 1),
        ([GOOD], ["--min-pass-rate", "no_tool_errors=0"], 1),
        ([GOOD], ["--min-pass-rate", "0", "--evaluator", "answered", "--evaluator", "no_tool_errors"], 1),
        ([GOOD], ["--min-pass-rate", "90"], 2),
        ([GOOD], ["--min-pass-rate", "nan"], 2),
        ([GOOD], ["--min-pass-rate", "anwsered=1"], 2),
    ],
)
def test_the_exit_code_suits_ci(spanjudge, dataset, rows, options, code):
    assert spanjudge("evaluate", dataset(rows), *options).code == code


def test_neither_errors_nor_criteria_that_never_apply_pass_the_gate(spanjudge, dataset, judge):
    judge.scores = lambda request: "refusal" if "Berlin" in request.transcript else {}
    assert spanjudge("evaluate", dataset([GOOD]), "--min-pass-rate", "1").code == 0
    assert spanjudge("evaluate", dataset([GOOD, GOOD | {"response": "Berlin."}]), "--min-pass-rate", "0").code == 1
    Path("c.yaml").write_text("testing_criteria: [{evaluator_name: tool_use_quality}]")
    assert (
        "no criterion scored"
        in spanjudge("evaluate", dataset([GOOD]), "--config", "c.yaml", "--min-pass-rate", "0").err
    )


@pytest.mark.parametrize(
    "arguments",
    [
        ["absent.jsonl"],
        ["empty.jsonl"],
        ["all_bad.jsonl"],
        ["rows.jsonl", "--evaluator", "fluencyy"],
        ["rows.jsonl", "--tool-error-pattern", "("],
        ["rows.jsonl", "--cache", "all_bad.jsonl"],
        ["rows.jsonl"],
    ],
)
def test_earlier_output_outlives_a_run_that_comes_to_nothing(spanjudge, dataset, judge, arguments):
    judge.outage = "401"
    for name, rows in (("rows", [GOOD]), ("empty", []), ("all_bad", ["{"]), ("out", ["earlier"])):
        dataset(rows, f"{name}.jsonl")
    ran = spanjudge("evaluate", *arguments, "--output", "out.jsonl")
    assert ran.code in (1, 2)
    assert ran.err.startswith("spanjudge: ")
    assert Path("out.jsonl").read_text() == "earlier\n"
    assert not list(Path().glob(".*"))


@pytest.mark.parametrize(
    ("source", "output"), [("rows.jsonl", "rows.jsonl"), (".", "rows.jsonl"), ("rows.jsonl", "link")]
)
def test_the_output_never_replaces_an_input(spanjudge, dataset, source, output):
    before = dataset([GOOD]).read_text()
    Path("link").symlink_to("rows.jsonl")
    assert "is one of the inputs" in spanjudge("evaluate", source, "--output", output).err
    assert Path("rows.jsonl").read_text() == before


def test_a_rows_text_cannot_drive_the_terminal(spanjudge, dataset):
    ran = spanjudge("evaluate", dataset([EMPTY | {"id": "\x1b[2J[/bold]"}]))
    assert "[/bold]" in ran.out
    assert "\x1b" not in ran.out


def test_the_summary_survives_an_output_that_cannot_spell_it(spanjudge, dataset):
    sys.stdout.reconfigure(encoding="ascii")
    ran = spanjudge("evaluate", dataset([EMPTY | {"id": "Zürich"}]))
    assert ran.code == 0
    assert r"Z\xfcrich" in ran.out


def test_a_notebooks_hidden_copy_of_a_dataset_is_not_scored(spanjudge, dataset):
    Path("data/.ipynb_checkpoints").mkdir(parents=True)
    dataset([GOOD], "data/rows.jsonl")
    dataset([EMPTY], "data/.ipynb_checkpoints/rows-checkpoint.jsonl")
    assert len(lines(spanjudge("evaluate", "data", "--output", "-").out)) == 1


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_resumes_without_paying_twice(spanjudge, dataset, judge, stop):
    rows = dataset([{"response": f"Answer {number}."} for number in range(12)])
    command = ["evaluate", rows, "--evaluator", "fluency", "--output", "out.jsonl"]
    reached = threading.Event()

    def answer_five(request):
        if len(judge.requests) > 5:
            reached.set()
            return "timeout"
        return {}

    judge.scores = answer_five
    program = [sys.executable, "-c", "from collector.cli.main import main; main()", *command]
    with subprocess.Popen(program, env=os.environ | {"SPANJUDGE_JUDGE__MAX_CONCURRENCY": "1"}) as first:
        assert reached.wait(60)
        first.send_signal(stop)
    assert not Path("out.jsonl").exists()

    judge.scores = None
    assert spanjudge(*command).code == 0
    # A kill may come between the fifth reply and its being kept.
    assert len(judge.answered) in ((12,) if stop == signal.SIGINT else (12, 13))
    assert len(lines(Path("out.jsonl").read_text())) == 12
    assert stat.S_IMODE(Path("cache/spanjudge/replies.db").stat().st_mode) == 0o600
    assert "judge calls: 0" in spanjudge(*command).out
    assert "judge calls: 12" in spanjudge(*command, "--no-cache").out


@pytest.mark.parametrize("level", ["turn", "conversation"])
@pytest.mark.parametrize("recording", ["agent_framework/mixed_failure", "google_adk_legacy/sub_agent"])
def test_otlp_files_score_as_their_converted_records_do(spanjudge, judge, recording, level):
    Path("records.jsonl").write_text(spanjudge("convert", RECORDINGS / recording, "--level", level).out)
    direct, converted = (
        lines(spanjudge("evaluate", path, "--level", level, "--output", "-").out)
        for path in (RECORDINGS / recording, "records.jsonl")
    )
    assert direct == converted
    assert {result["level"] for result in direct[0]["results"]} == {level}
    assert "output_quality" in {result["name"] for result in direct[0]["results"]}


def test_a_conversation_level_criterion_gets_telemetrys_joined_turns(spanjudge, judge):
    Path("c.yaml").write_text(
        "testing_criteria: [{evaluator_name: coherence, initialization_parameters: {evaluation_level: conversation}}]"
    )
    ran = spanjudge("evaluate", RECORDINGS / "langgraph_langsmith/multi_turn", "--config", "c.yaml", "--output", "-")
    *turns, whole = lines(ran.out)
    assert len(turns) > 1
    assert {result["level"] for turn in turns for result in turn["results"]} == {"turn"}
    assert [(result["name"], result["level"]) for result in whole["results"]] == [("coherence", "conversation")]
