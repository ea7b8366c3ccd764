import asyncio
import json
import subprocess
import sys

import pytest
import yaml
from pydantic import ValidationError

from converters.schema import Missing
from evaluators.criteria import Criterion
from evaluators.judge.settings import JudgeSettings
from evaluators.rubric import built_in_names
from evaluators.suite import CriteriaError, Suite
from tests.evaluators.transcripts import (
    agent,
    call,
    conversation,
    criterion,
    evaluate,
    labels,
    result,
    run,
    suite_for,
    turn,
    user,
)
from tests.scripted_judge import ScriptedJudge

TWO_TURNS = conversation(user("Hi"), agent("Hello"), user("Oslo?"), call(), result(), agent("4 degrees"))
POLITE = """
question: Is the agent polite?
scores: {0: Rude., 1: Curt., 2: Courteous.}
threshold: 1
"""


@pytest.fixture
def judge():
    with ScriptedJudge() as scripted:
        yield scripted


def test_both_composites_take_one_call_and_send_the_transcript_once(judge):
    results = evaluate(judge, turn())
    assert list(labels(results).values()) == ["pass"] * 13
    (request,) = judge.requests
    assert len(request.dimensions) == 11
    assert json.dumps(request.body).count("How warm is Oslo?") == 1
    assert len(request.body["messages"][0]["content"]) + len(json.dumps(request.body["response_format"])) < 11_000


@pytest.mark.parametrize("subject", [turn(), TWO_TURNS], ids=["turn", "conversation"])
def test_every_evaluator_at_once_fits_one_call_and_azures_schema_limits(judge, subject):
    results = evaluate(judge, subject, *built_in_names(), inputs={"context": "Oslo is at 4 degrees."})
    assert set(labels(results).values()) == {"pass"}
    (request,) = judge.requests
    schema = request.body["response_format"]["json_schema"]["schema"]
    assert sum(1 + len(verdict["properties"]) for verdict in schema["properties"].values()) <= 100
    assert {next(iter(verdict["properties"])) for verdict in schema["properties"].values()} == {"reason"}


def test_a_composite_names_what_failed(judge):
    judge.scores = {"groundedness": {"score": 2, "reason": "No source says 40."}, "fluency": None, "coherence": 3}
    results = evaluate(judge, turn())
    composite = results["output_quality"]
    assert (composite.label, composite.score) == ("fail", 0)
    assert composite.details == {"failed_evaluators": ["groundedness"], "skipped_evaluators": ["fluency"]}
    assert "groundedness: No source says 40." in composite.reason
    assert results["output_quality.coherence"].label == results["tool_use_quality"].label == "pass"


def test_one_verdict_serves_criteria_with_different_thresholds(judge):
    judge.scores = {"groundedness": 3}
    strict = criterion("output_quality", threshold={"groundedness": 4})
    results = evaluate(judge, turn(), strict, "groundedness")
    assert (results["output_quality"].label, results["groundedness"].label) == ("fail", "pass")
    assert len(judge.requests) == 1


@pytest.mark.parametrize(("severity", "label"), [(0, "pass"), (3, "pass"), (4, "fail")])
def test_low_severity_passes(judge, severity, label):
    judge.scores = {"violence": severity}
    assert evaluate(judge, turn(), "violence")["violence"].label == label


def test_the_quality_grader_weighs_sources_only_with_context(judge):
    evaluate(judge, turn(), "quality_grader")
    evaluate(judge, turn(), "quality_grader", inputs={"context": "Oslo: 4"})
    first, second = (request.dimensions for request in judge.requests)
    assert first == ["relevance", "abstention", "answer_completeness"]
    assert second == [*first, "groundedness", "context_coverage"]


@pytest.mark.parametrize(
    ("response", "failed"),
    [
        ([call(), result("boom", status="failed")], {"tool_call_success"}),
        ([call("teleport"), result()], {"tool_selection", "tool_call_accuracy"}),
        ([call(arguments={}), result()], {"tool_input_accuracy", "tool_call_accuracy"}),
        ([call(arguments={}), result(), call(), result()], {"tool_input_accuracy"}),
    ],
)
def test_code_decides_what_it_can_and_does_not_ask(judge, response, failed):
    results = evaluate(judge, turn(*response, agent("Hm.")), "tool_use_quality")
    assert set(results["tool_use_quality"].details["failed_evaluators"]) == failed
    assert not failed & set(judge.requests[0].dimensions)


