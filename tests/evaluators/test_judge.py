import asyncio
import json
import sys
import types

import pytest

from evaluators.judge import limiter
from evaluators.judge.endpoint import find_endpoint
from evaluators.judge.settings import JudgeSettings
from evaluators.rubric import built_in
from evaluators.suite import CriteriaError, JudgeUnavailable
from tests.evaluators.transcripts import WEATHER, agent, call, evaluate, labels, result, run, suite_for, turn, user
from tests.scripted_judge import ScriptedJudge

FAILED_CALL = turn(call(), result("boom", status="failed"), agent("Sorry."))
LONG = turn(call(), result("start " + "mild " * 20_000 + "end"), agent("It is mild."))
NEED_THE_RESULT = ["groundedness", "tool_output_utilization"]
WEIGH_EVIDENCE = {*NEED_THE_RESULT, "tool_call_accuracy", "tool_input_accuracy"}


class Cache(dict):
    put = dict.__setitem__


@pytest.fixture
def judge():
    with ScriptedJudge() as scripted:
        yield scripted


@pytest.fixture
def short_pauses(monkeypatch):
    monkeypatch.setattr(limiter, "FIRST_PAUSE_SECONDS", 0.005)
    monkeypatch.setattr(limiter, "LONGEST_BACKOFF_SECONDS", 0.02)


async def insist(suite, subject):
    for _ in range(500):
        try:
            return await suite.evaluate(subject)
        except JudgeUnavailable as error:
            await asyncio.sleep(error.retry_after)
    raise AssertionError("never scored")


@pytest.mark.parametrize(
    ("fault", "error_type", "calls"),
    [
        *(
            (fault, "invalid_reply", 2)
            for fault in ("cut_json", "html", "prose", "empty", "error_body", "two_verdicts")
        ),
        ("refusal", "refusal", 1),
        ("content_filter", "content_filter", 1),
        ("blocked_prompt", "content_filter", 1),
        ("400", "rejected_request", 1),
    ],
)
def test_an_unusable_reply_is_an_error_even_beside_a_failure_that_code_found(judge, fault, error_type, calls):
    judge.outage = fault
    results = evaluate(judge, FAILED_CALL).values()
    assert {(each.label, each.score, each.details["error_type"]) for each in results} == {("error", None, error_type)}
    assert len(judge.requests) == calls


@pytest.mark.parametrize("fault", ["score_9", "missing_dimension"])
def test_one_bad_dimension_is_an_error_and_so_is_its_composite(judge, fault):
    judge.outage, judge.scores = fault, {"coherence": 1}
    found = labels(evaluate(judge, turn()))
    assert [name for name, label in found.items() if label == "error"] == ["output_quality", "output_quality.fluency"]


@pytest.mark.parametrize("score", [True, 3.5, "high", [3], 0, {"score": {"score": 3}}])
def test_a_score_off_the_scale_is_an_error(judge, score):
    judge.scores = {"fluency": score}
    assert evaluate(judge, turn(), "fluency")["fluency"].label == "error"


@pytest.mark.parametrize(
    ("rewrite", "label"),
    [
        (lambda text: f"Here it is:\n```json\n{text}\n```", "pass"),
        (lambda text: f'<think>Is it {{"fluency": 1}}?</think>\n{text}', "pass"),
        (lambda text: text.replace("Scripted ", "two\nlines ```"), "pass"),
        (lambda text: text.replace(": 5", ': "5"'), "pass"),
        (lambda text: text.replace(": 5", ": 5.0"), "pass"),
        (lambda text: f"The answer holds {text}, which I do not accept.", "error"),
        (lambda text: f"```\n{text}\n```\n```\n{text}\n```", "error"),
        (lambda text: text + text, "error"),
        (lambda text: text.replace('"score"', '"score": 1, "score"'), "error"),
    ],
)
def test_harmless_wrapping_is_read_and_ambiguity_is_not(judge, rewrite, label):
    judge.rewrite = rewrite
    assert evaluate(judge, turn(), "fluency")["fluency"].label == label


def test_a_second_chance_is_paid_for_and_only_valid_replies_are_cached(judge):
    judge.script("cut_json")
    suite = suite_for(judge, cache=(cache := Cache()))

    async def twice():
        return await suite.evaluate(turn()), await suite.evaluate(turn())

    first, second = run(suite, twice)
    assert [(each.valid, each.input_tokens > 0) for each in first.calls] == [(False, True), (True, True)]
    assert [each.messages for each in first.calls] == [request.body["messages"] for request in judge.requests]
    assert [(each.from_cache, each.input_tokens) for each in second.calls] == [(True, 0)]
    assert (second.results, len(cache)) == (first.results, 1)


def test_tokens_are_estimated_if_the_server_counts_none(judge):
    judge.reports_usage = False
    suite = suite_for(judge)
    (made,) = run(suite, lambda: suite.evaluate(turn())).calls
    assert made.input_tokens == judge.requests[0].characters // 4
    assert made.output_tokens > 0


