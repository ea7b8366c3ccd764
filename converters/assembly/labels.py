"""Finds what a turn is filed under: its conversation, its service and the attributes that users ask for."""

from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any

from converters.assembly.calls import ask
from converters.assembly.options import Options
from converters.assembly.tree import Scope
from converters.spans import Span
from converters.values import decoded, is_shallow, label

EXPECTED_ACTIONS = "spanjudge.expected_actions"
MAX_ANCESTORS = 32
_ATTRIBUTES = attrgetter("attributes")
_ENVIRONMENT_ATTRIBUTES = ("deployment.environment.name", "deployment.environment", "langfuse.environment")
_IN_METADATA = ("conversation_id", "conversationId", "session_id", "sessionId", "thread_id", "threadId", "chatId")
CONVERSATION_ID_ATTRIBUTES = (
    "gen_ai.conversation.id",
    "session.id",
    "langfuse.session.id",
    "gen_ai.thread.id",
    "gen_ai.session.id",
    "gcp.vertex.agent.session_id",
    "conversation.id",
    *(f"{place}.{key}" for place in ("ai.telemetry.metadata", "ai.settings.context") for key in _IN_METADATA),
)


def sources(scope: Scope) -> list[Span]:
    """Where labels are looked for, in order: the agent's spans, those above it, then its model calls and tools."""
    own = (scope.calls[0].spans + scope.calls[-1].spans if scope.calls else []) + scope.tools[:1]
    above: list[Span] = []
    span = (scope.heads or own)[0].parent
    while span is not None and len(above) < MAX_ANCESTORS:
        above.append(span)
        span = span.parent
    return [*scope.heads, *above, *own] if scope.heads else [*own, *above]


def conversation_id(spans: list[Span], options: Options) -> str | None:
    resource = [spans[0].resource]
    if options.conversation_id_attributes:
        places = [*map(_ATTRIBUTES, spans), *resource]
        if found := _find(places, options.conversation_id_attributes):
            return found
    return (
        _find(map(_ATTRIBUTES, spans), CONVERSATION_ID_ATTRIBUTES)
        or _find((ask([span], "metadata") or {} for span in spans), _IN_METADATA)
        or _find(resource, CONVERSATION_ID_ATTRIBUTES)
    )


def environment(home: Span) -> str | None:
    return _find((home.resource, home.attributes), _ENVIRONMENT_ATTRIBUTES)


def agent_version(spans: list[Span], home: Span) -> str | None:
    for span in spans:
        if "gen_ai.agent.version" in span.attributes:
            return label(span.attributes["gen_ai.agent.version"])
    return label(home.resource.get("service.version"))


def kept_attributes(spans: list[Span], options: Options) -> dict[str, Any]:
    kept = {}
    for key in (EXPECTED_ACTIONS, *options.keep_attributes):
        for place in (*map(_ATTRIBUTES, spans), spans[0].resource):
            if key in place:
                value = decoded(place[key]) if key == EXPECTED_ACTIONS else place[key]
                kept[key] = value if is_shallow(value) else None
                break
    return kept


def _find(places: Iterable[dict[str, Any]], keys: Sequence[str]) -> str | None:
    for place in places:
        for key in keys:
            if key in place and (found := label(place[key])):
                return found
    return None
