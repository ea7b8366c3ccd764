import itertools
from datetime import UTC, datetime
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from collector.store import browsing, results
from collector.store.results import StoredResult
from collector.web.visit import Refused, parse_filter
from evaluators.results import Result
from tests.spans import request, span, trace_of, turn

NOW = 1_800_000_000


def walked(client, kind, **params):
    rows, before = [], ""
    while before is not None:
        page = client.get(f"/api/{kind}", params={**params, "before": before}).raise_for_status().json()
        rows, before = rows + page[kind], page["before"]
    return rows


def test_every_filter_finds_exactly_its_turns_however_the_search_is_cut(bench, client, monkeypatch):
    random = Random(1)
    for _ in range(3):
        made = [(random.choice("ab"), random.randrange(4), random.random() < 0.3) for _ in range(8)]
        bench.receive(request(*(turn(agent=a, conversation=f"{a}{c}", tool_fails=fails) for a, c, fails in made)))
        bench.after(100)
    stored = bench.turns()[::-1]
    verdicts = {one.seq: {check.name: check.label for check in one.checks} for one in stored}
    for one in random.sample(stored, 16):
        label = verdicts[one.seq]["tone"] = random.choice(["pass", "fail", "error", "not_applicable"])
        added = StoredResult(
            one.seq, "random", True, NOW, Result(name="tone", metric="tone", level="turn", label=label)
        )
        bench.store.write(lambda connection, added=added: results.add(connection, [added]))
    monkeypatch.setattr(browsing, "_FIRST_SLICE", 9)
    monkeypatch.setattr(browsing, "SEARCH_SECONDS", 0)

    def matches(one, agent, evaluator, result):
        labels = [label for name, label in verdicts[one.seq].items() if evaluator in ("", name)]
        spoiled = result == "pass" and not {"fail", "error"}.isdisjoint(labels)
        return agent in ("", one.labels.agent) and labels and (not result or result in labels) and not spoiled

    for case in itertools.product(["", "a"], ["", "no_tool_errors", "tone"], ["", "pass", "fail", "not_applicable"]):
        params = {**dict(zip(("agent", "evaluator", "result"), case, strict=True)), "limit": 7}
        expected = [one for one in stored if matches(one, *case)]
        assert [row["trace_id"] for row in walked(client, "turns", **params)] == [e.turn.trace_id for e in expected]
        conversations = list(dict.fromkeys(one.turn.conversation_id for one in expected))
        assert [row["conversation_id"] for row in walked(client, "conversations", **params)] == conversations
    assert len(walked(client, "turns", since="150s", until="50s")) == 8
    assert walked(client, "turns", level="sub_agent") == walked(client, "turns", level="conversation") == []


@pytest.mark.parametrize(
    "since",
    ["1h", "60m", "now-1h", "1799996400", "1799996400000", "2027-01-15T07:00:00.000Z", "2027-01-15T09:00:00 02:00"],
)
def test_times_are_read_as_alerts_dashboards_and_people_write_them(since):
    assert parse_filter({"since": since, "agent": ""}, NOW) == browsing.Filter(since=NOW - 3600)


@given(st.dictionaries(st.sampled_from(["since", "until", "agent"]), st.text() | st.from_regex(r"\d+[smw]?")))
def test_any_filter_is_understood_or_refused(params):
    try:
        wanted = parse_filter(params, NOW)
    except Refused:
        return
    assert 0 < (wanted.since or 1) < 2**42 / 1000 and (wanted.agent or "").isprintable()


def test_odd_parameters_never_break_a_page(bench, client):
    bench.receive(request(turn(tool_fails=True), turn()))
    bench.after(10)
    odd = ["agent=%00'%25", "evaluator=%00", "since=99999999w", "until=9999-01-01", "since=0001-01-01&until=1970-01-01"]
    odd += ["since=2090-01-01", "since=0s", "until=1d", "before=1", "before=9223372036854775807", "level=conversation"]
    for path, query in itertools.product(["/", "/turns", "/conversations", "/changes", "/turns/next"], odd):
        assert client.get(f"{path}?{query}").status_code in (200, 400), (path, query)
    for query in (
        "result=good",
        "since=yesterday",
        "limit=501",
        "before=-1",
        "before=" + "9" * 19,
        "since=1h&until=2h",
    ):
        response = client.get(f"/api/turns?{query}")
        assert response.status_code == 400 and query.partition("=")[0] in response.json()["error"]
    assert [client.get(path).status_code for path in ("/conversations/1", "/api/nothing", "/static/x")] == [404] * 3


def test_the_overview_has_rates_with_intervals_and_puts_a_drop_first(bench, client):
    assert client.get("/api/overview").json()["arrivals"]["waiting_trace"] is None
    for failing in (0, 0, 12):
        bench.receive(
            request(*(turn(tool_fails=n < failing) for n in range(15)), *(turn(agent="b") for _ in range(16)))
        )
        bench.after(60)
    bench.now += 30
    overview = client.get("/api/overview").json()
    assert [agent["agent"] for agent in overview["agents"]] == ["travel", "b"]
    trend = overview["agents"][0]["evaluators"][0]
    assert trend["rate"] == pytest.approx(
        {"passed": 33, "failed": 12, "pass_rate": 33 / 45, "low": 0.5896, "high": 0.8404}, abs=1e-4
    )
    assert trend["points"][-3:] == [[15, 0], [15, 0], [3, 12]]
    assert datetime.fromisoformat(trend["dropped_at"]) == datetime.fromtimestamp(NOW + 180, UTC)


def test_late_results_stay_out_of_the_pass_rate(bench, client):
    bench.receive(request(turn(tool_fails=True)))
    bench.after(1000)
    bench.receive(request(turn()))
    bench.after(10)
    assert client.get("/api/overview").json()["agents"][0]["evaluators"][0]["rate"]["pass_rate"] == 1


def test_a_trace_says_where_it_stands(bench, client):
    def state(spans):
        found = client.get(f"/api/traces/{trace_of(spans).upper()}").raise_for_status().json()
        assert found["remedy"] in client.get(f"/traces/{trace_of(spans)}").text.replace("&#39;", "'")
        return found["state"], len(found["turns"])

    whole, unfinished, silent, plain = turn(), turn()[:2], turn(), [span(b"p" * 16, "GET /", {})]
    for one in silent:
        kept = [a for a in one.attributes if not a.key.endswith(("messages", "instructions", "arguments", "result"))]
        one.ClearField("attributes")
        one.attributes.extend(kept)
    assert state(whole) == ("unknown", 0)
    bench.receive(request(whole, unfinished, silent, plain))
    assert state(whole) == ("waiting", 0)
    bench.after(10)
    assert [state(spans) for spans in (whole, unfinished, silent, plain)] == [
        ("scored", 1),
        ("waiting", 0),
        ("content_off", 1),
        ("no_genai_spans", 0),
    ]
    bench.after(1000)
    assert state(unfinished) == ("unfinished", 1)
    assert trace_of(plain) in client.get("/traces").text
    assert client.get("/api/traces/xyz").status_code == 400


@pytest.mark.parametrize(
    "pasted", ["0x0AF7651916CD43DD8448EB211C80319C", "http://jaeger/trace/0af7651916cd43dd8448eb211c80319c?x=1"]
)
def test_a_trace_id_is_found_in_what_is_pasted(client, pasted):
    for text in (pasted, "af7651916cd43dd8448eb211c80319c", " 0af76519-16cd-43dd-8448-eb211c80319c "):
        assert client.get("/traces", params={"id": text}).url.path == "/traces/0af7651916cd43dd8448eb211c80319c"
