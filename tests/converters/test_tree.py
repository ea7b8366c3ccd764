"""Which spans make which turns."""

import pytest

from converters.assembly import MAX_TRACE_BYTES, Options, assemble
from tests.converters.traces import ABSENT, Trace, asks, convert, returns, says, told, user, whole

LOOP = "user: Weather? | weather() | = snow | Cold."


@pytest.mark.parametrize("above", ["nothing", "http", "absent", "same agent", "workflow"])
def test_what_is_above_the_agent_changes_nothing(above):
    trace = Trace()
    parent = {
        "nothing": lambda: None,
        "http": lambda: trace.span(trace.span(ABSENT)),
        "absent": lambda: ABSENT,
        "same agent": trace.agent,
        "workflow": lambda: trace.span(None, {"gen_ai.operation.name": "invoke_workflow"}),
    }[above]()
    trace.loop(trace.agent(parent))
    [turn] = convert(trace)
    assert (whole(turn), turn.agent_name, turn.missing, turn.usage.input_tokens) == (LOOP, "travel", [], 20)
    assert turn.tool_definitions_complete


@pytest.mark.parametrize("agents", [True, False])
@pytest.mark.parametrize("root", [{}, {"gen_ai.operation.name": "invoke_workflow"}, {"gen_ai.operation.name": "task"}])
def test_a_session_in_one_trace_has_a_turn_for_each_request(root, agents):
    trace, history = Trace(), []
    session = trace.span(None, root | {"session.id": "s1"})
    for number in range(3):
        history.append(user(f"Q{number}"))
        trace.chat(trace.agent(session) if agents else session, history, says(f"A{number}"))
        history.append(says(f"A{number}"))
    turns = convert(trace)
    assert [(turn.query[-1].text, told(turn.response)) for turn in turns] == [(f"Q{n}", f"A{n}") for n in range(3)]
    assert {(turn.conversation_id, turn.parent_turn) for turn in turns} == {("s1", None)}


def test_interleaved_loops_under_one_parent_stay_apart():
    trace = Trace()
    root = trace.span()
    for name in "ab":
        trace.chat(root, [user(name)], asks(name))
    for name in "ba":
        trace.chat(root, [user(name), asks(name), returns(name, name * 2)], says(name.upper()))
    turns = convert(trace)
    assert [whole(turn) for turn in turns] == ["user: a | weather() | = aa | A", "user: b | weather() | = bb | B"]
    assert all(turn.missing == ["tool_status"] and "execute_tool" in turn.remedy for turn in turns)


def test_without_content_or_an_agent_a_tool_between_two_calls_joins_them():
    trace = Trace()
    root = trace.span()
    trace.chat(root, None, None)
    trace.tool(root, "c1", None, error="down")
    trace.chat(root, None, None)
    [turn] = convert(trace)
    assert told(turn.response) == "weather() | = down (failed)"
    assert "CAPTURE_MESSAGE_CONTENT" in turn.remedy


def test_a_loop_without_a_common_parent_is_one_turn_with_all_its_usage():
    first, last = Trace(), Trace()
    step = first.chat(None, [user("Weather?")], asks("c1"))
    last.chat(None, [user("Weather?"), asks("c1"), returns("c1", "snow")], says("Cold."))
    assert [run.skip for run in first.assemble().runs] == ["step"]
    [turn] = convert(first, last)
    assert (whole(turn), turn.usage.input_tokens, turn.start_time_unix_nano) == (LOOP, 20, step.start_time_unix_nano)
    assert convert(last)[0].usage.input_tokens is None


@pytest.mark.parametrize(
    ("own_id", "copys_id", "together", "service", "turns"),
    [
        ("r1", "r1", True, "trips", 1),
        ("r1", "r1", False, "trips", 1),
        ("r1", None, True, "trips", 1),
        (None, None, True, "trips", 1),
        (None, None, False, "trips", 2),
        ("r1", "r2", True, "trips", 2),
        ("r1", "r1", True, "other", 2),
    ],
)
def test_a_lone_call_that_repeats_a_turns_call_is_a_duplicate(own_id, copys_id, together, service, turns):
    trace, lone = Trace(), Trace(service)
    call = trace.chat(trace.agent(), [user("Hi")], says("Hello"), {"gen_ai.response.id": own_id})
    lone.chat(None, [user("Hi")], says("Hello"), {"gen_ai.response.id": copys_id}, beside=call if together else None)
    assert len(convert(trace, lone)) == turns


def test_two_users_who_get_the_same_answer_at_once_are_two_turns():
    one, other = Trace(), Trace()
    other.chat(None, [user("Hi")], says("Hello"), beside=one.chat(None, [user("Hi")], says("Hello")))
    assert len(convert(one, other)) == 2


def test_a_model_span_that_wraps_a_whole_loop_is_not_a_call():
    trace = Trace()
    trace.loop(trace.chat(trace.agent(), [user("Weather?")], says("Cold.")))
    [turn] = convert(trace)
    assert (whole(turn), turn.usage.input_tokens) == (LOOP, 20)


def delegating(trace, parent, name, inner):
    trace.chat(parent, [user(f"Ask {name}")], asks(name, name=name))
    inner(trace.tool(parent, name, None, name))
    trace.chat(parent, [user(f"Ask {name}"), asks(name, name=name), returns(name, "Cold.")], says("Cold."))


