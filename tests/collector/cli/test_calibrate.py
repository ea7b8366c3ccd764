import json
import random
import re
from functools import partial
from pathlib import Path

import pytest
from sklearn import metrics

from collector.store import marks
from evaluators.checks import run_checks
from tests import spans

chance = random.Random(3)
LABELS = [chance.random() < 0.6 for _ in range(40)]
SCORES = [chance.choice([2, 4, 4, 5] if label else [1, 3, 3, 3, 4]) for label in LABELS]
ROWS = [
    {
        "id": f"r{number}",
        "messages": [
            {"role": "user", "content": f"Question {number}"},
            {"role": "assistant", "content": f"Is {score}"},
        ],
        "labels": {"coherence": label},
        "meta": {"task": number // 2},
    }
    for number, (label, score) in enumerate(zip(LABELS, SCORES, strict=True))
]


@pytest.fixture
def judge(judge):
    judge.scores = lambda request: {"coherence": int(re.search(r"Is (\d)", request.transcript)[1])}
    return judge


def reports(ran):
    return json.loads(ran.out)["evaluators"]


def test_the_figures_are_scikit_learns(spanjudge, dataset, judge):
    ran = spanjudge("calibrate", dataset(ROWS), "--output", "-")
    [report] = reports(ran)
    verdicts = [score >= 3 for score in SCORES]
    matrix = metrics.confusion_matrix(LABELS, verdicts, labels=[True, False])
    assert list(report["confusion"].values()) == matrix.ravel().tolist()
    assert report["balanced_accuracy"]["value"] == pytest.approx(metrics.balanced_accuracy_score(LABELS, verdicts))
    assert report["kappa"]["value"] == pytest.approx(metrics.cohen_kappa_score(LABELS, verdicts))
    assert [each["id"] for each in report["disagreements"]] == [f"r{n}" for n in range(40) if LABELS[n] != verdicts[n]]
    assert report["best_threshold"]["threshold"] == 4
    assert f"{metrics.cohen_kappa_score(LABELS, verdicts):.3f}" in ran.err
    assert ran.code == 0


def test_earlier_results_give_the_same_figures_in_any_order_without_a_call(spanjudge, dataset, judge):
    fresh = reports(spanjudge("calibrate", dataset(ROWS), "--output", "-", "--no-cache"))
    spanjudge("evaluate", dataset(ROWS[::-1], "reversed.jsonl"), "--evaluator", "coherence", "--output", "out.jsonl")
    judge.outage = "401"
    assert reports(spanjudge("calibrate", "rows.jsonl", "--results", "out.jsonl", "--output", "-")) == fresh


def test_a_bad_row_is_named_beside_earlier_results(spanjudge, dataset):
    rows = dataset([{"conversation": "[oops"}, {"response": "a", "labels": {"answered": True}}])
    spanjudge("evaluate", rows, "--output", "out.jsonl")
    ran = spanjudge("calibrate", rows, "--results", "out.jsonl", "--output", "-")
    assert (ran.code, reports(ran)[0]["total"]) == (1, 1)
    assert "rows.jsonl:1: conversation is not valid JSON" in ran.err


def test_without_a_path_the_marks_in_the_store_are_compared(spanjudge, bench, store_url, monkeypatch):
    for fails in (False, False, True):
        bench.receive(spans.request(spans.turn(tool_fails=fails)))
    bench.after(60)
    for stored in bench.turns():
        verdict = run_checks(stored.turn)[0]
        bench.store.write(partial(marks.save, stored=stored, result=verdict, right=verdict.passed, now=bench.now))
    monkeypatch.setenv("SPANJUDGE_STORE", store_url)
    [report] = reports(spanjudge("calibrate", "--output", "-"))
    assert report["evaluator"] == "no_tool_errors"
    assert report["confusion"] == {"true_pass": 2, "false_fail": 1, "false_pass": 0, "true_fail": 0}


def test_a_label_meets_a_composites_component_and_errors_stay_out(spanjudge, dataset, judge):
    judge.scores = lambda request: "refusal" if "Question 0" in request.transcript else {}
    ran = spanjudge("calibrate", dataset(ROWS[:5]), "--evaluator", "output_quality", "--output", "-")
    assert [(each["evaluator"], each["total"], each["errors"]) for each in reports(ran)] == [
        ("output_quality.coherence", 4, 1)
    ]
    assert ran.code == 1


def test_a_check_against_a_tables_label_of_another_name(spanjudge):
    Path("d.csv").write_text("query,response,labels.done\nq,a,TRUE\nq,,fail\nq,a,0\nq,a,\nq,a,maybe\n")
    ran = spanjudge("calibrate", "d.csv", "--compare", "answered=done", "--output", "-")
    assert reports(ran)[0]["confusion"] == {"true_pass": 1, "false_fail": 0, "false_pass": 1, "true_fail": 1}
    assert "d.csv:6: the label done must be true or false" in ran.err
    assert ran.code == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["rows.jsonl"], "set judge.model"),
        (["unlabelled.jsonl"], "no row has labels"),
        (["rows.jsonl", "--evaluator", "answered"], "no verdict meets a label"),
        (["rows.jsonl", "--results", "unlabelled.jsonl"], "unlabelled.jsonl:1"),
        (["rows.jsonl", "--results", "unlabelled.jsonl", "--output", "unlabelled.jsonl"], "one of the inputs"),
        ([], "store"),
    ],
)
def test_what_cannot_be_compared_says_why(spanjudge, dataset, arguments, cause):
    dataset(ROWS)
    dataset([{"query": "q", "response": "a"}], "unlabelled.jsonl")
    ran = spanjudge("calibrate", *arguments)
    assert ran.code == 2
    assert cause in ran.err
