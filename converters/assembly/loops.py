"""Rebuilds turns from model calls and tools that no agent's span holds together."""

from bisect import bisect_right

from converters.assembly.calls import ModelCall, ask
from converters.assembly.tree import Scope, in_time
from converters.content.items import GAP, Call
from converters.spans import Kind, Span


def rebuild(calls: list[ModelCall], tools: list[Span]) -> tuple[list[Scope], list[Span]]:
    """One scope for each chain of calls that ends in an answer, and the tools that fit none."""
    loops: list[Scope] = []
    by_request: dict[str | None, Scope] = {}
    by_parent: dict[bytes, Scope] = {}
    placed: list[tuple[ModelCall, Scope]] = []
    tool_starts = sorted(tool.start for tool in tools if tool.kind is Kind.TOOL)
    for call in sorted(calls, key=in_time):
        parent = call.spans[0].parent_id
        loop = _awaiting(call, by_request)
        if loop is None:
            previous = by_parent.get(parent) or (loops[-1] if loops else None)
            loop = previous if previous and _follows(call, previous.calls[-1], tool_starts) else None
        if loop is None:
            loops.append(loop := Scope(start=call.start, first_call=call))
        loop.calls.append(call)
        loop.members.extend(call.spans)
        loop.last_call, loop.end = call, max(loop.end, call.end)
        by_parent[parent] = loop
        by_request.update((request.id, loop) for request in call.requests if request.id)
        placed.append((call, loop))

    starts, strays = [call.start for call, _ in placed], []
    for tool in tools:
        before = bisect_right(starts, tool.start) - 1
        loop = by_request.get(getattr(ask([tool], "execution"), "id", None))
        if loop is None and before >= 0 and (placed[before][0].asks_for_tools or not placed[before][0].outputs):
            loop = placed[before][1] if tool.kind is Kind.TOOL or before + 1 == len(placed) else None
        if loop is None and before + 1 < len(placed):
            loop = placed[before + 1][1]
        if loop is None:
            strays.append(tool)
        else:
            loop.tools.append(tool)
            loop.members.append(tool)
            loop.start, loop.end = min(loop.start, tool.start), max(loop.end, tool.end)
    return loops, strays


def _awaiting(call: ModelCall, by_request: dict[str | None, Scope]) -> Scope | None:
    for result in call.tail.results:
        if (loop := by_request.get(result.id)) and loop.calls[-1].answer is None:
            return loop
    return None


def _follows(call: ModelCall, previous: ModelCall, tool_starts: list[int]) -> bool:
    """For calls that no id links: retries, providers without call ids, and content that was not recorded."""
    if previous.start < call.start < previous.end - 1_000_000:
        return False
    if previous.failed:
        return call.tail.question == previous.tail.question
    if call.tail.is_cut:
        return previous.answer is None and call.spans[0].parent_id == previous.spans[0].parent_id
    if not previous.outputs and bisect_right(tool_starts, previous.start) < bisect_right(tool_starts, call.start):
        return True
    if not previous.asks_for_tools:
        return bool(call.tail.results) and previous.answer is None and (not previous.outputs or GAP in previous.outputs)
    if call.tail.results:
        return not (call.tail.results[0].id and any(request.id for request in previous.requests))
    if not call.prompt or GAP in call.prompt or (call.tail.question and call.tail.question == previous.tail.question):
        return True
    # Some loops pass results back as a user's text.
    return any(type(item) is Call for item in call.last_spoken)
