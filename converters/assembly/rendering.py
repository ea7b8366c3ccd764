"""Writes transcript entries in the shape of canonical messages."""

from converters.assembly.pairing import Entry
from converters.content.items import UNKNOWN, Call, Result, Said
from converters.schema import Message, Missing, Part, Text, ToolCall, ToolResult
from converters.values import is_shallow

_TEXT_OF = {
    "system": Missing.SYSTEM_PROMPT,
    "developer": Missing.SYSTEM_PROMPT,
    "user": Missing.USER_MESSAGE,
    "assistant": Missing.ANSWER,
}


def render(entries: list[Entry], id_prefix: str, cut_at: int) -> tuple[list[Message], set[Missing]]:
    """The messages, and what in them was cut at `cut_at` characters or is nested too deeply to keep.

    The calls of one step share a message with the text before them, and their results follow it.
    """
    messages: list[Message] = []
    results: list[Message] = []
    parts: list[Part] = []
    lost: set[Missing] = set()
    ids: set[str] = set()
    previous: Entry | None = None
    for entry in entries:
        joins_calls = type(previous) is Call and type(entry) is Call and not entry.opens_step
        if results and not joins_calls:
            messages += results
            results = []
        if isinstance(entry, Said):
            # Only an empty answer is worth a message.
            if entry.text or (entry.text == "" and entry is entries[-1]):
                messages.append(Message(role=entry.role, content=entry.text))
                if cut_at and len(entry.text) == cut_at:
                    lost.add(_TEXT_OF[entry.role])
        elif isinstance(entry, Result):
            messages.append(_result(entry, entry.id or f"{id_prefix}_{len(messages)}", cut_at, lost))
        else:
            call_id = entry.id or f"{id_prefix}_{len(ids)}"
            while call_id in ids:
                call_id = f"{call_id}_{len(ids)}"
            ids.add(call_id)
            if type(previous) is Said and previous.role == "assistant" and previous.text:
                messages[-1].content = parts = [Text(previous.text)]
            elif not joins_calls:
                messages.append(Message(role="assistant", content=(parts := [])))
            parts.append(_call(entry, call_id, cut_at, lost))
            if entry.result is not None:
                results.append(_result(entry.result, call_id, cut_at, lost))
        previous = entry
    return messages + results, lost


def _call(call: Call, call_id: str, cut_at: int, lost: set[Missing]) -> ToolCall:
    arguments = None if call.arguments is UNKNOWN else call.arguments
    # Arguments that were cut would pass for invalid JSON from the model.
    if (type(arguments) is str and len(arguments) == cut_at > 0) or not is_shallow(arguments):
        arguments = None
        lost.add(Missing.TOOL_ARGUMENTS)
    return ToolCall(call_id, call.name, arguments, call.hosted)


def _result(result: Result, call_id: str, cut_at: int, lost: set[Missing]) -> Message:
    value = None if result.value is UNKNOWN else result.value
    if type(value) is str:
        if len(value) == cut_at > 0:
            lost.add(Missing.TOOL_RESULTS)
    elif not is_shallow(value):
        value = None
        lost.add(Missing.TOOL_RESULTS)
    part = ToolResult(value, None if result.status == "ok" else result.status)
    return Message(role="tool", tool_call_id=call_id, content=[part])
