import subprocess
import sys
from pathlib import Path

import pytest

from tests.otlp_sink import Sink, attributes
from tests.scripted_judge import ScriptedJudge
from tests.service import SPANJUDGE, Service, eventually
from tests.spans import request, trace_of, turn


def judged_by(judge, **more):
    return {"model": "scripted", "base_url": judge.url, "tokens_per_hour": None, **more}


def labels_of(scored):
    return {result["metric"]: result["label"] for result in scored["results"]}


@pytest.mark.parametrize("protocol", ["grpc", "http/protobuf"])
def test_a_live_agent_is_scored_and_its_results_reach_a_backend(tmp_path, protocol):
    def scores(asked):
        return {"groundedness": 2} if "Atlantis" in asked.transcript else {}

    with ScriptedJudge(scores) as judge, Sink() as sink:
        env = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": sink.urls[protocol],
            "OTEL_EXPORTER_OTLP_PROTOCOL": protocol,
            "OTEL_EXPORTER_OTLP_HEADERS": "x-team=quality",
        }
        with Service(tmp_path, judge=judged_by(judge), env=env) as service:
            endpoint = f"http://{service.grpc_address}" if protocol == "grpc" else f"{service.http_url}/v1/traces"
            command = [sys.executable, Path(__file__).with_name("live_agent.py"), protocol, endpoint]
            good, bad = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
            service.wait_for(4, "exports_total", outcome="sent")

            [first], [second] = service.turns(good), service.turns(bad)
            assert set(labels_of(first).values()) == {"pass"}
            assert [message["role"] for message in second["query"]][-3:] == ["tool", "assistant", "user"]
            failed = {"no_tool_errors", "output_quality", "groundedness", "tool_use_quality", "tool_call_success"}
            assert {metric for metric, label in labels_of(second).items() if label == "fail"} == failed
            series = {"service": "weather-desk", "agent": "forecaster", "level": "turn", "sample": "random"}
            for result in ("pass", "fail"):
                assert service.metric("evaluations_total", evaluator="output_quality", result=result, **series) == 1
            assert service.metric("score_sum", evaluator="output_quality.groundedness", **series) == 7
            assert len(judge.requests) == 2
            assert service.metric("judge_tokens_total", kind="input") > 0

            [child] = [span for span in sink.spans() if span.trace_id.hex() == bad]
            logs = [log for log in sink.logs() if log.trace_id.hex() == bad]
            assert {child.parent_span_id.hex(), *(log.span_id.hex() for log in logs)} == {second["span_id"]}
            assert (
                {event.name for event in child.events}
                == {log.event_name for log in logs}
                == {"gen_ai.evaluation.result"}
            )
            assert [attributes(event) for event in child.events] == [attributes(log) for log in logs]
            events = {attributes(log)["gen_ai.evaluation.name"]: attributes(log) for log in logs}
            assert len(events) == 14
            assert events["output_quality.groundedness"]["gen_ai.evaluation.score.value"] == 2.0
            assert events["no_tool_errors"]["gen_ai.evaluation.score.label"] == "fail"
            assert all(headers["x-team"] == "quality" for headers in sink.headers)

            service.send(*sink.bodies["traces"])
            assert service.metric("spans_dropped_total", reason="own") == 2


def test_what_was_acknowledged_before_a_kill_is_scored_once(tmp_path, store_url):
    turns = [turn(conversation=f"c{number % 5}") for number in range(20)]
    with ScriptedJudge() as judge, Service(tmp_path, store=store_url, judge=judged_by(judge)) as service:
        service.send(request(*turns))
        service.kill()
        service.start()
        service.send(request(*turns[:5]))
        service.wait_for(20, "evaluations_total", evaluator="output_quality")
        assert service.metric("turns_total") == len(judge.requests) == 20
        assert all([len(scored["results"]) for scored in service.turns(trace_of(spans))] == [17] for spans in turns)


def test_an_outage_holds_back_every_verdict_and_loses_none(tmp_path, store_url):
    """Even those that code decides, which would otherwise be the only ones."""
    criteria = [{"evaluator_name": "builtin.tool_call_success"}]
    with (
        ScriptedJudge(outage="500") as judge,
        Service(tmp_path, store=store_url, judge=judged_by(judge), testing_criteria=criteria) as service,
    ):
        service.send(request(turn(), turn()))
        service.wait_for(1, "judge_calls_total", outcome="unavailable")
        service.send(request(turn(tool_fails=True)))
        service.wait_for(3, "backlog", queue="judge")
        assert service.metric("turns_total") == 3
        assert service.metric("evaluations_total", evaluator="tool_call_success") == 0
        judge.outage = None
        service.wait_for(3, "evaluations_total", evaluator="tool_call_success")
        assert service.metric("evaluations_total", evaluator="tool_call_success", result="pass") == 2
        assert len(judge.answered) == 2


