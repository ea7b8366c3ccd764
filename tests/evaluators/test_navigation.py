import json
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from converters.schema import Missing
from evaluators.navigation import MODES, navigate, parse_expected
from tests.evaluators.transcripts import agent, call, criterion, evaluate, turn

NAME = "task_navigation_efficiency"
NAMES = st.lists(st.sampled_from("abc"), max_size=6)


def path(*steps, **fields):
    calls = [call(*step) if isinstance(step, tuple) else call(step, {}) for step in steps]
    return turn(*calls, agent("Done."), **fields)


def passes(subject, expected):
    return [navigate(subject, parse_expected(expected), mode).score for mode in MODES]


@pytest.mark.parametrize(
    ("actual", "verdicts"),
    [("abc", [1, 1, 1]), ("axbc", [0, 1, 1]), ("bac", [0, 0, 1]), ("ab", [0, 0, 0]), ("", [0, 0, 0])],
)
def test_modes(actual, verdicts):
    assert passes(path(*actual), list("abc")) == verdicts


@given(NAMES, NAMES.filter(bool))
def test_modes_nest_and_scores_count_the_overlap(actual, expected):
    exact, in_order, any_order = passes(path(*actual), expected)
    assert exact <= in_order <= any_order
    details = navigate(path(*actual), parse_expected(expected), "exact_match").details
    shared = (Counter(actual) & Counter(expected)).total()
    assert details["recall_score"] == shared / len(expected)
    assert details["precision_score"] == (shared / len(actual) if actual else 0)
    assert details["f1_score"] == pytest.approx(2 * shared / (len(actual) + len(expected)))
    assert any_order == (shared == len(expected))


@pytest.mark.parametrize(
    ("actual", "expected", "score"),
    [(5, "5", 1), (5.0, 5, 1), (True, "true", 1), (True, "True", 1), (True, 1, 0), ("05", 5, 0), ([1, 2], [2, 1], 0)],
)
def test_values_compare_as_text(actual, expected, score):
    assert passes(path(("pay", {"v": actual})), [["pay"], {"pay": {"v": expected}}]) == [score] * 3


def test_a_name_absent_from_the_map_must_have_no_arguments():
    assert passes(path(("pay", {"v": 1})), [["pay"], {}]) == [0, 0, 0]


def test_a_bare_name_does_not_take_the_match_of_a_step_with_arguments():
    expected = [{"name": "find"}, {"name": "find", "arguments": {"city": "Oslo"}}]
    assert passes(path(("find", {"city": "Oslo"}), ("find", '{"city": "Bern"}')), expected) == [0, 0, 1]


def test_the_row_outranks_the_attribute_which_outranks_the_criterion():
    own = criterion(NAME, expected_actions=["x"])
    marked = path("a", attributes={"spanjudge.expected_actions": json.dumps(["a"])})
    assert evaluate(None, path("x"), own)[NAME].label == "pass"
    assert evaluate(None, marked, own)[NAME].label == "pass"
    assert evaluate(None, marked, own, inputs={"expected_actions": ["b"]})[NAME].label == "fail"
    assert evaluate(None, path("a"), NAME, inputs={"ground_truth": ["a"]})[NAME].label == "pass"


def test_no_expectation_or_unrecorded_calls_are_not_applicable():
    assert evaluate(None, path("a"), NAME, inputs={"ground_truth": "Oslo"})[NAME].label == "not_applicable"
    blind = path(missing=[Missing.TOOL_CALLS])
    assert evaluate(None, blind, NAME, inputs={"expected_actions": ["a"]})[NAME].label == "not_applicable"


@pytest.mark.parametrize("expected", [["pay"], (["pay"], {"pay": {"now": True}}), ["other"], []])
def test_a_cell_that_pandas_wrote_means_what_the_list_does(expected):
    paid = path(("pay", {"now": True}))
    as_list, as_cell = (evaluate(None, paid, NAME, inputs={"expected_actions": e}) for e in (expected, str(expected)))
    assert as_cell == as_list
    assert as_cell[NAME].label != "error"


@pytest.mark.parametrize("expected", ["a then b", [1], {"a": 1}, [[], {}], [{"name": "a", "arguments": 3}]])
def test_a_malformed_expectation_is_an_error(expected):
    found = evaluate(None, path("a"), NAME, inputs={"expected_actions": expected})[NAME]
    assert (found.label, found.details) == ("error", {"error_type": "invalid_input"})
