"""Real frameworks' payloads against what the agents really did."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from converters.assembly import Options
from converters.files import turns_of
from converters.values import decoded
from tests.converters import recordings
from tests.converters.traces import told

SCRIPTED = [name for name in recordings.NAMES if (recordings.FOLDER / name / "expected.json").exists()]


def parts(turn, kind):
    listed = (message for message in turn.response if isinstance(message.content, list))
    return [(message, part) for message in listed for part in message.content if part.type == kind]


def check(turn, want):
    assert want["agent_name"] in (None, turn.agent_name)
    assert want["tokens"] in (None, [turn.usage.input_tokens, turn.usage.output_tokens])
    if want["system"]:
        assert "".join(message.text for message in turn.query).count(want["system"]) == 1
    assert turn.query[-1].text == want["user"] if want["user"] else "user_message" in turn.missing
    assert turn.response[-1].text == want["final"] if want["final"] else "answer" in turn.missing
    assert bool(turn.remedy) == bool(turn.missing)

    calls = [part for _, part in parts(turn, "tool_call")]
    results = {message.tool_call_id: part for message, part in parts(turn, "tool_result")}
    assert [call.name for call in calls] == [call["name"] for call in want["calls"]]
    for call, expected in zip(calls, want["calls"], strict=True):
        result = results.get(call.tool_call_id)
        assert call.arguments == expected["arguments"]
        if expected["result"] is not None:
            assert decoded(result.tool_result) in (expected["result"], decoded(expected.get("result_as_sent")))
        if expected["error"] is None:
            assert "tool_status" in turn.missing
        elif result:
            assert (result.status == "failed") == expected["error"]


@pytest.mark.parametrize("name", SCRIPTED)
def test_a_recording_gives_what_the_script_did(name):
    expected = json.loads((recordings.FOLDER / name / "expected.json").read_text())
    turns = recordings.turns(name)
    top, subs = [turn for turn in turns if not turn.parent_turn], [turn for turn in turns if turn.parent_turn]
    for turn, want in zip(top + subs, expected["turns"] + expected["sub_agents"], strict=True):
        check(turn, want)
        assert expected["conversation_id"] in (None, turn.conversation_id)
    if expected["tools"]:
        assert {tool.name for tool in top[0].tool_definitions} == set(expected["tools"])


def of(scenario):
    names = [name for name in recordings.NAMES if name.endswith(f"/{scenario}")]
    return pytest.mark.parametrize("name", names)


@of("handoff")
def test_a_hand_off(name):
    [turn] = recordings.turns(name)
    assert [(call.name, call.hosted) for _, call in parts(turn, "tool_call")] == [
        ("transfer_to_forecaster", True),
        ("get_weather", False),
    ]
    assert (turn.agent_name, turn.status, turn.missing, turn.response[-1].text) == ("triage", "completed", [], "Cold.")
    assert told(turn.query).endswith("Report weather. | user: Weather?")


@pytest.mark.parametrize("name", [n for n in recordings.NAMES if "/approved" in n or n.endswith("/interrupt")])
def test_an_approval(name):
    paused, resumed = recordings.turns(name)
    assert (paused.status, resumed.status) == ("paused", "completed")
    assert paused.query[-1].text == resumed.query[-1].text == "Book AF123."
    assert "failed" not in told([*paused.response, *resumed.response])
    assert "book_flight()" in told(resumed.response)
    assert "booked" in told(resumed.response[-2:-1])


@of("denied")
def test_a_denial(name):
    paused, *resumed = recordings.turns(name)
    assert (paused.status, told(paused.response)) == ("paused", "book_flight()")
    # OpenInference does not trace a run of the OpenAI Agents SDK that is resumed.
    assert len(resumed) == (not name.startswith("openai_agents_openinference"))
    for turn in resumed:
        assert (turn.query[-1].text, turn.missing) == ("Book AF123.", [])
        assert told(turn.response).endswith("(denied) | Not booked.")


@pytest.mark.parametrize("name", [n for n in recordings.NAMES if n.endswith(("/raised", "/model_error"))])
def test_a_run_that_raised(name):
    [turn] = recordings.turns(name)
    assert (turn.status, turn.missing) == ("failed", [])
    assert "boom" in turn.error or "400" in turn.error


@of("hosted")
def test_hosted_tools_and_reasoning(name):
    [turn] = recordings.turns(name)
    assert [call.hosted for _, call in parts(turn, "tool_call")] == [True] * 4
    assert "Oslo is snowy in January." in told(turn.response)
    assert "SECRET" not in turn.model_dump_json()
    assert turn.query[-1].text in ("Weather?", "Weather?\n[image]")
    # The pages that a web search found are in no payload.
    assert (turn.response[-1].text, turn.missing) == ("Oslo has snow.", ["tool_results"])


@of("rag")
def test_retrieval_between_side_calls(name):
    [turn] = recordings.turns(name)
    assert told(turn.query) == "system: Answer from the documents. | user: Weather?"
    assert [message.text for message in turn.response if message.text] == ["Snowy."]
    assert "Oslo is snowy in January." in told(turn.response)


@of("structured")
def test_structured_output_is_the_answer(name):
    [turn] = recordings.turns(name)
    assert (turn.status, json.loads(turn.response[-1].text)["city"]) == ("completed", "Oslo")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("pydantic_ai/cancelled", [("cancelled", "get_weather()")]),
        ("openai_agents_openinference/guardrail", [("completed", "Cold.")]),
        ("openai_agents_openinference/session", [("completed", "Cold."), ("completed", "Welcome.")]),
        ("agent_framework/workflow", [("completed", text) for text in ("It is cold.", "Notes: cold.", "It is cold.")]),
    ],
)
def test_other_shapes_of_run(name, expected):
    assert [(turn.status, told(turn.response[-1:])) for turn in recordings.turns(name)] == expected


@pytest.mark.parametrize("name", recordings.NAMES)
@settings(max_examples=5)
@given(random=st.randoms(use_true_random=True))
def test_order_batching_and_duplication_change_nothing(name, random):
    singles = recordings.singles(name)
    sent = singles + random.choices(singles, k=random.randrange(len(singles)))
    random.shuffle(sent)
    traces = {}
    for trace_id, logs, data in sent:
        pieces = traces.setdefault(trace_id, [])
        # Two serialised requests, one after the other, are one request.
        if pieces and pieces[-1][0] == logs and random.random() < 0.6:
            data = pieces.pop()[1] + data
        pieces.append((logs, data))
    assert list(turns_of(traces, Options(), pytest.fail)) == recordings.turns(name)


@pytest.mark.parametrize("name", SCRIPTED)
@pytest.mark.parametrize("limit", [100, 600])
def test_a_limit_on_attribute_length_never_makes_a_turn_wrong_in_silence(name, limit):
    traces = {}
    for trace_id, logs, data in recordings.singles(name):
        traces.setdefault(trace_id, []).append((logs, data if logs else cut(data, limit)))
    for turn, original in zip(turns_of(traces, Options(), pytest.fail), recordings.turns(name), strict=True):
        assert turn.status == original.status
        assert "user_message" in turn.missing or turn.query[-1] == original.query[-1]
        assert "answer" in turn.missing or turn.response[-1] == original.response[-1]
        assert "tool_calls" in turn.missing or len(parts(turn, "tool_call")) == len(parts(original, "tool_call"))


def cut(data, limit):
    request = ExportTraceServiceRequest.FromString(data)
    span = request.resource_spans[0].scope_spans[0].spans[0]
    for pair in (pair for holder in (span, *span.events) for pair in holder.attributes):
        if len(pair.value.string_value) > limit:
            pair.value.string_value = pair.value.string_value[:limit]
    return request.SerializeToString()
