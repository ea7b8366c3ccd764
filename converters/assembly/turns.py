"""Writes a finished story as a canonical turn."""

from converters.assembly import labels
from converters.assembly.calls import ask, usage_of
from converters.assembly.options import Options
from converters.assembly.outcomes import has_top, is_primary
from converters.assembly.rendering import render
from converters.assembly.story import Story
from converters.assembly.tree import Scope
from converters.content.definitions import Toolset, read_definition, read_toolset
from converters.content.items import Call
from converters.schema import Missing, ToolDefinition, Turn
from converters.spans import Span
from converters.values import label


def anchor(scope: Scope) -> Span:
    """The span that stands for the turn: its outermost agent's, or the call that gave the answer."""
    return next((head for head in scope.heads if is_primary(head, scope)), None) or scope.calls[-1].spans[0]


def write(scope: Scope, story: Story, trace_id: str, parent: Turn | None, options: Options) -> Turn:
    top, spans, missing = anchor(scope), labels.sources(scope), story.missing
    own = [head for head in scope.heads if is_primary(head, scope)] or scope.members
    model_spans = story.calls[-1].spans if story.calls else scope.heads
    cut_at = max((span.cut_at for span in scope.members), default=0)
    response = render(story.response, missing, cut_at, f"call_{top.id.hex()}", in_history=False)
    query = render(story.query, missing, cut_at, "call_earlier", in_history=True)
    definitions, complete = _definitions(scope, story)
    continued = bool(story.calls and ask(story.calls[0].spans, "continues_response"))
    if continued:
        missing.add(Missing.HISTORY)
    return Turn.model_validate(
        {
            "id": f"{trace_id}-{top.id.hex()}",
            "trace_id": trace_id,
            "span_id": top.id.hex(),
            "parent_turn": parent and parent.id,
            "conversation_id": parent.conversation_id if parent else labels.conversation_id(spans, options),
            "agent_name": scope.name or label(ask(model_spans, "agent_name")),
            "agent_version": labels.agent_version(spans),
            "service": label(top.resource.get("service.name")),
            "environment": labels.environment(spans),
            "model": label(ask(model_spans, "model")),
            "response_id": label(ask(model_spans, "response_id")),
            "start_time_unix_nano": min(span.start for span in own),
            "end_time_unix_nano": max(span.end for span in own),
            "usage": _usage(scope),
            "status": story.status,
            "error": story.error,
            "history_on_server": parent is None and (continued or _is_on_server(scope, story)),
            "missing": [what for what in Missing if what in missing] if missing else [],
            "remedy": _remedy(scope, story, cut_at) if missing else None,
            "tool_definitions": definitions,
            "tool_definitions_complete": complete,
            "attributes": labels.kept_attributes(spans if parent is None else scope.heads or spans[:1], options),
            "query": query,
            "response": response,
        }
    )


def _is_on_server(scope: Scope, story: Story) -> bool:
    if not story.calls:
        return not scope.children
    if ask([*scope.heads[:2], story.calls[0].spans[0]], "keeps_history"):
        return True
    # A prompt of nothing but results shows that the provider supplies the rest.
    last = story.calls[-1]
    return bool(last.results) and len(last.prompt) <= len(last.results) + 1 and not last.last_spoken


def _usage(scope: Scope) -> dict[str, int | None]:
    """A total that leaves out some of the calls would mislead, so it is given whole or not at all."""
    counts = [usage_of(call.spans) for call in scope.calls if not call.failed]
    if not counts or (None, None) in counts:
        counts = [usage_of(scope.heads)] if not scope.children else [(None, None)]
    read, written = [pair[0] for pair in counts], [pair[1] for pair in counts]
    return {
        "input_tokens": None if None in read else sum(filter(None, read)),
        "output_tokens": None if None in written else sum(filter(None, written)),
    }


def _definitions(scope: Scope, story: Story) -> tuple[list[ToolDefinition], bool]:
    offered: dict[str, ToolDefinition] = {}
    whole, previous = True, None
    shared = ask(scope.heads, "tools")
    if shared:
        offered = {tool.name: tool for tool in read_toolset(shared).tools}
    for call in story.calls or [None]:
        listed = (call and ask(call.spans, "tools")) or shared
        if not listed:
            whole = whole and not (call and call.requests)
        elif listed != previous:
            toolset: Toolset = read_toolset(previous := listed)
            whole = whole and toolset.whole
            offered.update({tool.name: tool for tool in toolset.tools if tool.parameters or tool.name not in offered})
    whole = whole and bool(offered)

    calls = [entry for entry in story.response if type(entry) is Call and not entry.hosted]
    undefined = {call.name for call in calls if call.name not in offered or not offered[call.name].parameters}
    if undefined:
        # A tool that ran was on offer, whatever the list says.
        ran = (call for call in calls if call.execution and call.execution.ending is None)
        whole = whole and all(call.name in offered for call in ran) and not story.inherited
        for tool in scope.tools:
            name = getattr(ask([tool], "execution"), "name", None)
            if name in undefined and any((said := ask([tool], "definition") or {}).values()):
                described = read_definition({**said, "name": name})
                if described and (described.parameters or name not in offered or not offered[name].description):
                    offered[name] = described
        if not whole and any(name not in offered for name in undefined):
            story.missing.add(Missing.TOOL_DEFINITIONS)
    return list(offered.values()), whole


def _remedy(scope: Scope, story: Story, cut_at: int) -> str | None:
    missing, advice = story.missing, []
    stopped = story.status != "completed"
    if cut_at:
        advice.append("Raise or unset OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT and OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT.")
    elif any(span.dropped for span in scope.members):
        advice.append("Raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT and OTEL_SPAN_EVENT_COUNT_LIMIT from 128.")
    elif Missing.USER_MESSAGE in missing and not (story.inherited and story.answer):
        dialects = [span.dialects[0] for span in (*scope.heads, *(story.calls[0].spans if story.calls else ()))]
        advice.append(next((d for d in dialects if type(d).__base__ is not object), dialects[0]).remedy)
    elif Missing.ANSWER in missing and not stopped and not has_top(scope):
        advice.append("The end of the run never arrived: flush the tracer provider before the process exits.")
    elif Missing.HISTORY in missing or Missing.USER_MESSAGE in missing:
        advice.append("Set gen_ai.conversation.id, so that the history that the provider keeps can be restored.")
    if Missing.TOOL_STATUS in missing and not scope.tools:
        advice.append("Run each tool in an execute_tool span, whose status says whether it failed.")
    if Missing.TOOL_DEFINITIONS in missing:
        advice.append("Record gen_ai.tool.definitions on the agent's or the model's span.")
    return " ".join(advice) or None