def test_sub_agents_nest_and_carry_the_outermost_conversation_id():
    trace = Trace()

    def middle(tool):
        agent = trace.agent(tool, "middle", {"gen_ai.conversation.id": "own"})
        delegating(trace, agent, "inner", lambda tool: trace.loop(trace.agent(tool, "inner")))

    delegating(trace, trace.agent(None, "outer", {"gen_ai.conversation.id": "c"}), "middle", middle)
    outer, mid, inner = turns = convert(trace)
    assert [turn.agent_name for turn in turns] == ["outer", "middle", "inner"]
    assert [turn.parent_turn for turn in turns] == [None, outer.id, mid.id]
    assert {(turn.conversation_id, turn.usage.input_tokens) for turn in turns} == {("c", 20)}
    assert (told(outer.response), whole(inner)) == ("middle() | = Cold. | Cold.", LOOP)


@pytest.mark.parametrize("hop_arrives", [True, False])
def test_a_sub_agent_in_another_service(hop_arrives):
    caller, remote = Trace(), Trace("experts")
    remote.id = caller.id

    def call(tool):
        remote.loop(remote.agent(remote.span(caller.span(tool)) if hop_arrives else ABSENT, "expert"))

    delegating(caller, caller.agent(), "ask", call)
    top, sub = convert(caller, remote)
    assert (sub.parent_turn, sub.service, top.service, whole(sub)) == (top.id, "experts", "trips", LOOP)
    assert told(top.response) == "ask() | = Cold. | Cold."


def test_a_tool_that_asks_a_model_once_is_no_sub_agent():
    trace = Trace()
    delegating(trace, trace.agent(), "sum", lambda tool: trace.chat(tool, [user("Summarise")], says("Cold.")))
    assert len(convert(trace)) == 1


@pytest.mark.parametrize("place", ["beside", "inside", "under the tool"])
def test_a_hand_off_is_one_turn(place):
    trace, transfer = Trace(), asks("h", name="transfer_to_expert")
    root = trace.span()
    triage = trace.agent(root, "triage")
    trace.chat(triage, [user("Weather?")], transfer, {"gen_ai.system_instructions": "Route."})
    tool = trace.tool(triage, "h", "ok", "transfer_to_expert")
    expert = trace.agent({"beside": root, "inside": triage, "under the tool": tool}[place], "expert")
    prompt = [user("Weather?"), transfer, returns("h", "ok")]
    trace.chat(expert, prompt, says("Cold."), {"gen_ai.system_instructions": "Report."})
    [turn] = convert(trace)
    assert (turn.agent_name, turn.missing) == ("triage", [])
    assert told(turn.response) == "*transfer_to_expert() | = ok | Cold."
    assert [message.text.split()[-1] for message in turn.query] == ["Route.", "Report.", "Weather?"]


def test_an_agent_that_only_runs_others_answers_with_the_last_ones_words():
    trace = Trace()
    desk = trace.agent(None, "desk")
    trace.loop(trace.agent(desk, "researcher"))
    trace.chat(trace.agent(desk, "writer"), [user("Write it up")], says("It is cold."))
    top, *subs = convert(trace)
    assert whole(top) == "user: Weather? | *researcher() | = Cold. | *writer() | = It is cold. | It is cold."
    assert [sub.parent_turn for sub in subs] == [top.id] * 2


def test_a_hosted_agent_has_only_its_own_span():
    trace = Trace()
    output = [asks("c1"), returns("c1", "snow"), says("Cold.")]
    trace.agent(None, attributes={"gen_ai.input.messages": [user("Weather?")], "gen_ai.output.messages": output})
    assert whole(convert(trace)[0]) == LOOP


def test_ordinary_spans_make_nothing():
    trace = Trace()
    trace.span(trace.span(), {"http.route": "/"})
    assembly = trace.assemble()
    assert (assembly.runs, assembly.has_genai) == ([], False)


def test_a_cycle_of_parents_is_refused():
    trace = Trace()
    agent = trace.agent()
    agent.parent_span_id = trace.loop(agent)[0].span_id
    assert trace.assemble().refusal == "parent_cycle"


def test_a_cycle_beside_a_good_turn_costs_only_its_own_spans():
    trace = Trace()
    trace.loop(trace.agent())
    stray = trace.chat(None, [user("?")], says("!"))
    stray.parent_span_id = stray.span_id
    assert sorted(str(run.skip) for run in trace.assemble().runs) == ["None", "conversion_error"]


def test_a_trace_past_the_limit_is_refused_unread():
    [assembly] = assemble([([(False, bytes(MAX_TRACE_BYTES // 8 + 1))] * 8, ())], Options())
    assert assembly.refusal == "too_large"


@pytest.mark.parametrize("operation", [None, "invoke_agent", "chat", "execute_tool", "task"])
def test_a_chain_deeper_than_the_recursion_limit(operation):
    trace = Trace()
    parent = trace.agent()
    for _ in range(1500):
        parent = trace.span(parent, {"gen_ai.operation.name": operation})
    trace.loop(parent)
    assert whole(convert(trace)[-1]) == LOOP
