"""Gathers the tools that a turn's models were offered, and decides whether that list is whole."""

from converters.assembly.calls import ask
from converters.assembly.story import Story
from converters.assembly.tree import Scope
from converters.content.definitions import read_definition, read_toolset
from converters.content.items import Call
from converters.schema import Missing, ToolDefinition


def offered_tools(scope: Scope, story: Story) -> tuple[list[ToolDefinition], bool]:
    lists = [listed for head in scope.heads if (listed := ask((head,), "tools"))]
    whole, agent_has_list = True, bool(lists)
    for call in story.calls:
        if not (listed := ask(call.spans, "tools")):
            whole = whole and (agent_has_list or not call.requests)
        elif listed not in lists[-1:]:
            lists.append(listed)
    offered: dict[str, ToolDefinition] = {}
    for toolset in map(read_toolset, lists):
        whole = whole and toolset.whole
        for tool in toolset.tools:
            if tool.name not in offered or tool.parameters:
                offered[tool.name] = tool
    whole = whole and bool(offered)

    undefined = [
        call
        for call in story.response
        if type(call) is Call and not call.hosted and not (call.name in offered and offered[call.name].parameters)
    ]
    if undefined:
        unlisted = [call for call in undefined if call.name not in offered]
        whole = whole and not (unlisted and story.inherited) and not any(map(_was_on_offer, unlisted))
        _describe_from_spans(offered, {call.name for call in undefined}, scope)
        if not whole and any(call.name not in offered for call in unlisted):
            story.missing.add(Missing.TOOL_DEFINITIONS)
    return list(offered.values()), whole


def _was_on_offer(call: Call) -> bool:
    """A tool that ran well, or that code and not the model chose, is no invention of the model's."""
    return call.execution is not None and (call.execution.ending is None or not call.requested)


def _describe_from_spans(offered: dict[str, ToolDefinition], names: set[str], scope: Scope) -> None:
    for tool in scope.tools:
        name = getattr(ask((tool,), "execution"), "name", None)
        if name in names and any((said := ask((tool,), "definition") or {}).values()):
            names.remove(name)
            described = read_definition({**said, "name": name})
            if described and (described.parameters or name not in offered or not offered[name].description):
                offered[name] = described
