import asyncio
import json
from contextlib import aclosing

import pytest

import evaluators
from converters.schema import Message, Turn
from evaluators import CriteriaError, Criterion, JudgeSettings, Suite, evaluate, evaluate_rows
from evaluators.checks import CHECKS
from evaluators.patience import Patience
from tests.scripted_judge import ScriptedJudge

ROW = {"query": "Capital of France?", "response": "Paris."}
STEPS = [
    {"role": "assistant", "content": [{"type": "tool_call", "tool_call_id": "c", "name": "atlas", "arguments": {}}]},
    {"role": "tool", "tool_call_id": "c", "content": [{"type": "tool_result", "tool_result": "FROM-THE-TOOL"}]},
    {"role": "assistant", "content": "Paris."},
]


@pytest.fixture
def judge():
    with ScriptedJudge() as scripted:
        scripted.settings = {"model": "scripted", "base_url": scripted.url}
        yield scripted


def mapped(name, **mapping):
    return {"type": "azure_ai_evaluator", "evaluator_name": f"builtin.{name}", "data_mapping": mapping}


def stream(rows, judge, names=("fluency",), **options):
    async def run():
        suite = Suite([Criterion(evaluator_name=name) for name in names], JudgeSettings(**judge.settings))
        async with aclosing(suite):
            return [row async for row in evaluate_rows(rows, suite, **options)]

    return asyncio.run(run())


def test_every_public_name_exists():
    assert all(getattr(evaluators, name).__name__ == name for name in evaluators.__all__)


def test_without_a_judge_the_checks_run_and_a_bad_row_stops_nothing():
    first, bad, empty = evaluate([{"id": 7, **ROW}, {"id": "x", "query": "q"}, {"query": "q", "response": ""}])
    assert (first.id, [result.name for result in first.results], first["answered"].passed) == (7, list(CHECKS), True)
    assert (bad.id, bad.results) == ("x", [])
    assert bad.error.startswith("row 2: the row has no response")
    assert (empty.id, empty["answered"].passed) == ("row-3", False)
    assert json.loads(first.model_dump_json()).keys() == {"id", "results"}


def test_it_works_inside_a_running_loop_and_on_a_path(tmp_path):
    (tmp_path / "d.csv").write_text("query,response\nq,a\n")

    async def notebook():
        return evaluate(tmp_path / "d.csv", ["answered"])

    assert [result.label for result in asyncio.run(notebook())[0].results] == ["pass"]


def test_rows_come_back_in_order_and_are_read_no_faster_than_they_are_scored(judge):
    judge.delay = 0.02
    judge.scores = lambda request: {"fluency": 1} if "odd" in request.transcript else {}

    def rows():
        for number in range(40):
            assert number - len(judge.requests) <= 8
            yield {"id": number, "response": f"{number} is {'odd' if number % 2 else 'even'}"}

    scored = stream(rows(), judge, in_flight=8)
    assert [(row.id, row["fluency"].passed) for row in scored] == [(n, n % 2 == 0) for n in range(40)]
    assert 1 < judge.most_in_flight <= 8


def test_the_shape_picks_the_level_and_level_overrides_it(judge):
    rows = [ROW, {"messages": [{"role": "user", "content": "q"}, *STEPS]}]
    for level, expected in ((None, ["turn", "conversation"]), ("turn", ["turn", "turn"])):
        assert [
            row["coherence"].level for row in evaluate(rows, ["coherence"], judge=judge.settings, level=level)
        ] == expected


def test_the_last_turn_of_a_log_is_the_last_one_that_was_answered(judge):
    row = {"messages": [{"role": "user", "content": "q"}, *STEPS, {"role": "user", "content": "GOODBYE"}]}
    [scored] = evaluate([row], judge=judge.settings)
    assert (scored["output_quality"].label, scored["output_quality"].level) == ("pass", "turn")
    assert "GOODBYE" not in judge.requests[0].transcript


def test_labels_and_meta_never_reach_the_judge(judge):
    row = {**ROW, "context": "Paris is.", "labels": {"KEY": True}, "meta": {"task": "KEY"}}
    evaluate([row, {"item": row}], ["output_quality", "quality_grader"], judge=judge.settings)
    sent = json.dumps([request.body for request in judge.requests])
    assert "Paris is." in sent
    assert "KEY" not in sent
    with pytest.raises(CriteriaError, match="never shown"):
        evaluate([row], [mapped("groundedness", context="{{item.meta.task}}")], judge=judge.settings)


