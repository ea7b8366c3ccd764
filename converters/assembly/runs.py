"""Decides which scopes are turns: merges wrappers and hand-offs, and finds each sub-agent's caller."""

import re
from bisect import bisect_right
from collections.abc import Set
from itertools import pairwise
from operator import attrgetter

from converters.assembly import loops
from converters.assembly.calls import ask, is_known
from converters.assembly.tree import Forest, Scope, in_time
from converters.content import messages
from converters.content.items import Said
from converters.spans import Kind, Span
from converters.values import as_text, label

HAND_OFF = re.compile(r"transfer_(back_)?to_|hand_?off", re.IGNORECASE)
# Agents that are merged into one turn beyond this many still add their work, but not their own attributes.
_MAX_HEADS = 32
# A wrapper of several turns hands them up to its parent, which would take quadratic time in a long chain of them.
_MAX_WRAPPER_DEPTH = 64
_by_start = attrgetter("start", "end")


def top_level(forest: Forest) -> tuple[list[Scope], list[Span]]:
    """The top-level turns in order, and the tools that belong to none."""
    root = forest.root
    for scope in reversed(forest.scopes):
        _settle(scope)
    _tidy_children(root)
    tops, strays = root.children, root.tools
    if root.calls:
        tops, strays = loops.rebuild(root.calls, root.tools)
        owner = {tool: loop for loop in tops for tool in loop.tools}
        for child in root.children:
            (owner[child.via].children if child.via in owner else tops).append(child)
    return (_adopt(sorted(tops, key=_by_start)) if len(tops) > 1 else tops), strays


def _settle(scope: Scope) -> None:
    """Its children are settled already."""
    if scope.heads:
        head = scope.heads[0]
        scope.is_agent = head.kind is Kind.AGENT
        scope.name = label(ask(scope.heads, "agent_name")) if head.kind is not Kind.STEP else None
        scope.start, scope.end = head.start, head.end
    if scope.calls:
        scope.first_call, scope.last_call = scope.calls[0], scope.calls[-1]
        if not scope.heads:
            scope.start, scope.end = scope.calls[0].start, scope.calls[-1].end
    if not scope.children:
        return
    _tidy_children(scope)
    direct = [child for child in scope.children if child.via is None]
    only = direct[0] if len(direct) == 1 and not scope.calls else None
    if only and scope.is_agent and only.is_agent and scope.name and only.name:
        only = None  # their names say whether they are one agent
    children, scope.children = scope.children, []
    for child in children:
        takes_over = _takes_over(child, scope)
        if takes_over or child is only or (child.via is None and _is_same_agent(child, scope)):
            _absorb(scope, child, takes_over)
        else:
            scope.children.append(child)


def _tidy_children(scope: Scope) -> None:
    children = []
    for child in scope.children:
        if not child.heads and not child.calls:  # its calls were second reports of others
            children.extend(child.children)
            _merge(scope, child, "members")
        elif child.heads and not child.is_agent and _holds_several_turns(child):
            for grandchild in child.children:
                grandchild.via = grandchild.via or child.via
            children.extend(child.children)
            _merge(scope, child, "calls", "tools", "members")
        else:
            children.append(child)
    if len(children) > 1:
        children.sort(key=_by_start)
    busy = {(child.via, child.via or child.name) for child in children if child.calls or child.children}
    scope.children = []
    for child in children:
        previous = scope.children[-1] if scope.children else None
        if _is_no_turn(child, busy):
            _merge(scope, child, "members", *(() if child.via else ("tools",)))
        elif previous and previous.via is child.via and _takes_over(child, previous):
            _absorb(previous, child, hand_off=True)
        else:
            scope.children.append(child)


def _holds_several_turns(wrapper: Scope) -> bool:
    """A workflow is one turn if it had one request. Without a sign of that it may be a whole session."""
    if wrapper.heads[0].depth >= _MAX_WRAPPER_DEPTH or (wrapper.via is not None and wrapper.calls):
        return False
    if wrapper.calls:
        several = any(later.tail.question and later.continues(earlier) for earlier, later in pairwise(wrapper.calls))
        return several and not _has_request(wrapper)
    direct = [child for child in wrapper.children if child.via is None]
    if len(direct) < 2:
        return not direct and not _has_request(wrapper)
    if wrapper.heads[0].kind is Kind.STEP:
        return True
    requests = {_request(child) for child in direct}
    shared = len(requests) == 1 and None not in requests and len({child.name for child in direct}) > 1
    return not shared and not _has_request(wrapper)


def _has_request(scope: Scope) -> bool:
    workflows = [head for head in scope.heads if head.kind is Kind.WORKFLOW]
    return bool(ask(workflows, "inputs") or ask(workflows, "question"))


def _request(scope: Scope) -> str | None:
    items = messages.read(scope.first_call.prompt, "user") if scope.first_call else []
    return next((item.text for item in reversed(items) if type(item) is Said and item.role == "user"), None)


