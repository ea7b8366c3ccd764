import secrets
import time

import pytest

from collector.export.metrics import PAIRS
from collector.pipeline import assembler, readiness
from collector.store import leases, schema
from collector.store.agents import OTHER
from collector.store.database import StoreUnavailable
from tests.spans import message, request, set_attributes, span, turn


def test_a_turn_is_ready_settle_seconds_after_its_last_span(bench):
    spans = turn()
    bench.receive(request(spans[2:]))
    bench.after(5)
    bench.receive(request(spans[:2]))
    bench.after(5.9)
    assert bench.turns() == []
    bench.after(0.2)
    [stored] = bench.turns()
    assert [check.label for check in stored.checks] == ["pass"] * 4
    assert bench.count(schema.pieces) == bench.count(schema.leases) == 0


def test_a_slow_tool_is_waited_for(bench):
    spans = turn()
    bench.receive(request(spans[:1]))
    bench.after(800)
    assert bench.turns() == []
    bench.receive(request(spans[1:]))
    bench.after(6)
    assert bench.turns()[0].turn.response[-1].text == "It is snowing."


def test_a_turn_whose_top_never_comes_is_scored_once_after_the_idle_time(bench):
    *children, top = turn()
    bench.receive(request(children))
    bench.after(29)
    assert bench.turns() == []
    bench.after(1)
    assert len(bench.turns()) == 1
    bench.receive(request([top]))
    bench.after(1000)
    assert len(bench.turns()) == 1
    assert bench.metric("spans_dropped_total", reason="late") == 1


def test_a_run_that_stops_half_way_is_never_a_failure(bench):
    bench.receive(request(turn()[:1]))
    bench.after(901)
    assert bench.metric("evaluations_total", result="fail") == 0
    assert bench.count(schema.pieces) == 0


def test_spans_sent_again_are_late_and_new_turns_of_the_trace_are_scored(bench):
    trace_id, session = secrets.token_bytes(16), secrets.token_bytes(8)
    first, second = (turn(trace_id=trace_id, parent=session, question=text) for text in ("One?", "Two?"))
    bench.receive(request(first))
    bench.after(6)
    bench.receive(request(first, second))
    bench.after(6)
    assert [stored.turn.query[-1].text for stored in bench.turns()] == ["One?", "Two?"]
    assert bench.metric("spans_dropped_total", reason="late") == 4


def test_a_busy_trace_does_not_hold_back_its_finished_turns(bench):
    trace_id, session = secrets.token_bytes(16), secrets.token_bytes(8)
    for _ in range(10):
        bench.receive(request(turn(trace_id=trace_id, parent=session)))
        bench.after(2)
    assert len(bench.turns()) == 8
    assert bench.count(schema.pieces) == 2


def test_a_parent_that_ended_early_still_gives_its_session_id(bench):
    root = span(secrets.token_bytes(16), "POST /chat", {"session.id": "s-1"})
    bench.receive(request([root]))
    bench.after(60)
    assert bench.metric("skipped_total", reason="no_genai_spans") == 1
    bench.receive(request(turn(trace_id=root.trace_id, parent=root.span_id)))
    bench.after(6)
    assert bench.turns()[0].turn.conversation_id == "s-1"


@pytest.mark.parametrize("lone_first", [True, False])
def test_a_lone_call_that_repeats_a_turns_call_is_a_duplicate_in_either_order(bench, lone_first):
    spans = turn()
    lone = span(secrets.token_bytes(16), "chat", {}, start=spans[2].start_time_unix_nano)
    lone.attributes.extend(spans[2].attributes)
    for body in [request([lone]), request(spans)][:: 1 if lone_first else -1]:
        bench.receive(body)
        bench.after(5)
    for _ in range(12):
        bench.after(1)
    assert [stored.turn.trace_id for stored in bench.turns()] == [spans[0].trace_id.hex()]
    assert bench.metric("skipped_total", reason="duplicate") == 1


def test_a_plain_chat_call_is_scored_as_promptly_as_an_agent(bench):
    values = {
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": [message("user", type="text", content="Hello")],
        "gen_ai.output.messages": [message("assistant", type="text", content="Hi")],
    }
    bench.receive(request([span(secrets.token_bytes(16), "chat", values)]))
    bench.after(6)
    assert len(bench.turns()) == 1


@pytest.mark.parametrize("delay", [0, 5])
def test_history_that_the_provider_keeps_is_restored_when_the_earlier_turn_arrives_second(bench, delay):
    first, second = (turn(conversation="thread_1", question=text) for text in ("One?", "Two?"))
    for one in second:
        one.start_time_unix_nano += 10**9
        one.end_time_unix_nano += 10**9
        set_attributes(one, {"gen_ai.request.previous_response.id": "resp_1"})
    bench.receive(request(second))
    bench.now += delay
    bench.receive(request(first))
    for _ in range(8):
        bench.after(1)
    asked = [[said.text for said in stored.turn.query if said.role == "user"] for stored in bench.turns()]
    assert asked == [["One?"], ["One?", "Two?"]]


