import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from converters.schema import Missing
from evaluators.checks import CHECKS, run_checks
from tests.evaluators.transcripts import agent, call, conversation, result, turn, user

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=8,
)


def check(name, subject):
    return run_checks(subject)[CHECKS.index(name)]


def arguments_check(schema, arguments):
    tools = [{"name": "weather", "parameters": schema}]
    return check("valid_tool_arguments", turn(call(arguments=arguments), result(), agent("Ok"), tool_definitions=tools))


def test_a_good_turn_passes_every_check_in_order():
    assert [(each.name, each.label, each.score) for each in run_checks(turn())] == [(n, "pass", 1) for n in CHECKS]


def test_the_level_follows_the_subject():
    subjects = turn(), turn(parent_turn="p"), conversation(user("Hi"), agent("Hello"))
    assert [run_checks(subject)[0].level for subject in subjects] == ["turn", "sub_agent", "conversation"]


def test_tool_checks_do_not_apply_without_calls():
    assert [each.label for each in run_checks(turn(agent("Hello")))] == ["not_applicable"] * 3 + ["pass"]


def test_a_failed_call_is_named_even_after_a_retry_with_the_same_id():
    failed = check("no_tool_errors", turn(call(), result("boom", status="failed"), call(), result(), agent("4")))
    assert (failed.label, failed.details) == ("fail", {"tools": ["weather"]})


def test_a_resumed_run_names_the_call_in_its_history():
    resumed = turn(result("boom", status="failed"), agent("Sorry"), query=[user("Go"), call()])
    assert check("no_tool_errors", resumed).details == {"tools": ["weather"]}


def test_a_denial_is_no_tool_error():
    assert check("no_tool_errors", turn(call(), result("no", status="denied"), agent("Ok"))).label == "not_applicable"


@pytest.mark.parametrize(
    ("missing", "name"),
    [
        (Missing.TOOL_STATUS, "no_tool_errors"),
        (Missing.TOOL_ARGUMENTS, "valid_tool_arguments"),
        (Missing.TOOL_RESULTS, "no_repeated_calls"),
        (Missing.ANSWER, "answered"),
    ],
)
def test_missing_telemetry_is_not_applicable_and_gives_the_remedy(missing, name):
    found = check(name, turn(call(arguments='{"ci'), result(), missing=[missing], remedy="Switch capture on."))
    assert (found.label, found.score) == ("not_applicable", None)
    assert "Switch capture on." in found.reason


@pytest.mark.parametrize(
    ("complete", "hosted", "label"),
    [(True, False, "fail"), (False, False, "not_applicable"), (True, True, "not_applicable")],
)
def test_an_unknown_tool_fails_only_against_a_whole_list(complete, hosted, label):
    subject = turn(call("search", hosted=hosted), result(), agent("Ok"), tool_definitions_complete=complete)
    assert check("valid_tool_arguments", subject).label == label


@pytest.mark.parametrize(
    ("schema", "arguments", "label"),
    [
        ({"required": ["city"]}, {}, "fail"),
        ({"properties": {"city": {}}}, '{"city": ', "fail"),
        ({"properties": {"city": {}}, "required": ["city"]}, '{"city": "Oslo"}', "pass"),
        ({"type": "object", "properties": {}}, "", "pass"),
        ({"type": "OBJECT", "properties": {"n": {"type": "INTEGER"}}}, {"n": "x"}, "fail"),
        ({"properties": {"n": {"type": "string", "enum": ["a"], "nullable": True}}}, {"n": None}, "pass"),
        ({"properties": {"day": {"type": "string", "format": "date"}}}, {"day": "tomorrow"}, "pass"),
        ({"properties": {"n": {"pattern": "^(?!x)"}}}, {"n": "x"}, "fail"),
        ({"$defs": {"n": {"type": "integer"}}, "properties": {"n": {"$ref": "#/$defs/n"}}}, {"n": "x"}, "fail"),
        ({"properties": {"n": {"type": "integer"}, "next": {"$ref": "#"}}}, {"next": {"next": {"n": "x"}}}, "fail"),
        ({"type": "nonsense"}, {}, "not_applicable"),
        ({"$ref": "#/nowhere"}, {}, "not_applicable"),
        ({"$ref": "#"}, {}, "not_applicable"),
        (None, {}, "not_applicable"),
        ({"type": "object"}, None, "not_applicable"),
    ],
)
def test_arguments_against_schemas(schema, arguments, label):
    assert arguments_check(schema, arguments).label == label


