"""Shapes that no recording in the repository has."""

import pytest

from converters.content import messages
from converters.content.definitions import read_toolset
from converters.content.items import Call, Result, Said
from converters.conversation import join
from tests.converters.traces import Trace, asks, convert, returns, says, told, user, whole


def indexed(side, *entries):
    return {
        f"llm.{side}_messages.{n}.message.{key}": value
        for n, entry in enumerate(entries)
        for key, value in entry.items()
    }


def text(role, words):
    return {"role": role, "contents.0.message_content.type": "text", "contents.0.message_content.text": words}


def call(name, arguments):
    return {
        "role": "assistant",
        "tool_calls.0.tool_call.function.name": name,
        "tool_calls.0.tool_call.function.arguments": arguments,
    }


def test_smolagents():
    trace, kind = Trace(), "openinference.span.kind"
    own = {
        kind: "AGENT",
        "input.value": {"task": "Weather?"},
        "output.value": "Cold.",
        "smolagents.tools_names": ["weather"],
    }
    agent = trace.span(None, own | {"smolagents.managed_agents.0.name": "expert"}, name="travel.run")
    earlier = (
        "Calling tools:\n[{'id': 'c0', 'type': 'function', 'function': {'name': 'final_answer', 'arguments': {}}}]"
    )
    prompt = [text("user", "New task:\nHi"), text("tool-call", earlier), text("tool-response", "Observation:\nHello")]
    prompt.append(text("user", "New task:\nWeather?"))
    trace.span(agent, {kind: "LLM"} | indexed("input", *prompt) | indexed("output", call("weather", {"city": "Oslo"})))
    ran = {"input.value": {"args": [], "kwargs": {"city": "Oslo"}}, "output.value": "snow"}
    trace.span(agent, {kind: "TOOL", "tool.name": "weather"} | ran, name="SimpleTool")
    prompt += [text("tool-call", "Calling tools:\n[]"), text("tool-response", "Observation:\nsnow")]
    trace.span(
        agent, {kind: "LLM"} | indexed("input", *prompt) | indexed("output", call("final_answer", {"answer": "Cold."}))
    )
    [turn] = convert(trace)
    assert whole(turn) == "user: Hi | Hello | user: Weather? | weather() | = snow | Cold."
    assert (turn.agent_name, [tool.name for tool in turn.tool_definitions]) == ("travel", ["weather", "expert"])


def test_dialects_mix_in_one_trace():
    trace = Trace()
    agent = trace.agent()
    trace.span(
        agent,
        {
            "llm.request.type": "chat",
            "gen_ai.prompt.0.role": "user",
            "gen_ai.prompt.0.content": "Weather?",
            "gen_ai.completion.0.tool_calls.0.name": "weather",
            "gen_ai.completion.0.tool_calls.0.arguments": "{}",
        },
    )
    trace.span(agent, {"openinference.span.kind": "TOOL", "tool.name": "weather", "output.value": "snow"})
    trace.span(agent, {"ai.operationId": "ai.generateText.doGenerate", "ai.response.text": "Cold."})
    assert whole(convert(trace)[0]) == "user: Weather? | weather() | = snow | Cold."


def test_plain_text_that_was_cut_with_its_json_is_missing():
    trace, answer = Trace(), "It is cold in Oslo, and"
    raw = {"output.value": '{"choices": [{"message": {"content'[: len(answer)]}
    said = indexed("input", text("user", "Weather?")) | indexed("output", text("assistant", answer))
    trace.span(None, {"openinference.span.kind": "LLM"} | raw | said)
    assert convert(trace)[0].missing == ["answer"]


