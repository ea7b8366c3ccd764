"""Writes transcript entries in the shape of canonical messages."""

from typing import Any

from converters.assembly.pairing import Entry
from converters.content.items import UNKNOWN, Call, Said
from converters.schema import Missing
from converters.values import is_shallow


def render(entries: list[Entry], missing: set[Missing], cut_at: int, prefix: str, in_history: bool) -> list[Any]:
    """Each run of calls shares a message with the text before it, and its results follow."""
    found: list[Any] = []
    parts: list[Any] = []
    results: list[Any] = []
    ids: set[str] = set()
    joinable = False

    def checked(value: Any, what: Missing) -> Any:
        is_cut = cut_at and type(value) is str and len(value) == cut_at
        is_deep = not is_shallow(value)
        if is_cut or is_deep:
            missing.add(Missing.HISTORY if in_history and what not in _OF_QUERY else what)
        return None if value is UNKNOWN or is_deep or (is_cut and what is Missing.TOOL_ARGUMENTS) else value

    for entry in entries:
        if results and (type(entry) is not Call or entry.opens_step):
            found += results
            results = []
        if type(entry) is Said:
            parts, joinable = [], False
            if entry.text or (entry.text is not None and entry is entries[-1]):
                text = checked(entry.text, _TEXT_OF[entry.role]) if cut_at else entry.text
                found.append({"role": entry.role, "content": text})
                joinable = entry.role == "assistant"
            continue
        call_id = entry.id or f"{prefix}_{len(ids)}"
        if type(entry) is Call:
            while call_id in ids:
                call_id = f"{call_id}_{len(ids)}"
            ids.add(call_id)
            if joinable:
                found[-1]["content"] = parts = [{"type": "text", "text": found[-1]["content"]}]
            elif not parts or entry.opens_step:
                found.append({"role": "assistant", "content": (parts := [])})
            joinable = False
            arguments = checked(entry.arguments, Missing.TOOL_ARGUMENTS)
            parts.append(
                {
                    "type": "tool_call",
                    "tool_call_id": call_id,
                    "name": entry.name,
                    "arguments": arguments,
                    "hosted": entry.hosted,
                }
            )
        else:
            parts, joinable = [], False
        if (result := entry.result if isinstance(entry, Call) else entry) is not None:
            status = None if result.status == "ok" else result.status
            part = {"type": "tool_result", "tool_result": checked(result.value, Missing.TOOL_RESULTS), "status": status}
            results.append({"role": "tool", "tool_call_id": call_id, "content": [part]})
    return found + results


_OF_QUERY = (Missing.SYSTEM_PROMPT, Missing.USER_MESSAGE)
_TEXT_OF = {
    "system": Missing.SYSTEM_PROMPT,
    "developer": Missing.SYSTEM_PROMPT,
    "user": Missing.USER_MESSAGE,
    "assistant": Missing.ANSWER,
}
