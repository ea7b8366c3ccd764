"""What one turn's messages say, and what they admit to lacking."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from converters.content.messages import from_last_reply
from converters.schema import Turn
from evaluators.checks import run_checks
from tests.converters.traces import Trace, asks, convert, returns, says, told, user, whole

Q = user("Weather?")


def one_call(prompt, reply, attributes=None):
    trace = Trace()
    trace.chat(trace.agent(), prompt, reply, attributes)
    [turn] = convert(trace)
    return turn


@pytest.mark.parametrize("call_id", [None, "call_0"])
def test_calls_without_ids_or_with_one_id_keep_their_own_results(call_id):
    trace, prompt = Trace(), [Q]
    agent = trace.agent()
    for city, result, error in (("Oslo", "down", "down"), ("Oslo", "snow", None), ("Rome", "sun", None)):
        trace.chat(agent, prompt, asks(call_id, city=city))
        trace.tool(agent, call_id, None, arguments={"city": city}, error=error)
        prompt = [*prompt, asks(call_id, city=city), returns(call_id, result)]
    trace.chat(agent, prompt, says("Done."))
    [turn] = convert(trace)
    assert told(turn.response) == "weather() | = down (failed) | weather() | = snow | weather() | = sun | Done."
    assert len({message.tool_call_id for message in turn.response if message.role == "tool"}) == 3


def test_identical_parallel_calls_get_the_right_failure():
    trace, reply = Trace(), asks("a", "b", city="Oslo")
    agent = trace.agent()
    trace.chat(agent, [Q], reply)
    trace.tool(agent, None, "snow", arguments={"city": "Oslo"})
    trace.tool(agent, None, None, arguments={"city": "Oslo"}, error="down")
    trace.chat(agent, [Q, reply, returns("a", "Error"), returns("b", "snow")], says("Cold."))
    assert told(convert(trace)[0].response) == "weather() | weather() | = Error (failed) | = snow | Cold."


@pytest.mark.parametrize("with_agent", [True, False])
def test_a_retried_model_call_is_no_failure(with_agent):
    trace = Trace()
    top = trace.agent() if with_agent else trace.span()
    trace.chat(top, [Q], None, error="429")
    trace.loop(top)
    [turn] = convert(trace)
    assert (whole(turn), turn.status, turn.missing) == ("user: Weather? | weather() | = snow | Cold.", "completed", [])


def test_side_calls_are_not_the_agents_words():
    trace = Trace()
    agent = trace.agent(None, attributes={"gen_ai.output.messages": [says("Cold.")]})
    trace.chat(agent, [user("Is this safe?")], says("safe"))
    trace.chat(agent, [user("Route this.")], asks("r", name="Route"))
    trace.loop(agent)
    trace.chat(agent, [user("Give it a title.")], says("On weather"))
    [turn] = convert(trace)
    assert (whole(turn), turn.usage.input_tokens) == ("user: Weather? | weather() | = snow | Cold.", 50)


def test_the_answer_is_the_one_that_the_user_got():
    trace = Trace()
    trace.chat(trace.agent(None, attributes={"gen_ai.output.messages": [says("Blocked.")]}), [Q], says("Rude."))
    assert told(convert(trace)[0].response) == "Blocked."


def test_an_empty_answer_is_not_a_missing_one():
    for parts in ([], [{"type": "text", "content": ""}], [{"type": "reasoning", "content": "Hm."}]):
        turn = one_call([Q], {"role": "assistant", "parts": parts})
        assert (told(turn.response), turn.missing) == ("", [])
    assert one_call([Q], None).missing == ["answer"]
    assert one_call([Q], says("__REDACTED__")).missing == ["answer"]


@pytest.mark.parametrize(
    ("error", "status"),
    [("ValueError: boom", "failed"), ("asyncio.CancelledError", "cancelled"), ("GraphInterrupt()", "paused")],
)
@pytest.mark.parametrize("prompt", [[Q], None])
def test_how_a_run_ended_is_known_without_content_too(error, status, prompt):
    trace = Trace()
    trace.chat(trace.agent(error=error), prompt, None)
    assert convert(trace)[0].status == status


def test_a_loop_whose_tool_raised_through_the_request_failed():
    trace = Trace()
    trace.chat(trace.span(error="boom"), [Q], asks("c1"))
    [turn] = convert(trace)
    assert (turn.status, turn.error) == ("failed", "boom")


def test_a_resumed_run_inherits_the_request_that_the_provider_kept():
    paused, resumed = Trace(), Trace()
    paused.chat(paused.agent(), [Q], asks("c1"))
    resumed.chat(resumed.agent(), [returns("c1", "The tool call was denied.")], says("As you wish."))
    first, second = convert(paused, resumed)
    assert (first.status, second.missing) == ("paused", [])
    assert whole(second) == "user: Weather? | weather() | = The tool call was denied. (denied) | As you wish."
    assert "user_message" in convert(resumed)[0].missing


def test_a_permission_error_is_no_denial():
    trace = Trace()
    agent = trace.agent()
    trace.chat(agent, [Q], asks("c1"))
    trace.tool(agent, "c1", None, error="Permission denied")
    trace.chat(agent, [Q, asks("c1"), returns("c1", "Permission denied")], says("Sorry."))
    assert "(failed)" in told(convert(trace)[0].response)


def test_an_mcp_call_reported_by_framework_client_and_server_is_one_call():
    trace, mcp = Trace(), {"mcp.method.name": "tools/call", "gen_ai.tool.name": "weather"}
    agent = trace.agent()
    trace.chat(agent, [Q], asks("c1"))
    trace.span(trace.span(trace.tool(agent, "c1", None), mcp), mcp | {"error.type": "tool_error"})
    trace.chat(agent, [Q, asks("c1"), returns("c1", [{"type": "text", "text": "down"}])], says("Sorry."))
    assert told(convert(trace)[0].response) == "weather() | = down (failed) | Sorry."


@pytest.mark.parametrize("with_agent", [True, False])
def test_retrieved_passages_are_a_result(with_agent):
    trace = Trace()
    top = trace.agent() if with_agent else trace.span()
    trace.span(top, {"gen_ai.operation.name": "embeddings", "gen_ai.request.model": "e"})
    trace.span(top, {"gen_ai.operation.name": "retrieval", "gen_ai.retrieval.documents": [{"content": "Snow."}]})
    trace.chat(top, [Q], says("Cold."))
    [turn] = convert(trace)
    assert (told(turn.response), turn.missing) == ("*retrieval() | = [{'content': 'Snow.'}] | Cold.", [])


@pytest.mark.parametrize(
    "parts",
    [
        [
            {"type": "server_tool_call", "id": "s", "name": "azure_ai_search", "server_tool_call": {"query": "x"}},
            {"type": "server_tool_call_response", "id": "s", "server_tool_call_response": {"results": "Snow."}},
        ],
        [
            {"type": "azure_ai_search_call", "call_id": "s", "arguments": '{"query": "x"}'},
            {"type": "azure_ai_search_call_output", "call_id": "s", "output": "Snow."},
        ],
        [
            {"type": "server_tool_use", "id": "s", "name": "azure_ai_search", "input": {"query": "x"}},
            {"type": "web_search_tool_result", "tool_use_id": "s", "content": "Snow."},
        ],
        [
            {"type": "tool_call", "id": "s", "name": "azure_ai_search", "arguments": {"query": "x"}},
            {"type": "tool_call_response", "id": "s", "response": "Snow."},
        ],
    ],
)
def test_hosted_tools_are_ordinary_calls(parts):
    turn = one_call([Q], {"role": "assistant", "parts": [*parts, {"type": "text", "content": "Cold."}]})
    assert (told(turn.response), turn.missing) == ("*azure_ai_search() | = Snow. | Cold.", [])
    assert turn.response[0].content[0].arguments == {"query": "x"}


def test_attachments_become_placeholders():
    parts = [
        {"type": "text", "content": "See"},
        {"type": "blob", "modality": "image", "content": "A" * 999},
        {"type": "input_file", "filename": "a.pdf", "file_data": "A" * 999},
        {"inline_data": {"mime_type": "audio/wav", "data": "A" * 999}},
    ]
    assert (
        one_call([{"role": "user", "parts": parts}], says("Ok")).query[0].text == "See\n[image]\n[file: a.pdf]\n[audio]"
    )


def test_only_the_first_of_several_choices_is_the_answer():
    assert told(one_call([Q], [says("A"), says("B")], {"gen_ai.request.choice.count": 2}).response) == "A"


def test_a_cut_prompt_never_passes_an_earlier_request_for_this_one():
    prompt = json.dumps([user("Earlier"), says("Yes."), user("Now this one")])
    for length in range(1, len(prompt)):
        turn = one_call(prompt[:length], says("Ok"))
        assert "user_message" in turn.missing
        assert (told(turn.query), told(turn.response)) == ("", "Ok")
    assert "LENGTH_LIMIT" in one_call(prompt[:40], says("Ok")).remedy


def test_a_cut_answer_is_missing():
    reply = json.dumps([says("Cold, [they] {say}.")])
    assert all("answer" in one_call([Q], reply[:length]).missing for length in range(1, len(reply)))


def test_cut_prompts_are_made_good_from_the_agent_and_the_tools():
    trace = Trace()
    agent = trace.agent(None, attributes={"gen_ai.input.messages": [Q]})
    trace.chat(agent, '[{"role": "us', asks("c1"))
    trace.tool(agent, "c1", "snow")
    trace.chat(agent, '[{"role": "us', says("Cold."))
    [turn] = convert(trace)
    assert whole(turn) == "user: Weather? | weather() | = snow | Cold."
    assert turn.missing == ["system_prompt", "history"]


def test_invalid_arguments_stay_as_the_model_wrote_them():
    reply = {"role": "assistant", "parts": [{"type": "tool_call", "id": "c", "name": "weather", "arguments": '{"a'}]}
    assert one_call([Q], reply).response[0].content[0].arguments == '{"a'


def test_a_tool_list_is_whole_only_if_nothing_else_ran():
    trace = Trace()
    agent = trace.agent()
    trace.chat(agent, [Q], asks("c1", name="unlisted"))
    assert convert(trace)[0].tool_definitions_complete
    trace.tool(agent, "c1", "ok", "unlisted")
    [turn] = convert(trace)
    assert not turn.tool_definitions_complete
    assert "tool_definitions" in turn.missing


@pytest.mark.parametrize(
    "junk", ["[1, null]", "{", '[{"role": 7, "parts": {"a": []}}]', '[{"parts": [{"type": []}]}]', 7]
)
def test_one_bad_span_does_not_sink_its_turn(junk):
    trace = Trace()
    agent = trace.agent()
    trace.chat(agent, junk, junk, dict.fromkeys(("gen_ai.tool.definitions", "gen_ai.usage.input_tokens"), junk))
    trace.loop(agent)
    assert whole(convert(trace)[0]) == "user: Weather? | weather() | = snow | Cold."


def test_odd_text_and_deep_values_survive_storage():
    deep = json.loads("[" * 190 + "]" * 190)
    trace = Trace()
    agent = trace.agent(None, "a\0b" * 500)
    trace.chat(agent, [user("half \ud83d and \0")], asks("c1", deep=deep))
    [turn] = convert(trace)
    assert Turn.model_validate_json(turn.model_dump_json()) == turn
    assert turn.query[0].text == "half \ufffd and \0"
    assert "tool_arguments" in turn.missing
    assert len(turn.agent_name) == 256
    assert "\0" not in turn.agent_name


def test_labels_and_kept_attributes():
    trace = Trace()
    root = trace.span(None, {"app.chat": "mine", "session.id": "s", "tier": "gold"})
    own = {"gen_ai.agent.version": "2", "spanjudge.expected_actions": ["weather"]}
    trace.chat(trace.agent(root, attributes=own), [Q], says("Cold."), {"gen_ai.request.model": "m"})
    assert convert(trace)[0].conversation_id == "s"
    [turn] = convert(trace, conversation_id_attributes=("app.chat",), keep_attributes=("tier", "service.name"))
    assert (turn.conversation_id, turn.agent_version, turn.model) == ("mine", "2", "m")
    assert turn.attributes == {"spanjudge.expected_actions": ["weather"], "tier": "gold", "service.name": "trips"}


_WORDS = st.sampled_from(["assistant", '{"role": "assistant"', "{", "]", '"', "\\"]) | st.text(max_size=5)
_VALUES = st.recursive(
    _WORDS | st.builds(says, _WORDS),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_WORDS, inner, max_size=2),
    max_leaves=4,
)
_MESSAGES = st.builds(user, _WORDS) | st.builds(says, _WORDS) | st.builds(returns, st.just("c"), _VALUES)


@given(st.lists(_MESSAGES, max_size=5), st.booleans(), st.sampled_from([None, 1]))
def test_the_end_of_a_prompt_is_the_same_as_when_all_of_it_is_parsed(prompt, sort_keys, indent):
    end = from_last_reply(json.dumps(prompt, sort_keys=sort_keys, indent=indent))
    replies = [at for at, message in enumerate(prompt) if message["role"] == "assistant"]
    assert end is None or end == prompt[replies[-1] :]


def test_a_prompt_is_read_from_the_last_reply_without_its_history():
    prompt = [Q, asks("a"), returns("a", "rain"), asks("b"), returns("b", "snow")]
    assert from_last_reply(json.dumps(prompt)) == prompt[3:]
    assert from_last_reply(json.dumps(prompt)[:-9]) is None


def anthropic(text, failed):
    part = {"type": "tool_result", "tool_use_id": "c", "content": text} | ({"is_error": True} if failed else {})
    return {"role": "user", "content": [part]}


def bedrock(text, failed):
    result = {"toolUseId": "c", "content": [{"text": text}]} | ({"status": "error"} if failed else {})
    return {"role": "user", "content": [{"toolResult": result}]}


def mcp(text, failed):
    return returns("c", {"content": [{"type": "text", "text": text}], "isError": failed})


@pytest.mark.parametrize("shape", [anthropic, bedrock, mcp])
@pytest.mark.parametrize(
    ("text", "failed", "label"),
    [("snow", False, "pass"), ("down", True, "fail"), ("Error: down", False, "not_applicable")],
)
def test_results_that_flag_only_failures_can_pass_without_a_tool_span(shape, text, failed, label):
    trace, reply = Trace(), asks("c", city="Oslo")
    agent = trace.agent()
    trace.chat(agent, [Q], reply)
    trace.chat(agent, [Q, reply, shape(text, failed)], says("Cold."))
    [turn] = convert(trace)
    assert {check.name: check.label for check in run_checks(turn)}["no_tool_errors"] == label