def test_criteria_that_resolve_to_the_same_input_share_a_call(judge):
    row = {"Question": "Capital of France?", "out": {"texts": ["Paris."]}, "copy": "Paris.", "response": "STALE"}
    criteria = [
        mapped("coherence", query="{{item.Question}}", response="{{item.out.texts.0}}"),
        mapped("relevance", query="{{ item.question }}", response="{{item.copy}}"),
    ]
    [scored] = evaluate([row], criteria, judge=judge.settings)
    [request] = judge.requests
    assert [result.label for result in scored.results] == ["pass", "pass"]
    assert "Capital of France?" in request.transcript
    assert "STALE" not in request.transcript


@pytest.mark.parametrize(
    "row", [{"query": "q", "response": STEPS}, {"messages": [{"role": "user", "content": "q"}, *STEPS]}]
)
def test_output_text_is_the_bare_answer_and_output_items_has_the_calls(judge, row):
    criteria = [
        mapped("coherence", query="{{item.query}}", response="{{sample.output_text}}"),
        mapped("task_completion", query="{{item.query}}", response="{{sample.output_items}}"),
        mapped("tool_selection", query="{{item.query}}", response="{{sample.output_text}}"),
    ]
    [scored] = evaluate([row], [*criteria, "no_tool_errors"], judge=judge.settings)
    shown = {request.dimensions[0]: "FROM-THE-TOOL" in request.transcript for request in judge.requests}
    assert shown == {"coherence": False, "task_completion": True}
    assert [result.label for result in scored.results] == ["pass", "pass", "pass", "not_applicable"]
    assert scored["task_completion"].level == "turn"


def test_a_template_may_join_columns_and_a_misspelt_one_is_an_error(judge):
    criteria = [
        mapped("groundedness", context="{{item.a}} and {{item.b}}"),
        mapped("fluency", response="{{item.anser}}"),
    ]
    [scored] = evaluate([{**ROW, "a": "ONE", "b": 2}], criteria, judge=judge.settings)
    assert "ONE and 2" in judge.requests[0].transcript
    assert [result.label for result in scored.results] == ["pass", "error"]
    assert "anser" in scored["fluency"].reason
    with pytest.raises(CriteriaError, match=r"row\.query"):
        evaluate([ROW], [mapped("fluency", response="{{row.query}}")], judge=judge.settings)


def test_navigation_takes_its_path_and_expectation_from_any_column():
    criterion = mapped("task_navigation_efficiency", actions="{{item.path}}", expected_actions="{{item.plan}}")
    rows = [{"path": STEPS, "plan": '["atlas"]'}, {"path": STEPS, "plan": ["globe"]}]
    assert [row.results[0].passed for row in evaluate(rows, [criterion])] == [True, False]


def test_turns_from_telemetry_meet_filters_and_targets_as_online(judge):
    turn = Turn(id="t", trace_id="ab", agent_name="a", query=[], response=[Message(role="assistant", content="Hi.")])
    turns = [turn, turn.model_copy(update={"agent_name": "b"}), turn.model_copy(update={"parent_turn": "p"})]
    criterion = mapped("fluency", response="{{item.answer}}") | {"filter": {"agent": "a"}}
    assert [len(row.results) for row in evaluate(turns, [criterion], judge=judge.settings)] == [1, 0, 0]


def test_a_short_outage_is_waited_out(judge):
    judge.script("500", "429")
    assert stream([ROW], judge)[0]["fluency"].label == "pass"
    assert len(judge.answered) == 1


@pytest.mark.parametrize(("outage", "seconds"), [("401", 300), ("500", 0.7)])
def test_a_lasting_outage_gives_errors_and_spares_what_needs_no_judge(judge, outage, seconds):
    judge.outage = outage
    rows = [{"response": STEPS, "expected_actions": ["atlas"]}] * 30
    scored = stream(rows, judge, ("fluency", "task_navigation_efficiency"), patience=Patience(seconds), in_flight=2)
    assert {tuple(result.label for result in row.results[-3:]) for row in scored} == {("pass", "error", "pass")}
    assert len(judge.requests) < 10