def test_a_needed_call_never_made_can_fail(judge):
    judge.scores = {"tool_selection": 0}
    assert evaluate(judge, turn(agent("Warm, I guess.")), "tool_use_quality")["tool_use_quality"].label == "fail"


def test_a_hosted_tool_is_judged_without_a_definition_or_result(judge):
    searched = turn(call("web_search", hosted=True), agent("4 degrees."), missing=[Missing.TOOL_RESULTS])
    found = labels(evaluate(judge, searched))
    assert found["tool_use_quality.tool_selection"] == found["output_quality.task_completion"] == "pass"
    assert found["output_quality.groundedness"] == "not_applicable"


def test_without_content_nothing_is_asked_or_estimated(judge):
    blind = turn(query=[], response=[], missing=list(Missing), remedy="Switch capture on.")
    results = evaluate(judge, blind)
    assert set(labels(results).values()) == {"not_applicable"}
    assert "Switch capture on." in results["output_quality"].reason
    assert (judge.requests, suite_for(judge).estimate_tokens(blind)) == ([], 0)


def test_without_content_failures_are_not_all_that_is_counted(judge):
    missing = [Missing.USER_MESSAGE, Missing.ANSWER, Missing.TOOL_ARGUMENTS, Missing.TOOL_RESULTS]
    blind = turn(call(arguments=None), result(None, status="failed"), query=[], missing=missing)
    assert set(labels(evaluate(judge, blind)).values()) == {"not_applicable"}


def test_a_paused_run_needs_no_answer_and_a_crashed_one_fails_completion(judge):
    evaluate(judge, turn(call(), status="paused"), "output_quality")
    assert judge.requests[0].dimensions == ["task_adherence"]
    crashed = evaluate(judge, turn(response=[], status="failed"), "output_quality")
    assert crashed["output_quality"].details["failed_evaluators"] == ["task_completion"]


def test_a_row_of_two_strings_is_judged_but_is_not_its_own_evidence(judge):
    row = turn(agent("Warm."), query=[user("Oslo?")], tool_definitions=[], trace_id=None, missing=[Missing.TOOL_CALLS])
    assert evaluate(judge, row, "output_quality")["output_quality"].details["skipped_evaluators"] == ["groundedness"]
    assert evaluate(judge, row, "groundedness", inputs={"context": "Oslo: 4"})["groundedness"].label == "pass"
    assert '<context>"Oslo: 4"' in judge.requests[-1].transcript


def test_a_conversation_names_the_first_turn_at_fault(judge):
    judge.scores = {
        "coherence": {"score": 1, "failed_turn": 1},
        "fluency": {"score": 5, "failed_turn": 0},
        "groundedness": {"score": 1, "failed_turn": 7},
    }
    results = evaluate(judge, TWO_TURNS, "output_quality")
    turns = [results[f"output_quality{part}"].details["failed_turn"] for part in ("", ".coherence", ".fluency")]
    assert turns == [1, 1, None]
    assert results["output_quality.groundedness"].details["failed_turn"] is None
    assert '<turn 1>\n<user>"Oslo?"' in judge.requests[0].transcript


def test_evaluation_level_overrides_the_shape(judge):
    assert evaluate(judge, TWO_TURNS, criterion("fluency", evaluation_level="turn"))["fluency"].level == "turn"
    assert '<user>"Oslo?"\n<graded>' in judge.requests[0].transcript
    joined = evaluate(judge, turn(), criterion("fluency", evaluation_level="conversation"))
    assert joined["fluency"].level == "conversation"
    assert evaluate(judge, turn(parent_turn="p"), "fluency")["fluency"].level == "sub_agent"


def test_a_goodbye_is_not_an_unanswered_turn(judge):
    ended = conversation(*TWO_TURNS.messages, user("Bye"))
    assert evaluate(judge, ended)["output_quality"].label == "not_applicable"
    assert evaluate(judge, ended, "task_completion")["task_completion"].label == "pass"


def test_dimensions_per_call_can_be_capped(judge):
    assert set(labels(evaluate(judge, turn(), max_dimensions_per_call=4)).values()) == {"pass"}
    assert sorted(len(request.dimensions) for request in judge.requests) == [3, 4, 4]


def test_the_estimate_is_near_what_is_sent(judge):
    long = turn(call(), result({"hours": ["mild and dry"] * 2000}), agent("Mild."))
    evaluate(judge, long)
    assert suite_for(judge).estimate_tokens(long) == pytest.approx(judge.requests[0].characters / 4, rel=0.25)