@pytest.mark.parametrize(
    "exchange",
    [
        [
            {
                "role": "assistant",
                "content": [
                    {"type": "thinking", "thinking": "Hm"},
                    {"type": "tool_use", "id": "c", "name": "f", "input": {"a": 1}},
                ],
            },
            {
                "role": "user",
                "content": [
                    {
                        "type": "tool_result",
                        "tool_use_id": "c",
                        "is_error": True,
                        "content": [{"type": "text", "text": "down"}],
                    }
                ],
            },
        ],
        [
            {
                "role": "assistant",
                "content": [{"reasoningContent": {}}, {"toolUse": {"toolUseId": "c", "name": "f", "input": {"a": 1}}}],
            },
            {
                "role": "user",
                "content": [{"toolResult": {"toolUseId": "c", "status": "error", "content": [{"text": "down"}]}}],
            },
        ],
        [
            {
                "type": "ai",
                "content": [{"type": "tool_use", "id": "c", "name": "f", "input": {"a": 1}}],
                "tool_calls": [{"id": "c", "name": "f", "args": {"a": 1}}],
            },
            {"type": "tool", "tool_call_id": "c", "status": "error", "content": "down"},
        ],
    ],
    ids=["anthropic", "bedrock", "langchain"],
)
def test_providers_own_shapes(exchange):
    made, result = messages.read(exchange, "user")
    assert (type(made), made.id, made.name, made.arguments) == (Call, "c", "f", {"a": 1})
    assert (type(result), result.id, result.value, result.status) == (Result, "c", "down", "failed")


def test_geminis_thoughts_are_not_its_answer():
    [said] = messages.read([{"role": "model", "parts": [{"text": "Hm", "thought": True}, {"text": "Cold."}]}], "user")
    assert (type(said), said.role, said.text) == (Said, "assistant", "Cold.")


def test_a_tool_list_that_names_a_server_is_not_whole():
    toolset = read_toolset('[{"type": "web_search"}, {"type": "mcp", "server_label": "docs"}]')
    assert ([tool.name for tool in toolset.tools], toolset.whole) == (["web_search"], False)


def test_geminis_schema_types_become_json_schemas():
    schema = {"type": "OBJECT", "properties": {"type": {"type": "STRING", "enum": ["OBJECT"], "nullable": True}}}
    [tool] = read_toolset([{"function_declarations": [{"name": "f", "parameters": schema}]}]).tools
    assert tool.parameters == {
        "type": "object",
        "properties": {"type": {"type": ["string", "null"], "enum": ["OBJECT"]}},
    }


@pytest.mark.parametrize("tool", ["azure_ai_search", "bing_grounding", "sharepoint_grounding", "fabric_dataagent"])
def test_a_foundry_agents_remote_tools(tool):
    item = {"type": f"{tool}_call_output", "id": "r", "query": "x", "output": "Snow."}
    reply = [{"role": "assistant", "parts": [{"type": "tool_call", "content": item}]}, says("Cold.")]
    trace = Trace()
    trace.agent(None, attributes={"gen_ai.input.messages": [user("Weather?")], "gen_ai.output.messages": reply})
    [turn] = convert(trace)
    assert (whole(turn), turn.missing) == (f"user: Weather? | *{tool}() | = Snow. | Cold.", [])


def test_a_hosted_agent_whose_functions_the_client_runs():
    traces = []
    for prompt, reply in (
        (user("Weather?"), asks("a")),
        (returns("a", 1), asks("b")),
        (returns("b", 2), says("Cold.")),
    ):
        traces.append(trace := Trace())
        content = {"gen_ai.input.messages": [prompt], "gen_ai.output.messages": [reply]}
        trace.agent(None, attributes=content | {"gen_ai.conversation.id": "c"})
    turns = convert(*traces)
    assert [turn.status for turn in turns] == ["paused", "paused", "completed"]
    assert whole(turns[-1]) == whole_conversation(turns) == "user: Weather? | weather() | = 1 | weather() | = 2 | Cold."


def whole_conversation(turns):
    return told(join(turns).messages)


def test_documents_without_their_text_are_no_evidence():
    trace, documents = Trace(), [{"id": "d", "score": 1}]
    trace.span(agent := trace.agent(), {"gen_ai.operation.name": "retrieval", "gen_ai.retrieval.documents": documents})
    trace.chat(agent, [user("Weather?")], says("<think>Hm.</think>\nCold."))
    [turn] = convert(trace)
    assert (turn.missing, turn.response[-1].text) == (["tool_results"], "Cold.")
