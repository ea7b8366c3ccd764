import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from converters.rows.cells import RowError
from converters.rows.records import columns_of, inputs_of, record_of
from converters.schema import Conversation, Message, Missing, ToolCall, ToolResult, Turn
from evaluators.subjects import all_messages

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
TOOLS = [{"name": "weather", "description": None, "parameters": SCHEMA}]
ASK = {"role": "user", "content": "Weather?"}
ANSWER = {"role": "assistant", "content": "Mild."}
CALL = {"tool_call_id": "c1", "name": "weather", "arguments": {"city": "Oslo"}}
FUNCTION = {"name": "weather", "arguments": '{"city": "Oslo"}'}


def read(row, tool_errors=None):
    return record_of(columns_of(row), "r", tool_errors and re.compile(tool_errors))


def foundry(call="tool_call", result="tool_result", value="12 C", **extra):
    return [
        {"role": "assistant", "content": [{"type": call, **CALL}]},
        {"role": "tool", "tool_call_id": "c1", "content": [{"type": result, result: value, **extra}]},
        ANSWER,
    ]


def chat(value="12 C"):
    return [
        {"role": "assistant", "content": None, "tool_calls": [{"id": "c1", "type": "function", "function": FUNCTION}]},
        {"role": "tool", "tool_call_id": "c1", "content": value},
        ANSWER,
    ]


def anthropic(value="12 C", **extra):
    return [
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": "c1", "name": "weather", "input": CALL["arguments"]}],
        },
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": value, **extra}]},
        ANSWER,
    ]


SHAPES = {
    "anthropic": {"response": anthropic()},
    "canonical": {"response": foundry()},
    "function parts": {"response": foundry("function_call", "function_call_output")},
    "openapi parts": {"response": foundry("openapi_call", "openapi_call_output")},
    "nested call": {
        "response": [
            {"role": "Assistant", "content": [{"type": "tool_call", "tool_call": {"id": "c1", "function": FUNCTION}}]},
            *foundry()[1:],
        ]
    },
    "chat completions": {"response": chat()},
    "responses": {
        "response": [
            {"type": "reasoning", "summary": []},
            {"type": "function_call", "id": "fc_1", "call_id": "c1", **FUNCTION},
            {"type": "function_call_output", "call_id": "c1", "output": "12 C"},
            {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Mild."}]},
        ]
    },
    "json cell": {"Response ": json.dumps(foundry())},
    "pandas cell": {"response": str(chat())},
    "tool_calls column": {"response": "Mild.", "tool_calls": [{"type": "tool_call", **CALL, "tool_result": "12 C"}]},
    "actions": {"actions": json.dumps(foundry())},
    "steps in the query": {"query": [ASK, *chat()[:2]], "response": "Mild."},
    "steps in the messages": {"messages": [ASK, *chat()[:2]], "response": "Mild."},
    "sample": {"sample": {"output_text": "Mild.", "output_items": foundry()}},
}


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_gives_the_same_turn(shape):
    turn = read({"query": "Weather?", **SHAPES[shape]})
    assert turn.model_dump(include={"query", "response"}) == {"query": [ASK], "response": foundry()}


@pytest.mark.parametrize("wrap", [lambda row: row, lambda row: {"conversation": row}, lambda row: {"item": row}])
def test_messages_are_a_conversation(wrap):
    record = read(wrap({"messages": [ASK, *foundry()], "tool_definitions": TOOLS}))
    assert isinstance(record, Conversation)
    assert (len(record.messages), record.missing, record.tool_definitions_complete) == (4, [], True)


def test_a_response_answers_messages_that_end_with_the_user():
    turn = read({"messages": [ASK, ANSWER, ASK], "response": "Still mild."})
    assert (len(turn.query), turn.response[0].text) == (3, "Still mild.")


@pytest.mark.parametrize(
    "tools",
    [
        [{"type": "function", "function": TOOLS[0]}],
        [{"type": "openapi", "name": "api", "functions": TOOLS}],
        json.dumps(TOOLS),
        TOOLS[0],
    ],
)
def test_tool_definitions_in_every_wrapper(tools):
    assert read({"response": "a", "tool_definitions": tools}).model_dump()["tool_definitions"] == TOOLS


@pytest.mark.parametrize(
    ("row", "missing"),
    [
        ({"response": foundry()}, set()),
        ({"response": foundry(value={"error": None})}, set()),
        ({"response": chat()}, {"tool_status"}),
        ({"response": anthropic()}, set()),
        ({"response": anthropic("Error: no such city", is_error=True)}, set()),
        ({"response": anthropic("Error: no such city")}, {"tool_status"}),
        ({"response": foundry(value={"error": "no such city"})}, {"tool_status"}),
        ({"response": foundry(status="timeout")}, {"tool_status"}),
        ({"response": "Mild."}, {"tool_calls"}),
        ({"response": "Mild.", "tool_calls": ""}, set()),
        ({"response": "Mild.", "tool_calls": [CALL]}, {"tool_results", "tool_status"}),
        ({"response": chat()[:1]}, {"answer"}),
        ({"response": chat()[:1] * 2}, {"answer", "tool_results", "tool_status"}),
        ({"response": foundry()[:2]}, {"answer"}),
        ({"response": foundry(), "query": float("nan")}, {"user_message"}),
        ({"response": foundry(), "tool_definitions": None}, {"tool_definitions"}),
        ({"response": foundry(), "tool_definitions": []}, {"tool_definitions"}),
        ({"response": chat()[:1], "tool_definitions": []}, {"answer"}),
    ],
)
def test_what_a_row_cannot_tell_is_missing(row, missing):
    assert set(read({"query": "Weather?", "tool_definitions": TOOLS, **row}).missing) == missing


@pytest.mark.parametrize(("value", "status"), [("Error: no city", "failed"), ("No Error", None)])
def test_a_pattern_tells_failed_results_from_good_ones(value, status):
    turn = read({"query": "q", "response": chat(value)}, "^Error")
    assert turn.response[1].content[0].status == status
    assert Missing.TOOL_STATUS not in turn.missing


def test_reused_and_absent_call_ids_find_their_results():
    legacy = [{"role": "assistant", "function_call": FUNCTION}, {"role": "function", "name": "weather", "content": "3"}]
    turn = read({"query": "q", "response": [*chat()[:2], *chat()[:2], *legacy, ANSWER]})
    assert Missing.TOOL_RESULTS not in turn.missing
    assert turn.response[5].tool_call_id == turn.response[4].content[0].tool_call_id


def test_foundrys_own_tools_need_no_definition_unless_the_user_defines_one():
    row = {"query": "q", "tool_calls": [{"name": "file_search", "arguments": {}}]}
    assert read(row).response[0].content[0].hosted
    assert not read(row | {"tool_definitions": [{"name": "file_search"}]}).response[0].content[0].hosted


@pytest.mark.parametrize("answer", ['[{"role": "admin", "name": "Ada"}]', '{"city": "Oslo"}', "[1] See the note", "42"])
def test_an_answer_that_is_json_stays_text(answer):
    assert read({"query": "q", "response": answer}).response[0].content == answer


def test_another_datasets_status_column_says_nothing_about_the_run():
    assert read({"query": "q", "response": "a", "status": "failed", "usage": "high"}).status == "completed"


@given(
    st.builds(
        Turn,
        id=st.just("r"),
        missing=st.lists(st.sampled_from(Missing), unique=True),
        status=st.sampled_from(["completed", "failed", "paused"]),
        parent_turn=st.sampled_from([None, "p"]),
        tool_definitions_complete=st.booleans(),
        query=st.just([]),
        response=st.lists(
            st.builds(
                Message,
                role=st.just("assistant"),
                content=st.text() | st.lists(st.builds(ToolCall, arguments=st.none()), max_size=2),
            )
            | st.builds(
                Message,
                role=st.just("tool"),
                content=st.lists(st.builds(ToolResult, tool_result=st.none()), max_size=1),
            )
        ),
    )
)
def test_a_record_is_read_as_it_was_written(turn):
    row = turn.model_dump(mode="json")
    assert read(row) == turn
    cells = {
        name: value if isinstance(value, str) else json.dumps(value) for name, value in row.items() if value is not None
    }
    assert read(cells) == turn


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ([ASK], "must be an object"),
        ({"question": "secret", "answer": "secret"}, "no response"),
        ({"messages": [ASK]}, "no assistant message"),
        ({"messages": "secret"}, "messages is not valid JSON"),
        ({"messages": [ASK, {"role": "secret", "content": "secret"}]}, "message 2 of messages"),
        ({"response": json.dumps(foundry())[:-9]}, "response is not valid JSON"),
        ({"response": [{"role": "assistant", "content": [{"type": "toolcall"}]}]}, "unknown type 'toolcall'"),
        ({"response": "a", "tool_definitions": [{"description": "secret"}]}, "each with a name"),
        ({"response": "a", "missing": [], "status": "secret"}, "status"),
    ],
)
def test_a_bad_row_names_its_fault_and_not_its_content(row, cause):
    with pytest.raises(RowError, match=cause) as raised:
        read(row)
    assert "secret" not in str(raised.value)