def test_checks_that_are_long_overdue_stay_out_of_the_pass_rate(bench):
    bench.receive(request(turn(tool_fails=True)))
    bench.after(400)
    assert bench.metric("evaluations_total", sample="late") == 4
    assert bench.metric("evaluations_total", sample="all") == 0


def test_a_trace_that_crashes_the_converter_is_set_aside_alone(bench, monkeypatch):
    real = readiness.assemble

    def crashing(traces, options):
        traces = [(list(pieces), finished) for pieces, finished in traces]
        if any(b"poison" in data for pieces, _ in traces for _, data in pieces):
            raise KeyError("the customer's secret")
        return real(traces, options)

    monkeypatch.setattr(readiness, "assemble", crashing)
    bench.receive(request(turn(), turn(question="poison"), turn()))
    for _ in range(5):
        bench.after(6)
    assert len(bench.turns()) == 2
    assert bench.metric("skipped_total", reason="conversion_error") == 1
    assert bench.count(schema.pieces) == bench.count(schema.leases) == 0


def test_a_trace_that_kills_its_workers_is_given_up(bench):
    bench.receive(request(turn()))
    for _ in range(assembler.GIVE_UP_AFTER):
        bench.now += leases.LEASE_SECONDS + 1
        assert bench.store.write(lambda connection: leases.claim(connection, time.time(), suspect_after=2))
    bench.after(leases.LEASE_SECONDS + 1)
    assert bench.metric("skipped_total", reason="conversion_error") == 1


def test_an_outage_does_not_count_against_a_trace(bench, monkeypatch):
    def away(*_):
        raise StoreUnavailable("away")

    bench.receive(request(turn()))
    with monkeypatch.context() as patch:
        patch.setattr(assembler, "record", away)
        for _ in range(20):
            with pytest.raises(StoreUnavailable):
                bench.after(60)
    bench.after(1)
    assert len(bench.turns()) == 1


def test_a_worker_whose_lease_was_taken_over_writes_nothing(make_bench, monkeypatch):
    slow, other = make_bench(), make_bench()
    other.receive(request(turn()))
    real = assembler.look_at

    def stall(*arguments):
        monkeypatch.setattr(assembler, "look_at", real)
        other.after(leases.LEASE_SECONDS + 1)
        return real(*arguments)

    monkeypatch.setattr(assembler, "look_at", stall)
    other.now += 6
    slow.assembler.step()
    assert (len(other.turns()), other.metric("turns_total"), slow.metric("turns_total")) == (1, 1, 0)


def test_the_rest_of_a_trace_that_is_too_large_makes_no_turn(bench, monkeypatch):
    spans = turn(question="long " * 2000)
    monkeypatch.setattr(readiness, "MAX_TRACE_BYTES", 5000)
    for part in (spans[:3], spans[3:]):
        bench.receive(request(part))
        bench.after(6)
    assert bench.turns() == []
    assert bench.metric("skipped_total", reason="too_large") == 1


def test_each_verdict_is_paired_with_its_conversations_earlier_ones(bench):
    for fails in ((True, False), (True, True)):
        bench.receive(request(turn(conversation="other"), *[turn(conversation="c", tool_fails=one) for one in fails]))
        bench.after(6)
    pairs = [bench.metric("verdict_pairs_total", evaluator="no_tool_errors", pair=pair) for pair in PAIRS]
    assert pairs == [1, 3, 3]


def test_replicas_cap_labels_alike(make_bench):
    first, second = make_bench(metrics={"max_agents": 2}), make_bench(metrics={"max_agents": 2})
    for replica, names in ((first, "a"), (second, "b"), (first, "cb"), (second, "ad")):
        second.receive(request(*[turn(agent=name) for name in names]))
        second.now += 6
        replica.assembler.step()
    assert {stored.turn.agent_name: stored.labels.agent for stored in first.turns()} == {
        "a": "a",
        "b": "b",
        "c": OTHER,
        "d": OTHER,
    }


def test_odd_text_in_names_and_messages_is_stored(bench):
    bench.receive(
        request(turn(agent="a\x00" + "b" * 500, conversation="c\x00", question="q\x00 \ud800"), service="s\n")
    )
    bench.after(6)
    [stored] = bench.turns()
    assert len(stored.labels.agent) <= 64
    assert stored.turn.query[-1].text.startswith("q")


def test_a_constant_conversation_id_closes_and_starts_again(make_bench):
    bench = make_bench(assembly={"conversation_max_turns": 3})
    for count in (2, 5):
        bench.receive(request(*[turn(conversation="default") for _ in range(count)]))
        bench.after(6)
    bench.now += 25 * 3600
    bench.receive(request(turn(conversation="default")))
    bench.after(6)
    rows = sorted(bench.rows(schema.conversations))
    assert [(row.turn_count, row.open_key is None) for row in rows] == [(3, True), (3, True), (1, True), (1, False)]
