"""Tells one turn's story from its model calls, its tools and its agent's own span."""

from itertools import chain

from converters.assembly.answer import close, closing_words, returned_text
from converters.assembly.calls import ModelCall, ask, is_known
from converters.assembly.executions import place
from converters.assembly.outcomes import settle_calls
from converters.assembly.pairing import Entry, Pairing
from converters.assembly.query import read_query
from converters.assembly.stages import Staged
from converters.assembly.steps import own_loop, read_steps
from converters.assembly.story import Story
from converters.assembly.tree import Scope
from converters.content import messages
from converters.content.items import GAP, Call, Execution, Item, Result, Said
from converters.schema import Missing
from converters.spans import Span


def tell(scope: Scope, executions: list[Execution], told: dict[Scope, Story]) -> Staged[Story]:
    """`told` holds the stories of its sub-agents."""
    story = Story()
    # The sub-agents that it ran without a tool.
    delegates = [told[child] for child in scope.children if child.via is None and not child.called]
    closing = closing_words(scope.heads)
    story.calls = calls = own_loop(scope, closing or returned_text(scope), executions)
    yield
    query, taken = read_query(calls[0] if calls else None, scope.heads, story.missing)
    if not calls and delegates and Missing.USER_MESSAGE in story.missing:
        query, story.missing = _request_of(delegates[0]), delegates[0].missing & {Missing.USER_MESSAGE}
    if scope.handed_off:
        query = _with_later_instructions(query, calls)
    story.query = Pairing().add(query)
    yield
    pairing = Pairing()
    if taken:
        story.inherited = pairing.add(taken)
    steps = [list(story.inherited), *read_steps(calls, pairing, story.missing)]
    starts = [call.start for call in calls]
    if not any(map(is_known, chain(*steps[1:]))) and (recorded := _agents_own_record(scope.heads)):
        inherited_ids = {entry.id for entry in story.inherited if type(entry) is Call}
        repeats = any(type(entry) is Call and entry.id in inherited_ids for entry in recorded)
        steps, starts = [[] if repeats else steps[0], recorded], [0]
    elif scope.heads and pairing.unanswered:
        for item in _after_last_request(ask(scope.heads, "outputs")):
            if type(item) is Result:
                pairing.answer(item)
    yield
    if executions:
        place(steps, starts, executions)
    _flag_unseen_calls(story, steps, scope)
    story.response = [*chain(*steps)]
    close(story, scope, closing, delegates)
    settle_calls(story, scope, steps[-1])
    return story


def _request_of(delegate: Story) -> list[Item]:
    return [entry for entry in delegate.query if type(entry) is Said and entry.role in ("user", "assistant")]


def _with_later_instructions(query: list[Item], calls: list[ModelCall]) -> list[Item]:
    """Each agent that took over is bound by its own instructions, not by the first one's."""
    first = sum(1 for item in query if type(item) is Said and item.role in ("system", "developer"))
    known = {item.text for item in query if type(item) is Said}
    later: list[Item] = []
    for call in calls[1:]:
        for item in messages.read([*(ask(call.spans, "system") or ()), *call.prompt[:1]], "user"):
            if type(item) is Said and item.role in ("system", "developer") and item.text and item.text not in known:
                known.add(item.text)
                later.append(Said("system", f"After the hand-off, the next agent's instructions were:\n{item.text}"))
    return [*query[:first], *later, *query[first:]]


def _after_last_request(recorded: list[object] | None) -> list[Item]:
    items = messages.read(recorded or [], "assistant")
    requests = [index for index, item in enumerate(items) if type(item) is Said and item.role == "user"]
    return items[requests[-1] + 1 :] if requests else items


def _agents_own_record(heads: list[Span]) -> list[Entry]:
    items = _after_last_request(ask(heads, "outputs"))
    return Pairing().add(items) if GAP not in items and any(map(is_known, items)) else []


def _flag_unseen_calls(story: Story, steps: list[list[Entry]], scope: Scope) -> None:
    if len(steps) != len(story.calls) + 1:
        return
    for call, step in zip(story.calls, steps[1:], strict=True):
        if (call.outputs and GAP not in call.outputs) or call.failed or any(type(entry) is Call for entry in step):
            continue
        reason = ask(call.spans, "finish_reason")
        is_last = call is story.calls[-1]
        if "tool" in str(reason) or not (is_last or scope.tools) or not (reason or scope.heads or scope.tools):
            story.missing.add(Missing.TOOL_CALLS)