KEYS = st.sampled_from(["role", "content", "type", "text", "name", "tool_calls", "tool_result", "function", "status"])
WORDS = st.sampled_from(["user", "assistant", "tool", "text", "tool_call", "tool_result", "function_call", "", "{"])
JSON = st.recursive(WORDS | st.none() | st.integers(), lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner))


@given(st.dictionaries(st.sampled_from(["query", "response", "messages", "tool_calls", "tool_definitions"]), JSON))
def test_any_row_is_read_or_refused_with_a_reason(row):
    try:
        assert read(row).id == "r"
    except RowError as error:
        assert str(error)


@pytest.mark.parametrize(
    ("row", "prompts"),
    [
        ({"query": "q", "response": "a", "System Prompt": "Be brief."}, ["Be brief."]),
        ({"messages": [ASK, ANSWER], "system": [{"type": "text", "text": "Be brief."}]}, ["Be brief."]),
        ({"messages": [{"role": "system", "content": "Be brief."}, ANSWER], "system_message": "Hm."}, ["Be brief."]),
        ({"query": "q", "response": "a", "system": "baseline"}, []),
    ],
)
def test_a_system_prompt_may_have_a_column_of_its_own(row, prompts):
    assert [message.text for message in all_messages(read(row)) if message.role == "system"] == prompts


@pytest.mark.parametrize("cell", [list, json.dumps, str])
def test_the_contexts_that_messages_carry_are_the_rows(cell):
    messages = cell([ASK, ANSWER | {"context": "Oslo: 12 C"}, ASK, ANSWER | {"context": None}])
    assert inputs_of(columns_of({"messages": messages, "context": "May"})) == {"context": ["May", "Oslo: 12 C"]}


def test_the_answer_key_is_no_input():
    row = {"response": "a", "Context": "c", "labels": {"x": True}, "Meta": {}, "labels.x": "true", "empty": " "}
    assert inputs_of(columns_of(row)) == {"context": "c"}