def test_a_violation_does_not_quote_the_value():
    found = arguments_check({"properties": {"pin": {"type": "integer"}}}, {"pin": "hunter2"})
    assert "pin" in found.reason
    assert "hunter2" not in found.reason


def test_references_are_never_fetched(tmp_path):
    (tmp_path / "schema.json").write_text('{"type": "integer"}')
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/schema.json"
        for reference in ((tmp_path / "schema.json").as_uri(), url):
            assert arguments_check({"$ref": reference}, {}).label == "not_applicable"
        assert arguments_check({"$schema": url}, {}).label != "fail"
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_exponential_work_is_declined():
    doubling = {f"d{i}": {"allOf": [{"$ref": f"#/$defs/d{i + 1}"}] * 2} for i in range(60)} | {"d60": {}}
    assert arguments_check({"$defs": doubling, "$ref": "#/$defs/d0"}, {}).label == "not_applicable"
    nested = 1
    for _ in range(60):
        nested = {"a": nested}
    branch = {"type": "object", "properties": {"a": {"$ref": "#"}}}
    assert arguments_check({"anyOf": [branch, branch]}, nested).label == "not_applicable"
    backtracking = {"properties": {"a": {"anyOf": [{"pattern": r"^(a*)*\1b(?=c)"}, {"type": "null"}]}}}
    assert arguments_check(backtracking, {"a": "a" * 80}).label == "not_applicable"


def test_a_wide_tree_of_references_is_cheap_and_is_checked():
    below = [{"$ref": f"#/$defs/d{i + 1}"} for i in range(60)]
    tree = {f"d{i}": {"properties": {"a": ref, "b": ref}} for i, ref in enumerate(below)} | {"d60": {}}
    assert arguments_check({"$defs": tree, "$ref": "#/$defs/d0", "required": ["c"]}, {"a": {}}).label == "fail"


@given(
    st.dictionaries(st.sampled_from(["type", "$ref", "properties", "anyOf", "enum", "nullable", "items"]), JSON), JSON
)
def test_no_schema_or_arguments_make_a_check_raise(schema, arguments):
    assert arguments_check(schema, arguments).label in ("pass", "fail", "not_applicable")


@pytest.mark.parametrize(
    ("results", "missing", "label"),
    [
        ([result()] * 3, [], "fail"),
        ([result()] * 2, [], "pass"),
        ([result("1"), result("2"), result("3")], [], "pass"),
        ([result("boom", status="failed")] * 3, [], "pass"),
        ([result()] * 3, [Missing.TOOL_STATUS], "fail"),
        ([result("Error: busy")] * 3, [Missing.TOOL_STATUS], "not_applicable"),
    ],
)
def test_repeats(results, missing, label):
    subject = turn(*(message for each in results for message in (call(), each)), agent("Ok"), missing=missing)
    assert check("no_repeated_calls", subject).label == label


def test_repeats_ignore_key_order_and_do_not_span_turns():
    calls = [call(arguments=a) for a in ({"a": 1, "b": 2}, {"b": 2, "a": 1}, {"a": 1, "b": 2})]
    assert check("no_repeated_calls", turn(*(m for c in calls for m in (c, result())))).label == "fail"
    asked_thrice = conversation(*[user("And now?"), call(), result(), agent("4")] * 3)
    assert check("no_repeated_calls", asked_thrice).label == "pass"


@pytest.mark.parametrize(
    ("subject", "label"),
    [
        (turn(agent(" \n")), "fail"),
        (turn(response=[]), "fail"),
        (turn(agent("Let me look."), call(), result()), "fail"),
        (turn(response=[], status="failed", missing=list(Missing)), "fail"),
        (turn(response=[], status="cancelled"), "not_applicable"),
        (turn(call(), status="paused"), "not_applicable"),
        (turn(call()), "not_applicable"),
        (turn(call("transfer", hosted=True), result()), "not_applicable"),
        (conversation(user("Hi"), agent("Hello"), user("Bye")), "pass"),
    ],
)
def test_answered(subject, label):
    assert check("answered", subject).label == label