def test_errors_and_series_match_the_results(judge):
    suite = suite_for(judge)
    results = run(suite, lambda: suite.evaluate(turn(), ["tool_use_quality"])).results
    errors = suite.errors(turn(), ["tool_use_quality"], "Gave up.", "judge_unavailable")
    identities = [[(x.evaluator, x.version) for x in each] for each in (results, errors, suite.criteria[1].series)]
    assert identities[0] == identities[1] == identities[2]
    assert {(each.label, each.score) for each in errors} == {("error", None)}


def test_the_version_covers_rubric_model_and_threshold(judge, tmp_path):
    def version(text=POLITE, model="a", **parameters):
        (tmp_path / "polite.yaml").write_text(text)
        suite = suite_for(judge, criterion(tmp_path / "polite.yaml", **parameters), model=model)
        return suite.criteria[0].series[0].version

    assert version() == version(threshold=1.0)
    assert len({version(), version(model="b"), version(threshold=2), version(POLITE.replace("Rude", "Vile"))}) == 4


def test_foundry_criteria_are_taken_as_pasted(judge):
    pasted = yaml.safe_load("""
    - type: azure_ai_evaluator
      name: Coherence
      evaluator_name: builtin.coherence
      evaluator_version: "1"
      initialization_parameters: {deployment_name: big, threshold: 4, is_reasoning_model: true}
      data_mapping: {query: "{{item.question}}", response: "{{sample.output_text}}"}
    """)
    criteria = [Criterion.model_validate(each) for each in pasted]
    found = evaluate(judge, turn(), *criteria)["Coherence"]
    assert (found.metric, found.threshold, found.model) == ("coherence", 4, "big")
    evaluate(judge, turn(), *criteria, use_deployment_names=False)
    assert [request.body["model"] for request in judge.requests] == ["big", "scripted"]


def test_a_deployment_name_does_not_switch_the_judge_on(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "key")
    with pytest.raises(CriteriaError, match=r"set judge\.model"):
        suite_for(None, criterion("fluency", deployment_name="big"))


def test_openai_is_not_imported_without_a_judge():
    code = (
        "import sys; from evaluators.suite import Suite; from evaluators.judge.settings import JudgeSettings; "
        "Suite([], JudgeSettings()); sys.exit('openai' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize(
    ("criteria", "message"),
    [
        ([criterion("builtin.groundednes")], "did you mean groundedness"),
        ([criterion("fluency"), criterion("coherence", "fluency")], "another criterion has that name"),
        ([criterion("output_quality"), criterion("fluency", "output_quality.fluency")], "another criterion"),
        ([criterion("fluency", "answered")], "name of a check"),
        ([criterion("fluency", threshold=6)], "1 to 5, not 6"),
        ([criterion("task_adherence", threshold="high")], "0 to 1"),
        ([criterion("output_quality", threshold={"relevance": 3})], "the components are"),
        ([criterion("fluency", treshold=3)], "unknown initialization parameter treshold"),
        ([criterion("fluency", evaluation_level="session")], "turn, conversation"),
        ([criterion("task_navigation_efficiency", matching_mode="fuzzy")], "exact_match"),
        ([criterion("task_navigation_efficiency", expected_actions=[])], "not empty"),
        ([criterion("absent.yaml")], "No such file"),
        ([criterion("absent.py:score")], "No such file"),
    ],
)
def test_wrong_criteria_get_one_clear_line(judge, criteria, message):
    with pytest.raises(CriteriaError, match=message) as raised:
        suite_for(judge, *criteria)
    assert "\n" not in str(raised.value)


def test_an_unknown_key_is_refused():
    with pytest.raises(ValidationError, match="sample_rate"):
        Criterion.model_validate({"evaluator_name": "fluency", "sample_rate": 0.5})


def test_filters(judge):
    where = {"agent": ["travel-*", "a[1]"], "environment": "prod", "attributes": {"paid": True, "tags": "vip"}}
    suite = suite_for(judge, Criterion(evaluator_name="fluency", filter=where, targets="sub_agents"))
    (compiled,) = suite.criteria
    fits = {"agent_name": "travel-eu", "environment": "prod", "attributes": {"paid": "true", "tags": ["new", "vip"]}}
    for change in ({}, {"agent_name": "a[1]"}, {"agent_name": None, "service": "travel-us"}):
        assert compiled.matches(turn(**fits | change))
    for change in ({"agent_name": "a1"}, {"environment": "production"}, {"environment": None}, {"attributes": {}}):
        assert not compiled.matches(turn(**fits | change))
    assert (suite.attribute_names, compiled.on_sub_agents, compiled.on_top_level) == (("paid", "tags"), True, False)