def _is_no_turn(scope: Scope, busy: Set[tuple[Span | None, object]]) -> bool:
    if scope.via is not None and not scope.is_agent:
        # A tool that asks a model one thing is still only a tool.
        return len(scope.calls) < 2 and not scope.children and not any(t.kind is Kind.TOOL for t in scope.tools)
    if scope.calls or scope.children:
        return False
    if not scope.is_agent:
        return not (ask(scope.heads, "outputs") or ask(scope.heads, "answer")) and scope.heads[0].ending != "failed"
    # Some instrumentations put an empty agent span beside the span that holds the agent's work.
    is_empty = not scope.tools and not ask(scope.heads, "inputs") and not ask(scope.heads, "question")
    parent = scope.heads[0].parent
    return is_empty and (scope.via, scope.via or scope.name) in busy and parent is not None and parent.kind is not None


def _is_same_agent(child: Scope, parent: Scope) -> bool:
    if child.name is None:
        # A run of its own would have a request of its own, and be through with it.
        is_step = (
            child.first_call and child.last_call and (child.first_call.tail.results or child.last_call.asks_for_tools)
        )
        return bool(is_step) or not (child.is_agent or child.children)
    return child.name == parent.name or not (child.is_agent or child.children)


def ends_in_hand_off(scope: Scope) -> bool:
    last = scope.last_call
    if last is None:
        return False
    if last.outputs:
        return any(HAND_OFF.match(request.name) for request in last.requests)
    names = (getattr(ask([tool], "execution"), "name", "") for tool in scope.tools[-4:] if tool.start >= last.start)
    return any(HAND_OFF.match(name) for name in names)


def _takes_over(later: Scope, earlier: Scope) -> bool:
    """Whether control passed from one agent to the other, which then owes the answer."""
    last, first = earlier.last_call, later.first_call
    if last is None or first is None or first.start < last.start:
        return False
    if ends_in_hand_off(earlier):
        return True
    requested = {request.id for request in last.requests} - {None}
    return (
        bool(requested) and later.name != earlier.name and any(result.id in requested for result in first.tail.results)
    )


def _absorb(scope: Scope, other: Scope, hand_off: bool) -> None:
    if not hand_off and other.name and not (scope.is_agent and scope.name) and not scope.calls:
        scope.name = other.name
    scope.is_agent = scope.is_agent or (other.is_agent and (hand_off or not scope.calls))
    scope.handed_off = scope.handed_off or other.handed_off or hand_off
    scope.end = max(scope.end, other.end)
    if calls := [call for s in (scope, other) for call in (s.first_call, s.last_call) if call]:
        scope.first_call, scope.last_call = min(calls, key=_by_start), max(calls, key=_by_start)
    scope.heads = (scope.heads + other.heads)[:_MAX_HEADS]
    _merge(scope, other, "calls", "tools", "children", "members")


def _merge(scope: Scope, other: Scope, *lists: str) -> None:
    """The shorter list joins the longer, so that a deep chain takes linear time. Order is restored later."""
    for name in lists:
        shorter, longer = sorted((getattr(other, name), getattr(scope, name)), key=len)
        longer.extend(shorter)
        setattr(scope, name, longer)


def put_in_order(scope: Scope) -> None:
    if len(scope.heads) > 1:
        scope.heads.sort(key=lambda head: (head.start, -head.end, head.depth, head.id))
    scope.calls.sort(key=in_time)
    scope.tools.sort(key=in_time)
    scope.children.sort(key=_by_start)


def _adopt(tops: list[Scope]) -> list[Scope]:
    """Finds the sub-agents whose place in the tree was lost, because a tool or a hop between services has no span."""
    kept: list[Scope] = []
    outer: Scope | None = None
    starts: list[int] = []
    for scope in tops:
        if outer is not None and scope.end <= outer.end and _was_called(scope, outer, starts):
            scope.called = True
            outer.children.append(scope)
            continue
        kept.append(scope)
        if outer is None or scope.end > outer.end:
            put_in_order(outer := scope)
            starts = [call.start for call in outer.calls]
    return kept


def _was_called(scope: Scope, caller: Scope, starts: list[int]) -> bool:
    step = bisect_right(starts, scope.start) - 1
    if not 0 <= step < len(starts) - 1 or not caller.calls[step].asks_for_tools:
        return False
    if scope.name and any(request.name == scope.name for request in caller.calls[step].requests[:64]):
        return True
    answer = scope.last_call.answer if scope.last_call else None
    if answer:
        quoted = as_text([answer])[2:-2]
        values = (as_text(result.value) for result in caller.calls[step + 1].tail.results[:64] if is_known(result))
        if any(answer in value or quoted in value for value in values):
            return True
    top, callers_top = (scope.heads or scope.members)[0], (caller.heads or caller.members)[0]
    cut_off = top.lost_ancestor and top.lost_ancestor != callers_top.lost_ancestor
    return bool(scope.heads and caller.heads and cut_off)
