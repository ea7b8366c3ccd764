"""Writes a finished story as a canonical turn."""

from operator import attrgetter

from converters.assembly import labels
from converters.assembly.calls import ask, usage_of
from converters.assembly.offered import offered_tools
from converters.assembly.options import Options
from converters.assembly.outcomes import is_primary
from converters.assembly.remedy import remedy
from converters.assembly.rendering import render
from converters.assembly.stages import Staged
from converters.assembly.story import Story
from converters.assembly.tree import Scope
from converters.schema import Missing, Turn
from converters.spans import Span
from converters.values import label

_START, _END, _CUT_AT = attrgetter("start"), attrgetter("end"), attrgetter("cut_at")
_ROLE = attrgetter("role")
_OF_THE_REQUEST = (Missing.SYSTEM_PROMPT, Missing.USER_MESSAGE)


def anchor(scope: Scope) -> Span:
    """The span that stands for the turn: its outermost agent's, or the call that gave the answer."""
    return (_primary_heads(scope) or scope.calls[-1].spans)[0]


def _primary_heads(scope: Scope) -> list[Span]:
    return scope.heads if len(scope.heads) < 2 else [head for head in scope.heads if is_primary(head, scope)]


def write(scope: Scope, story: Story, trace_id: str, parent: Turn | None, options: Options) -> Staged[Turn]:
    spans, missing, heads = labels.sources(scope), story.missing, _primary_heads(scope)
    top, own = heads[0] if heads else anchor(scope), heads or scope.members
    # A remote agent has a client's span above its own.
    home = own[-1] if scope.heads and not scope.handed_off else top
    model_spans = story.calls[-1].spans if story.calls else scope.heads
    cut_at = max(map(_CUT_AT, scope.members))
    span_id = top.id.hex()
    response, lost = render(story.response, f"call_{span_id}", cut_at)
    query, lost_before = render(story.query, "call_earlier", cut_at)
    if lost or lost_before:
        missing |= lost | {what if what in _OF_THE_REQUEST else Missing.HISTORY for what in lost_before}
    yield
    definitions, complete = offered_tools(scope, story)
    continued = bool(story.calls and ask(story.calls[0].spans, "continues_response"))
    has_history = "assistant" in map(_ROLE, query)
    if continued:
        missing.add(Missing.HISTORY)
    record = {
        "id": f"{trace_id}-{span_id}",
        "trace_id": trace_id,
        "span_id": span_id,
        "parent_turn": parent and parent.id,
        "conversation_id": parent.conversation_id if parent else labels.conversation_id(spans, options),
        "agent_name": scope.name or label(ask(model_spans, "agent_name")),
        "agent_version": labels.agent_version(spans, home),
        "service": label(home.resource.get("service.name")),
        "environment": labels.environment(home),
        "model": label(ask(model_spans, "model")),
        "response_id": label(ask(model_spans, "response_id")),
        "start_time_unix_nano": min(map(_START, own)),
        "end_time_unix_nano": max(map(_END, own)),
        "usage": _usage(scope),
        "status": story.status,
        "error": story.error,
        "history_on_server": parent is None and not has_history and (continued or _is_on_server(scope, story)),
        "missing": [what for what in Missing if what in missing] if missing else [],
        "remedy": remedy(scope, story, cut_at) if missing else None,
        "tool_definitions": definitions,
        "tool_definitions_complete": complete,
        "attributes": labels.kept_attributes(spans if parent is None else scope.heads or spans[:1], options),
        "query": query,
        "response": response,
    }
    yield
    return Turn.model_validate(record)


def _is_on_server(scope: Scope, story: Story) -> bool:
    if not story.calls:
        return not scope.children
    if ask([*scope.heads[:2], story.calls[0].spans[0]], "keeps_history"):
        return True
    # A prompt of nothing but results shows that the provider supplies the rest.
    last = story.calls[-1]
    return bool(last.tail.results) and not last.last_spoken and len(last.prompt) <= len(last.tail.results) + 1


def _usage(scope: Scope) -> dict[str, int | None]:
    """A total that leaves out some of the calls would mislead, so it is given whole or not at all."""
    counts = [usage_of(call.spans) for call in scope.calls if not call.failed]
    if not counts or (None, None) in counts:
        counts = [usage_of(scope.heads)] if not scope.children else [(None, None)]
    read, written = zip(*counts, strict=True)
    return {
        "input_tokens": None if None in read else sum(read),
        "output_tokens": None if None in written else sum(written),
    }