def test_a_conversation_is_judged_when_idle_and_counted_once(tmp_path, store_url):
    criteria = [
        {"evaluator_name": "builtin.task_completion", "initialization_parameters": {"evaluation_level": "conversation"}}
    ]
    with (
        ScriptedJudge() as judge,
        Service(tmp_path, store=store_url, judge=judged_by(judge), testing_criteria=criteria) as service,
    ):
        service.send(request(*[turn(conversation="c", question=text) for text in ("First?", "Second?")]))
        service.wait_for(1, "evaluations_total", level="conversation")
        resumed = turn(conversation="c", question="Third?")
        service.send(request(resumed))
        eventually(
            lambda: ["task_completion" in labels_of(scored) for scored in service.turns(trace_of(resumed))] == [True]
        )
        asked = [[text in one.transcript for text in ("First?", "Second?", "Third?")] for one in judge.requests]
        assert asked == [[True, True, False], [True, True, True]]
        assert service.metric("evaluations_total", level="conversation") == 1


def test_navigation_needs_no_judge_and_sees_every_turn(tmp_path):
    criteria = [{"name": "path", "evaluator_name": "builtin.task_navigation_efficiency"}]
    with Service(tmp_path, testing_criteria=criteria, sampling={"rate": 0}) as service:
        expected = (["get_weather"], ["book"], None)
        service.send(request(*[turn(attributes={"spanjudge.expected_actions": actions}) for actions in expected]))
        for result in ("pass", "fail", "not_applicable"):
            service.wait_for(1, "evaluations_total", evaluator="path", sample="all", result=result)


def test_sigterm_lets_calls_in_flight_finish(tmp_path):
    spans = turn()
    with ScriptedJudge(delay=1) as judge, Service(tmp_path, judge=judged_by(judge)) as service:
        service.send(request(spans))
        eventually(lambda: judge.in_flight)
        assert service.stop() == 0
        service.start()
        assert len(service.turns(trace_of(spans))[0]["results"]) == 17
        assert len(judge.requests) == 1


def test_sigterm_keeps_its_deadline_and_hands_work_back(tmp_path, store_url):
    with (
        ScriptedJudge(outage="timeout") as judge,
        Service(tmp_path, store=store_url, judge=judged_by(judge), shutdown_seconds=1) as service,
    ):
        service.send(request(turn()))
        eventually(lambda: judge.in_flight)
        assert service.stop() == 0
        judge.outage = None
        service.start()
        service.wait_for(1, "evaluations_total", evaluator="output_quality", result="pass")


def test_results_wait_for_the_backend_and_a_missing_signal_blocks_nothing(tmp_path):
    with Sink() as sink, Service(tmp_path, export={"endpoint": sink.url}) as service:
        sink.status = lambda signal, _body: 404 if signal == "logs" else 200
        service.send(request(turn(tool_fails=True), turn()))
        service.wait_for(1, "exports_total", signal="logs", outcome="failed")
        service.wait_for(1, "exports_total", signal="traces", outcome="sent")
        service.kill()
        sink.status = lambda *_: 200
        service.start()
        assert [attributes(log)["gen_ai.evaluation.name"] for log in eventually(sink.logs)] == ["no_tool_errors"]
        assert len(sink.spans()) == 1


@pytest.mark.parametrize("protocol", ["grpc", "http/protobuf"])
def test_forwarding_is_unchanged_and_one_rejected_request_costs_no_other(tmp_path, protocol):
    bodies = [request(turn(question=text)) for text in ("One?", "Rejected?", "Three?")]
    with Sink() as sink:
        forward = {"endpoint": sink.urls[protocol], "protocol": protocol, "headers": {"X-Key": "k"}}
        sink.status = lambda *_: 503
        with Service(tmp_path, forward=forward) as service:
            service.send(*bodies)
            service.wait_for(3, "exports_total", destination="forward", outcome="failed")
            sink.status = lambda _signal, body: 400 if b"Rejected?" in body else 200
            service.wait_for(1, "exports_total", destination="forward", outcome="dropped")
            service.wait_for(2, "exports_total", destination="forward", outcome="sent")
        assert b"".join(sink.bodies["traces"]) in (bodies[0] + bodies[2], bodies[2] + bodies[0])
        assert sink.headers[0]["x-key"] == "k"


def test_erase_leaves_nothing_in_the_files_while_the_server_runs(tmp_path):
    gone, stays = turn(conversation="customer-4711"), turn(conversation="customer-4712")
    with Service(tmp_path) as service:
        service.send(request(gone, stays))
        service.wait_for(2, "turns_total")
        subprocess.run([SPANJUDGE, "erase", "customer-4711", "--config", service.config], check=True)
        assert (service.turns(trace_of(gone)), len(service.turns(trace_of(stays)))) == ([], 1)
        stored = b"".join(path.read_bytes() for path in tmp_path.glob("spanjudge.db*"))
        assert (gone[0].trace_id in stored, b"customer-4711" in stored, b"customer-4712" in stored) == (
            False,
            False,
            True,
        )
