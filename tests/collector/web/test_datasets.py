"""What leaves the store as a file, and what requests bring to be scored."""

import csv
import gzip
import io
import json
import subprocess
from pathlib import Path

import pytest
from sklearn.metrics import balanced_accuracy_score, cohen_kappa_score

from tests.scripted_judge import ScriptedJudge
from tests.service import SPANJUDGE, Service, eventually
from tests.spans import request, trace_of, turn

RECORDINGS = Path(__file__).parents[2] / "recordings"
ROW = {"id": "one", "query": "Weather?", "response": "It is sunny."}
CRITERIA = [
    {"evaluator_name": "builtin.relevance"},
    {"evaluator_name": "task_completion", "initialization_parameters": {"evaluation_level": "conversation"}},
]


def run(*arguments):
    done = subprocess.run([SPANJUDGE, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def lines(text):
    return [json.loads(line) for line in text.split("\n") if line]


def labels(rows):
    return {row["id"]: [(result["name"], result["label"]) for result in row["results"]] for row in rows}


@pytest.fixture(scope="module")
def judge():
    def scores(asked):
        return "prose" if "garble" in asked.transcript else {"relevance": 2} if "sunny" in asked.transcript else {}

    with ScriptedJudge(scores=scores) as judge:
        yield judge


@pytest.fixture(scope="module")
def service(tmp_path_factory, judge):
    settings = {"judge": {"model": "scripted", "base_url": judge.url}, "testing_criteria": CRITERIA}
    with Service(tmp_path_factory.mktemp("datasets"), **settings) as service:
        answers = ["It is sunny.", "It snows.", "It snows."] * 4
        service.send(request(*(turn(conversation=f"c{n // 3}", answer=answer) for n, answer in enumerate(answers))))
        service.wait_for(12, "evaluations_total", evaluator="relevance")
        service.wait_for(4, "evaluations_total", evaluator="task_completion")
        yield service


def test_real_recordings_are_shown_and_score_the_same_after_a_download(bench, client, tmp_path):
    for path in sorted(RECORDINGS.rglob("*.pb*")):
        bench.receive(
            gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes(), logs="logs" in path.name
        )
    bench.receive(request(turn(question='=cmd|"/c calc"!A1; =1+1', answer="@SUM(1);-2\n+3", agent="-agent")))
    bench.after(100)
    stored = lines(client.get("/api/turns.jsonl").text)
    assert len(stored) == len(bench.turns()) > 30
    for record in stored:
        page = client.get("/turns/{trace_id}/{span_id}".format(**record)).raise_for_status().text
        calls = json.dumps(record["response"]).count('"type": "tool_call"')
        assert page.count('<span class="role">Tool</span>') >= calls
    for name in ("turns.jsonl", "turns.csv"):
        (tmp_path / name).write_bytes(client.get(f"/api/{name}").content)
        assert labels(lines(run("evaluate", tmp_path / name, "--output", "-"))) == labels(stored)
    table = (tmp_path / "turns.csv").read_text(encoding="utf-8-sig")
    for separator in ",;":
        cells = [cell for row in csv.reader(io.StringIO(table), delimiter=separator) for cell in row]
        assert not [cell for cell in cells if cell.lstrip().startswith(("=", "+", "-", "@"))]


def test_a_traces_turn_is_what_convert_prints_with_its_results(service, tmp_path):
    spans = turn(question="garble")
    (tmp_path / "trace.pb").write_bytes(request(spans))
    service.send(request(spans))
    eventually(lambda: len((service.turns(trace_of(spans)) or [{}])[0].get("results", ())) == 6)
    found = service.get(f"/api/traces/{trace_of(spans)}").json()
    [record] = found["turns"]
    results = record.pop("results")
    assert [record] == lines(run("convert", tmp_path / "trace.pb"))
    assert [result["sample"] for result in results] == ["all"] * 4 + ["random"] * 2
    assert len({result["id"] for result in results}) == 6 and found["state"] == "judge_error"
    marks = "/api/turns/{trace_id}/{span_id}/marks".format(**record)
    for result_id, right, status in (
        (results[4]["id"], True, 409),
        ("other", True, 404),
        (results[0]["id"], "no", 400),
    ):
        response = service.client.post(service.web_url + marks, json={"result_id": result_id, "right": right})
        assert response.status_code == status


def test_a_conversation_has_its_turns_and_its_own_verdict(service, tmp_path):
    listed = service.get("/api/conversations?evaluator=task_completion&result=pass").json()["conversations"]
    assert [(row["conversation_id"], row["turn_count"]) for row in listed] == [(f"c{n}", 3) for n in (3, 2, 1, 0)]
    whole = service.get(f"/api/conversations/{listed[0]['conversation']}").json()
    assert len(whole["turns"]) == 3 and [result["name"] for result in whole["results"]] == ["task_completion"]
    assert "Scripted verdict on task_completion" in service.get(f"/conversations/{listed[0]['conversation']}").text
    (tmp_path / "rows.jsonl").write_bytes(
        service.get("/api/conversations.jsonl?evaluator=relevance&result=fail").content
    )
    scored = lines(run("evaluate", tmp_path / "rows.jsonl", "--output", "-"))
    assert [(row["id"], row["results"][0]["level"]) for row in scored] == [
        (f"c{n}", "conversation") for n in (3, 2, 1, 0)
    ]


def test_marks_give_scikit_learns_figures_on_the_page_in_the_command_and_as_labels(service, tmp_path):
    truth, said = [], []
    records = lines(service.get("/api/turns.jsonl?evaluator=relevance").text)
    for number, record in enumerate(record for record in records if record["results"][4]["passed"] is not None):
        result, right = record["results"][4], number % 4 > 0
        url = service.web_url + "/api/turns/{trace_id}/{span_id}/marks".format(**record)
        service.client.post(url, json={"result_id": result["id"], "right": right}).raise_for_status()
        said.append(result["passed"])
        truth.append(result["passed"] == right)
    labelled = service.get("/api/turns.jsonl?evaluator=relevance").content
    for report in (
        service.get("/api/calibration").json()["report"],
        json.loads(run("calibrate", "--config", service.config, "--output", "-"))["evaluators"][0],
        service.client.post(f"{service.web_url}/api/calibrate", content=labelled).json()["evaluators"][0],
    ):
        assert report["total"] == 12 and len(report["disagreements"]) == 3
        assert report["balanced_accuracy"]["value"] == pytest.approx(balanced_accuracy_score(truth, said))
        assert report["kappa"]["value"] == pytest.approx(cohen_kappa_score(truth, said))


def test_rescore_writes_a_file_and_changes_nothing_else(service, tmp_path):
    def everything():
        return service.get("/api/turns.jsonl").text, service.metric("evaluations_total")

    lenient = [{**CRITERIA[0], "initialization_parameters": {"threshold": 2}}, CRITERIA[1]]
    (tmp_path / "new.yaml").write_text(json.dumps({**service.settings, "testing_criteria": lenient}))
    service.send(request(*(turn(agent="past", conversation="p", answer="It is sunny.") for _ in range(2))))
    service.wait_for(1, "evaluations_total", evaluator="task_completion", agent="past")
    before, output = everything(), tmp_path / "new.jsonl"
    command = ["rescore", "--config", tmp_path / "new.yaml", "--agent", "past", "--no-cache", "--output", output]
    run(*command, "--since", "1h")
    scored = [results[-1] for results in labels(lines(output.read_text())).values()]
    assert scored == [("relevance", "pass"), ("relevance", "pass"), ("task_completion", "pass")]
    assert everything() == before
    with pytest.raises(AssertionError, match="no such turns"):
        run(*command, "--since", "3h", "--until", "2h")


def test_evaluate_scores_rows_and_leaves_agents_metrics_alone(service):
    before = service.metric("evaluations_total"), service.metric("judge_tokens_total")
    order = {"rows": [ROW, {"nothing": 1}], "evaluators": ["answered", "relevance"]}
    order["testing_criteria"] = [{"type": "azure_ai_evaluator", "evaluator_name": "builtin.fluency"}]
    good, bad = service.client.post(f"{service.web_url}/api/evaluate", json=order).raise_for_status().json()["rows"]
    assert labels([good]) == {"one": [("answered", "pass"), ("relevance", "fail"), ("fluency", "pass")]}
    assert bad["error"].startswith("row 2:") and not bad["results"]
    assert service.metric("evaluations_total") == before[0] and service.metric("judge_tokens_total") > before[1]


def test_evaluate_refuses_bad_requests_and_runs_no_file(service, tmp_path):
    def post(**options):
        response = service.client.post(f"{service.web_url}/api/evaluate", **options)
        return response.status_code, response.json()["error"]

    script = tmp_path / "own.py"
    script.write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\ndef own(subject): return True")
    for naming in ({"evaluators": [f" {script} "]}, {"testing_criteria": [{"evaluator_name": f"{script}:own"}]}):
        status, error = post(json={"rows": [ROW], **naming})
        assert status == 400 and "cannot name a file" in error
    assert post(json={"rows": [ROW], "evaluators": [f"builtin.{script}"]})[0] == 400
    assert not (tmp_path / "ran").exists()
    assert "relevance" in post(json={"rows": [ROW], "evaluators": ["relevence"]})[1]
    assert post(json={"rows": [ROW] * 1001})[0] == post(content=b"{")[0] == post(content=b"[" * 9999)[0] == 400
    assert post(content=b" " * (17 << 20))[0] == post(content=iter([b" " * (1 << 20)] * 17))[0] == 413


def test_evaluate_stays_within_the_token_budget(tmp_path, judge):
    with Service(tmp_path, judge={"model": "scripted", "base_url": judge.url, "tokens_per_hour": 5000}) as service:
        order = {"rows": [ROW] * 40, "evaluators": ["fluency"]}
        rows = service.client.post(f"{service.web_url}/api/evaluate", json=order).json()["rows"]
        assert {row["results"][0]["label"] for row in rows} == {"pass", "error"}
        assert "budget" in rows[-1]["results"][0]["reason"] and 0 < service.metric("judge_tokens_total") <= 5000
