"""Turns a row's items into canonical messages, and says what they leave unknown."""

import re
from collections import defaultdict, deque
from collections.abc import Collection

from converters.content.items import UNKNOWN, Call, Item, Result, Said
from converters.content.parts import presume_good
from converters.schema import Message, Missing, Text, ToolCall, ToolResult
from converters.values import as_text

# Foundry's service runs these itself, so rows call them without defining them.
_BUILT_IN = {
    "azure_ai_search",
    "azure_fabric",
    "bing_custom_search",
    "bing_grounding",
    "browser_automation",
    "code_interpreter",
    "code_interpreter_call",
    "computer_call",
    "fabric_dataagent",
    "file_search",
    "sharepoint_grounding",
    "web_search",
}


def pair(items: list[Item], defined: Collection[str], tool_errors: re.Pattern[str] | None) -> None:
    """Give each call an id and its result. Ids may be reused or absent, so a result answers the oldest match."""
    waiting: defaultdict[tuple[str, str | None], deque[Call]] = defaultdict(deque)
    for position, item in enumerate(items):
        if type(item) is Call:
            item.id = item.id or f"unnamed_{position}"
            item.hosted |= item.name in _BUILT_IN and item.name not in defined
            for key in (("id", item.id), ("name", item.name), ("name", None)):
                waiting[key].append(item)
        elif type(item) is Result:
            calls = waiting[("id", item.id) if item.id else ("name", item.name)]
            while calls and calls[0].result:
                calls.popleft()
            if calls:
                calls[0].result, item.id = item, calls[0].id
            presume_good(item)
            if tool_errors and item.status in (None, "ok") and item.value is not UNKNOWN:
                item.status = "failed" if tool_errors.search(as_text(item.value)) else "ok"
        elif type(item) is Said and item.role == "user":
            waiting.clear()


def unknown_in(graded: list[Item]) -> set[Missing]:
    missing = set()
    # The calls that the row ends on have yet to run, so no result of theirs is missing.
    ran = len(graded)
    while ran and type(graded[ran - 1]) is Call:
        ran -= 1
    for position, item in enumerate(graded):
        if type(item) is Call:
            if item.arguments is UNKNOWN:
                missing.add(Missing.TOOL_ARGUMENTS)
            if item.result is None and position < ran:
                missing.update((Missing.TOOL_RESULTS,) if item.hosted else (Missing.TOOL_RESULTS, Missing.TOOL_STATUS))
        elif type(item) is Result:
            if item.value is UNKNOWN:
                missing.add(Missing.TOOL_RESULTS)
            if item.status is None:
                missing.add(Missing.TOOL_STATUS)
    # A row does not say whether the run ended there or only the recording did.
    if graded and type(graded[-1]) is not Said:
        missing.add(Missing.ANSWER)
    return missing


def canonical(items: list[Item]) -> list[Message]:
    built: list[Message] = []
    for item in items:
        if type(item) is Said:
            built.append(Message(role=item.role, content=item.text or ""))
        elif type(item) is Result:
            value = None if item.value is UNKNOWN else item.value
            result = ToolResult(tool_result=value, status=None if item.status == "ok" else item.status)
            built.append(Message(role="tool", tool_call_id=item.id, content=[result]))
        elif type(item) is Call:
            if not built or built[-1].role != "assistant":
                built.append(Message(role="assistant", content=[]))
            last = built[-1]
            if isinstance(last.content, str):
                last.content = [Text(text=last.content)] if last.content else []
            arguments = None if item.arguments is UNKNOWN else item.arguments
            last.content.append(
                ToolCall(tool_call_id=item.id or "", name=item.name, arguments=arguments, hosted=item.hosted)
            )
    return built
