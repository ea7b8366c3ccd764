"""How long a run says to wait, and what becomes of spans that arrive after it was scored."""

from tests.converters.traces import ABSENT, Trace, asks, says, user, whole


def waits(trace, spans=None):
    return [run.wait for run in trace.assemble(spans).runs]


def test_the_wait_follows_the_progress_of_a_run():
    trace = Trace()
    agent = trace.agent(ABSENT)
    first, tool, last = trace.loop(agent)
    assert waits(trace, [first]) == waits(trace, [first, tool]) == ["open"]
    assert waits(trace, [first, tool, last]) == ["idle"]
    assert waits(trace) == ["settle"]


def test_calls_without_an_agent_settle_once_their_parent_is_there():
    trace = Trace()
    calls = trace.loop(trace.span(ABSENT), tool=False)
    assert (waits(trace, calls), waits(trace)) == (["idle"], ["settle"])


def test_a_sub_agent_waits_for_its_caller():
    trace = Trace()
    caller = trace.agent()
    asked = trace.chat(caller, [user("Ask")], asks("a", name="expert"))
    tool = trace.tool(caller, "a", "Cold.", "expert")
    expert = trace.agent(tool, "expert")
    work = [expert, *trace.loop(expert, call_id="inner")]
    assert set(waits(trace, [asked, *work])) == set(waits(trace, [tool, *work])) == {"open"}


def test_an_agent_that_handed_off_waits_for_the_next():
    trace = Trace()
    trace.chat(trace.agent(ABSENT), [user("Hi")], asks("h", name="transfer_to_expert"))
    assert waits(trace) == ["open"]


def test_a_run_whose_top_never_came_did_not_give_an_empty_answer():
    trace = Trace()
    [run] = trace.assemble(trace.loop(trace.agent())[:2]).runs
    [turn] = run.turns
    assert (turn.status, turn.missing, whole(turn)) == ("completed", ["answer"], "user: Weather? | weather() | = snow")
    assert "never arrived" in turn.remedy


def test_a_scored_run_never_makes_a_turn_again():
    trace = Trace()
    agent = trace.agent(None, attributes={"gen_ai.output.messages": [says("Cold.")]})
    first, tool, last = trace.loop(agent)
    for scored, later in (
        (trace.spans, trace.spans),
        ([first, tool, last], [agent]),
        ([first, tool], [last]),
        ([first, tool], [last, agent]),
        ([first, last], [tool]),
        ([agent, first], [last]),
    ):
        [run] = trace.assemble(scored).runs
        again = trace.assemble(later, run.footprint)
        assert (again.runs, again.late) == ([], {0: len(later)})


def test_new_turns_in_the_same_trace_are_still_scored():
    for with_agents in (True, False):
        trace = Trace()
        trace.loop(trace.agent(ABSENT) if with_agents else ABSENT)
        [run] = trace.assemble().runs
        scored = len(trace.spans)
        trace.loop(trace.agent(ABSENT) if with_agents else ABSENT, "And Rome?", "Warm.", "c2")
        again = trace.assemble(finished=run.footprint)
        assert [turn.response[-1].text for run in again.runs for turn in run.turns] == ["Warm."]
        assert again.late == {0: scored}


def test_an_ordinary_turn_leaves_one_note_and_wants_none():
    trace = Trace()
    trace.loop(trace.agent())
    assembly = trace.assemble()
    assert (len(assembly.notes), assembly.runs[0].wants, assembly.runs[0].lone) == (1, [], False)
