"""Walks a trace's span tree once, and sorts its model calls and tools by the agent that made them."""

from collections import defaultdict
from collections.abc import Collection
from operator import attrgetter

from msgspec import Struct

from converters.assembly.calls import ModelCall, duplicates
from converters.spans import Kind, Span

in_time = attrgetter("start", "end", "id")
# Python 3.11 is slow to look up an enum's members.
_MODEL, _STEP, _ASIDE = Kind.MODEL, Kind.STEP, Kind.ASIDE
_TOOLS, _RUNS = (Kind.TOOL, Kind.RETRIEVAL), (Kind.AGENT, Kind.WORKFLOW)


class Scope(Struct, eq=False):
    """The work of one agent, or of something that may turn out to be one."""

    # The agent's own spans. None where its work was rebuilt from model calls alone.
    heads: list[Span] = []
    calls: list[ModelCall] = []
    tools: list[Span] = []
    children: list["Scope"] = []
    # Every span that belongs to it and to none of its children.
    members: list[Span] = []
    # The tool whose span it ran under.
    via: Span | None = None
    name: str | None = None
    is_agent: bool = False
    # For a sub-agent: its caller's model asked for it, though no span says so.
    called: bool = False
    handed_off: bool = False
    first_call: ModelCall | None = None
    last_call: ModelCall | None = None
    start: int = 0
    end: int = 0


class Forest(Struct):
    # What is under no agent. Its children are the outermost scopes.
    root: Scope
    # Parents before their children.
    scopes: list[Scope] = []
    # Spans nested in a tool's span that tell of the same call, such as an MCP client's and server's.
    inner_tools: dict[Span, list[Span]] = {}
    late: list[Span] = []
    in_cycle: list[Span] = []


def grow(spans: dict[bytes, Span], finished: Collection[bytes]) -> Forest:
    """A loop and no recursion, because chains of spans can be thousands deep."""
    root = Scope()
    forest = Forest(root)
    children: dict[bytes, list[Span]] = defaultdict(list)
    stack: list[tuple[Span, Scope, Span | None, list[Span] | None, bool]] = []
    for span in sorted(spans.values(), key=in_time, reverse=True):
        if (parent_id := span.parent_id) in spans:
            span.parent = spans[parent_id]
            children[parent_id].append(span)
        else:
            span.lost_ancestor = parent_id
            stack.append((span, root, None, None, False))

    groups: list[tuple[Scope, list[Span]]] = []
    bare: dict[Span | None, Scope] = {}
    while stack:
        span, scope, tool, group, aside = stack.pop()
        if finished and (span.id in finished or span.parent_id in finished):
            _take_subtree(span, children, forest.late)
            continue
        kind = None if aside else span.kind
        if kind is _MODEL:
            if tool is not None:
                if tool not in bare:
                    bare[tool] = _open(forest, scope, tool, [])
                scope, tool, group = bare[tool], None, None
            if group is None:
                groups.append((scope, group := []))
            group.append(span)
        elif kind in _TOOLS:
            if tool in bare:  # a sub-agent without a span of its own
                scope, tool = bare[tool], None
            if tool is None:
                scope.tools.append(tool := span)
            else:
                forest.inner_tools.setdefault(tool, []).append(span)
        elif kind in _RUNS or (kind is _STEP and _is_top(span, scope is root, tool)):
            scope, tool, group = _open(forest, scope, tool, [span]), None, None
        scope.members.append(span)
        for child in children.pop(span.id, ()):
            child.depth, child.lost_ancestor = span.depth + 1, span.lost_ancestor
            stack.append((child, scope, tool, group, aside or kind is _ASIDE))

    for unreached in children.values():
        forest.in_cycle += unreached
    _place_calls(groups, root)
    return forest


def _is_top(step: Span, outside: bool, tool: Span | None) -> bool:
    """A step whose parent has not arrived is more likely a part of a run than the whole of one."""
    if tool is not None:
        return True
    return outside and (step.parent.kind is None if step.parent else not step.parent_id)


def _open(forest: Forest, parent: Scope, via: Span | None, heads: list[Span]) -> Scope:
    scope = Scope(heads, via=via)
    parent.children.append(scope)
    forest.scopes.append(scope)
    return scope


def _take_subtree(top: Span, children: dict[bytes, list[Span]], taken: list[Span]) -> None:
    stack = [top]
    while stack:
        taken.append(span := stack.pop())
        stack.extend(children.pop(span.id, ()))


def _place_calls(groups: list[tuple[Scope, list[Span]]], root: Scope) -> None:
    placed: dict[ModelCall, Scope] = {}
    loose = set()
    for scope, group in groups:
        for spans in _distinct(group) if len(group) > 2 else (group,):
            placed[call := ModelCall(spans)] = scope
            if scope is root or (scope.heads and scope.heads[0].kind is _STEP):
                loose.add(call)
    calls = sorted(placed, key=in_time)
    copies = duplicates(calls, loose)
    for call in calls:
        if call not in copies:
            placed[call].calls.append(call)


def _distinct(group: list[Span]) -> list[list[Span]]:
    """Nested model spans are one call, unless the outer one wraps a whole loop of them."""
    outer = {span.parent for span in group}
    inner = sorted((span for span in group[1:] if span not in outer and span.ending is None), key=in_time)
    return [[span] for span in inner] if len(inner) > 1 and inner[0].end <= inner[1].start else [group]