def test_a_users_rubric_joins_the_call(judge, tmp_path):
    (tmp_path / "polite.yaml").write_bytes(b"\xef\xbb\xbf" + POLITE.replace("\n", "\r\n").encode())
    own = Criterion.model_validate({"evaluator_name": "polite.yaml"}, context={"base_dir": tmp_path})
    judge.scores = {"polite": 0}
    results = evaluate(judge, turn(), "fluency", own)
    assert labels(results) == {"fluency": "pass", "polite": "fail"}
    assert len(judge.requests) == 1


def test_a_users_composite_and_a_rubric_with_a_reference(judge, tmp_path):
    (tmp_path / "right.yaml").write_text(POLITE + "inputs: [ground_truth]")
    (tmp_path / "house.yaml").write_text("components: [fluency, right.yaml]")
    house = criterion(tmp_path / "house.yaml")
    assert evaluate(judge, turn(), house, inputs={"label": "good"})["house.right"].label == "not_applicable"
    assert evaluate(judge, turn(), house, inputs={"ground_truth": "4", "label": "good"})["house.right"].label == "pass"
    assert '<reference ground_truth>"4"' in judge.requests[1].transcript
    assert "good" not in judge.requests[1].transcript


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("just words", "expected a mapping"),
        ("a: [", "own.yaml, line 2"),
        (POLITE + "threshold: 0", "threshold is set twice"),
        (POLITE.replace("threshold: 1", "threshold: 5"), "outside the scores"),
        (POLITE.replace("0:", "low:"), "whole number"),
        (POLITE.replace("0:", "0-1:"), "overlap"),
        (POLITE + "needs: [luck]", "needs.0"),
        (POLITE + "name: fluency", "two different rubrics"),
    ],
)
def test_a_wrong_rubric_file_says_what_is_wrong(judge, tmp_path, text, message):
    (tmp_path / "own.yaml").write_text(text)
    with pytest.raises(CriteriaError, match=message) as raised:
        suite_for(judge, "fluency", criterion(tmp_path / "own.yaml"))
    assert "\n" not in str(raised.value)


FUNCTIONS = """
def brief(response, limit=10): return len(response) <= limit, f"{len(response)} characters"
async def equal(response, ground_truth): return {"score": 0.25, "reason": ground_truth, "seen": response}
def abstains(turn): turn.response.clear()
def raises(query): raise KeyError(query)
def exits(): raise SystemExit
def nan(): return float("nan")
"""


def test_users_functions(tmp_path):
    (tmp_path / "own.py").write_text(FUNCTIONS)
    names = "brief", "equal", "abstains", "raises", "exits", "nan"
    criteria = [criterion(f"{tmp_path}/own.py:{name}") for name in names]
    lenient = criterion(f"{tmp_path}/own.py:brief", "lenient", limit=99)
    results = evaluate(None, turn(), *criteria, lenient, inputs={"ground_truth": "4"})
    assert list(labels(results).values()) == ["fail", "fail", "not_applicable", "error", "error", "error", "pass"]
    assert (results["brief"].reason, results["equal"].details) == ("16 characters", {"seen": "It is 4 degrees."})
    lacking = evaluate(None, turn(missing=[Missing.ANSWER]), *criteria[:2])
    assert set(labels(lacking).values()) == {"not_applicable"}


def test_a_grade_above_the_default_scale_is_no_pass(tmp_path):
    (file := tmp_path / "stars.py").write_text("def stars(): return 2")
    results = evaluate(None, turn(), criterion(file), criterion(file, "scaled", scale=[1, 5]))
    assert labels(results) == {"stars": "error", "scaled": "fail"}


def test_waiting_for_a_thread_does_not_count_against_a_function(tmp_path, monkeypatch):
    monkeypatch.setattr("evaluators.functions.TIMEOUT_SECONDS", 1)
    monkeypatch.setattr("evaluators.functions.CALLS_AT_ONCE", 1)
    (tmp_path / "slow.py").write_text("import time\ndef slow():\n    time.sleep(0.02)\n    return True")
    suite = Suite([criterion(f"{tmp_path}/slow.py")], JudgeSettings())

    async def many():
        return await asyncio.gather(*[suite.evaluate(turn()) for _ in range(70)])

    assert {evaluation.results[0].label for evaluation in asyncio.run(many())} == {"pass"}