@pytest.mark.parametrize(
    ("fault", "permanent"),
    [
        *((fault, False) for fault in ("429", "500", "503", "timeout", "disconnect")),
        *((fault, True) for fault in ("quota", "401", "404")),
    ],
)
def test_the_judges_trouble_holds_work_back(judge, fault, permanent):
    judge.outage = fault
    with pytest.raises(JudgeUnavailable) as raised:
        evaluate(judge, FAILED_CALL, timeout_seconds=0.3 if fault == "timeout" else 60)
    assert (raised.value.permanent, len(judge.requests)) == (permanent, 1)
    assert raised.value.retry_after > 0


def test_a_closed_port_holds_work_back():
    with ScriptedJudge() as gone:
        pass
    with pytest.raises(JudgeUnavailable, match="cannot be reached"):
        evaluate(gone, turn())


def test_retry_after_stops_all_calls(judge):
    judge.outage, judge.retry_after = "429", 40
    suite = suite_for(judge)

    async def thrice():
        for _ in range(3):
            with pytest.raises(JudgeUnavailable) as raised:
                await suite.evaluate(turn())
            assert 30 < raised.value.retry_after <= 40

    run(suite, thrice)
    assert (len(judge.requests), suite.capacity) == (1, 0)


def test_failures_that_code_decides_also_wait_out_an_outage(judge, short_pauses):
    judge.outage = "500"
    suite = suite_for(judge, "tool_call_success")

    async def story():
        for subject in (turn(), turn(), FAILED_CALL):
            with pytest.raises(JudgeUnavailable):
                await suite.evaluate(subject)
        judge.outage = None
        await suite.evaluate(turn())
        return await suite.evaluate(FAILED_CALL)

    assert run(suite, story).results[0].label == "fail"


def test_after_an_outage_the_backlog_is_scored_once(judge, short_pauses):
    judge.script(*["500", "429", "disconnect", "503"] * 12)
    suite = suite_for(judge, max_concurrency=20)
    backlog = [turn(agent(f"Answer {number}")) for number in range(40)]
    evaluations = run(suite, lambda: asyncio.gather(*(insist(suite, each) for each in backlog)))
    assert {each.results[0].label for each in evaluations} == {"pass"}
    assert len({request.transcript for request in judge.answered}) == len(judge.answered) == 40
    assert suite.capacity > 1


def test_a_reply_is_not_paid_for_twice_when_its_sibling_call_failed(judge, short_pauses):
    judge.script(None, "500")
    suite = suite_for(judge, max_dimensions_per_call=6)

    async def story():
        with pytest.raises(JudgeUnavailable) as raised:
            await suite.evaluate(turn())
        assert len(raised.value.calls) == 1
        return await suite.evaluate(turn())

    assert len(run(suite, story).results) == 13
    assert len(judge.answered) == 2


def test_concurrency_settles_near_what_the_judge_takes(judge, short_pauses):
    judge.concurrency, judge.delay = 4, 0.02
    suite = suite_for(judge, "fluency", max_concurrency=32)
    run(suite, lambda: asyncio.gather(*(insist(suite, turn()) for _ in range(100))))
    assert len(judge.answered) == 100
    assert suite.capacity <= 12


def test_200_calls_can_be_in_flight_and_cancelling_frees_them(judge):
    judge.outage = "timeout"
    suite = suite_for(judge, "fluency")

    async def story():
        tasks = [asyncio.create_task(suite.evaluate(turn())) for _ in range(230)]
        async with asyncio.timeout(60):
            while judge.in_flight < 200:
                await asyncio.sleep(0.01)
        assert (suite.capacity, judge.most_in_flight) == (0, 200)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    run(suite, story)
    assert suite.capacity == 200


def test_rejected_parameters_are_dropped_for_good(judge):
    judge.rejects = ("temperature", "max_tokens", "store", "reasoning_effort", "response_format")
    suite = suite_for(judge, max_output_tokens=900, reasoning_effort="low")

    async def story():
        await asyncio.gather(*(suite.evaluate(turn()) for _ in range(3)))
        judge.requests.clear()
        return await suite.evaluate(turn())

    assert {each.label for each in run(suite, story).results} == {"pass"}
    assert [set(request.body) for request in judge.requests] == [{"model", "messages", "max_completion_tokens"}]


@pytest.mark.parametrize("silently", [False, True])
def test_a_smaller_context_is_found_and_remembered(judge, silently):
    judge.context_tokens, judge.cuts_silently = 8192, silently
    suite = suite_for(judge)

    async def story():
        first = await suite.evaluate(LONG)
        judge.requests.clear()
        return first, await suite.evaluate(LONG)

    for evaluation in run(suite, story):
        assert all(each.details["truncated"] for each in evaluation.results)
        assert [each.metric for each in evaluation.results if each.label != "pass"] == NEED_THE_RESULT
    (request,) = judge.answered
    assert judge.requests == [request]
    assert all(text in request.transcript for text in ('"start ', "<cut ", ' end"', "It is mild."))


