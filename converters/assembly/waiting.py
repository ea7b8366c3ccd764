"""How long to wait for the rest of a run, and what belongs to one that was scored already."""

from collections.abc import Collection
from typing import Literal

from converters.assembly.calls import ask
from converters.assembly.outcomes import has_top
from converters.assembly.runs import ends_in_hand_off
from converters.assembly.tree import Scope
from converters.spans import Kind, Span

Wait = Literal["settle", "idle", "open"]


def busy_since(tops: list[Scope], strays: list[Span]) -> int | None:
    """The start of the earliest work whose end has not arrived. What began later may be a sub-agent of it."""
    if len(tops) < 2 and not strays:
        return None
    starts = [scope.start for scope in tops if not has_top(scope) and _is_at_work(scope)]
    return min([*starts, *(tool.start for tool in strays if tool.lost_ancestor)], default=None)


def _is_at_work(scope: Scope) -> bool:
    """Without content, a tool that ran after the last model call shows as much."""
    last = scope.last_call
    return last is not None and (last.asks_for_tools or any(tool.start > last.start for tool in scope.tools))


def wait_for(scope: Scope, busy: int | None) -> Wait:
    top = (scope.heads or scope.members)[0]
    if not top.lost_ancestor:
        return "settle"
    if busy is not None and busy <= scope.start:
        return "open"
    if not scope.heads:
        return "open" if _is_at_work(scope) else "settle" if has_top(scope) else "idle"
    if ends_in_hand_off(scope) and not any(head.ending for head in scope.heads):
        return "open"
    if ask((top, top.parent) if top.parent else (top,), "is_enclosed"):
        return "open"
    is_wrapped = scope.first_call is not None and scope.first_call.spans[0].dialects[0].wraps_agents
    return "idle" if is_wrapped and top.kind is Kind.AGENT and top.parent is None else "settle"


def mark(span_id: bytes) -> bytes:
    """Stands in a footprint for an ancestor that had not arrived.

    Its own id would not do: it may be a whole session's, and the turns that follow under it are new.
    """
    return bytes(byte ^ 0xA5 for byte in span_id)


def is_rest_of_finished(scope: Scope, finished: Collection[bytes]) -> bool:
    """Whether this is only the top, or the remaining steps, of a run that was scored when its wait ran out."""
    awaited = {span.kind for span in scope.members if mark(span.id) in finished}
    shares_parent = not scope.heads and any(mark(s.lost_ancestor or s.parent_id) in finished for s in scope.members)
    if not awaited and not shares_parent:
        return False
    if scope.first_call is None:
        return not scope.children
    starts_afresh = scope.first_call.tail.question is not None or Kind.AGENT not in awaited
    return Kind.MODEL in awaited or bool(scope.first_call.tail.results) or not starts_afresh