@pytest.mark.parametrize("worst", [False, True])
@pytest.mark.parametrize(
    ("subject", "skipped"),
    [
        (LONG, set(NEED_THE_RESULT)),
        (turn(*LONG.response[:2], *turn().response), WEIGH_EVIDENCE),
        (turn(query=[user("Hi"), *LONG.response, user("And now?")]), WEIGH_EVIDENCE - {"tool_output_utilization"}),
        (
            turn(
                *(call(), result("mild " * 1000), agent("Mild.")),
                tool_definitions=[WEATHER, *({"name": f"t{n}", "description": "does " * 400} for n in range(40))],
            ),
            set(),
        ),
    ],
    ids=["last result", "a result before a call", "history", "unused tools"],
)
def test_a_dimension_whose_evidence_is_cut_is_not_asked_whatever_its_verdict(judge, subject, skipped, worst):
    judge.scores = {name: built_in(name).values[0] for name in WEIGH_EVIDENCE if worst}
    results = evaluate(judge, subject, context_tokens=12_000).values()
    expected = {name: "not_applicable" if name in skipped else "fail" if worst else "pass" for name in WEIGH_EVIDENCE}
    assert {each.metric: each.label for each in results if each.metric in WEIGH_EVIDENCE} == expected
    (request,) = judge.requests
    assert "<cut " in request.transcript
    assert WEIGH_EVIDENCE - set(request.dimensions) == skipped


def test_evidence_that_fits_beside_one_rubric_is_judged_there(judge):
    results = evaluate(judge, turn(call(), result("mild " * 5500), agent("Mild.")), context_tokens=12_000)
    assert set(labels(results).values()) == {"pass"}
    whole = [request.dimensions for request in judge.requests if "<cut " not in request.transcript]
    assert whole == [[name] for name in NEED_THE_RESULT]


def test_a_failure_that_code_finds_does_not_count_where_a_cut_rules_out_a_pass(judge):
    wrong = call(arguments={}), result(), agent("Hm.")
    for steps, label in (([], "fail"), (LONG.response[:2], "not_applicable")):
        results = evaluate(judge, turn(*steps, *wrong), "tool_input_accuracy", context_tokens=12_000)
        assert labels(results) == {"tool_input_accuracy": label}
    assert not judge.requests


def test_rubrics_are_split_before_they_crowd_out_the_transcript(judge):
    results = evaluate(judge, turn(), context_tokens=2048)
    assert all(each.label == "pass" and "truncated" not in each.details for each in results.values())
    assert len(judge.requests) > 1


def test_a_context_that_holds_nothing_is_an_error(judge):
    judge.context_tokens = 100
    assert evaluate(judge, turn(), "fluency")["fluency"].details == {"error_type": "context_too_small"}


def test_the_environments_credentials_stay_away_from_other_servers(judge, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "AZURE_OPENAI_API_KEY"):
        monkeypatch.setenv(name, "private")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Key: private\nAuthorization: Bearer private")
    evaluate(judge, turn(), "fluency")
    assert "private" not in json.dumps(judge.requests[0].headers)
    assert judge.requests[0].body["store"] is False


def test_the_environments_url_and_key_go_together(judge, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", judge.url)
    monkeypatch.setenv("OPENAI_API_KEY", "gateway")
    evaluate(judge, turn(), "fluency", base_url=None)
    assert judge.requests[0].headers["authorization"] == "Bearer gateway"
    with pytest.raises(CriteriaError, match="needs a key"):
        find_endpoint(JudgeSettings(base_url="https://api.openai.com/v1"))


def test_azure_gets_its_own_key_and_path(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "openai")
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "azure")
    endpoint = find_endpoint(JudgeSettings(base_url="https://example.openai.azure.com/"))
    assert (endpoint.url, endpoint.key) == ("https://example.openai.azure.com/openai/v1", "azure")


def test_a_key_file_may_be_rotated(judge, tmp_path):
    (file := tmp_path / "key").write_text("first\n")
    suite = suite_for(judge, "fluency", api_key_file=file)

    async def story():
        await suite.evaluate(turn())
        file.write_text("second\r\n")
        await suite.evaluate(turn())
        file.unlink()
        with pytest.raises(JudgeUnavailable, match="api_key_file"):
            await suite.evaluate(turn())

    run(suite, story)
    assert [request.headers["authorization"] for request in judge.requests] == ["Bearer first", "Bearer second"]


def test_an_entra_token_is_sent_as_the_key(judge, monkeypatch):
    # The real credential would look for a managed identity on the network.
    identity = types.SimpleNamespace(
        DefaultAzureCredential=object, get_bearer_token_provider=lambda _, scope: lambda: f"for-{scope}"
    )
    monkeypatch.setitem(sys.modules, "azure.identity", identity)
    evaluate(judge, turn(), "fluency", entra=True)
    assert judge.requests[0].headers["authorization"] == "Bearer for-https://ai.azure.com/.default"
