"""Reads chat messages by their shape: the conventions' parts, or a provider's or a framework's own."""

from typing import Any

from converters.content.items import GAP, UNKNOWN, Call, Item, Result, Role, Said
from converters.content.parts import HIDDEN, RESULT_TYPES, read_call, read_part, read_result
from converters.values import as_text, decoded, label, loads

_ROLES: dict[Any, Role] = {
    **dict.fromkeys(("system", "SystemMessage"), "system"),
    "developer": "developer",
    **dict.fromkeys(("user", "human", "HumanMessage"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "agent", "chatbot", "AIMessage", "AIMessageChunk"), "assistant"),
}
_TOOL_ROLES = ("tool", "function", "ToolMessage")


def read(messages: list[Any], role: Role) -> list[Item]:
    """`role` is for messages that name none. A message that cannot be read becomes a gap."""
    items: list[Item] = []
    for message in messages:
        try:
            if type(message) is dict and "parts" in message and (item := _read_common(message)):
                items.append(item)
            else:
                _read(message, role, items)
        except (AttributeError, LookupError, TypeError):
            items.append(GAP)
    return items


def read_tail(messages: list[Any]) -> tuple[list[Any], list[Item]]:
    """The assistant's last message in a prompt, unread, and the items that follow it."""
    tail: list[Item] = []
    for message in reversed(messages):
        if type(message) is dict and message.get("role") == "assistant":
            return [message], tail[::-1]
        items = read([message], "user")
        for item in items:
            if type(item) is Call or (type(item) is Said and item.role == "assistant"):
                return [message], tail[::-1]
        tail += items[::-1]
    return [], tail[::-1]


def from_last_reply(text: str) -> list[Any] | None:
    """The end of a JSON array of messages. From any brace but a whole message's, the rest is not an array's end."""
    if (at := text.rfind('"assistant"')) < 0:
        return None
    try:
        found = loads("[" + text[text.rfind("{", 0, at) :])
    except ValueError:
        return None
    return found if found and type(found[0]) is dict and found[0].get("role") == "assistant" else None


def find(value: Any, *keys: str) -> list[Any] | None:
    """The messages in a request, a response or a framework's state, looking through the given keys."""
    for _ in range(4):
        if type(value) is list and len(value) == 1 and (type(value[0]) is list or not _is_message(value[0])):
            value = value[0]
        elif type(value) is dict and not _is_message(value):
            value = next((value[key] for key in keys if value.get(key)), None)
    if type(value) is dict:
        value = [value]
    return value if type(value) is list and any(map(_is_message, value)) else None


def _is_message(value: Any) -> bool:
    if type(value) is list:
        return len(value) == 2 and type(value[0]) is str and value[0] in _ROLES
    if type(value) is not dict:
        return False
    kind = str(value.get("type"))
    return (
        ("role" in value and not value.keys().isdisjoint(("content", "parts", "tool_calls", "blocks")))
        or (kind in _ROLES or kind in _TOOL_ROLES)
        or kind.endswith(("_call", "_call_output"))
        or (kind == "constructor" and str(value.get("id")).endswith(("Message']", "MessageChunk']")))
        or (type(value.get("message")) is dict and _is_message(value["message"]))
    )


def _unwrapped(message: dict[str, Any]) -> dict[str, Any]:
    if type(inner := message.get("message")) is dict:  # a choice or a generation
        return _unwrapped(inner)
    if "lc" in message and type(inner := message.get("kwargs")) is dict:
        return {"type": message["id"][-1], **inner}
    if type(inner := message.get("data")) is dict and "content" in inner:
        return {"type": message.get("type"), **inner}
    if type(inner := message.get("content")) is dict and "parts" in inner:  # a Gemini candidate
        return {"role": inner.get("role") or message.get("role"), "parts": inner["parts"] or []}
    return message


def _read(message: Any, default: Role, items: list[Item]) -> None:
    if type(message) is not dict:
        if type(message) is list and _is_message(message):
            _read({"role": message[0], "content": message[1]}, default, items)
        else:
            items.append(Said(default, message) if type(message) is str and message not in HIDDEN else GAP)
        return
    if "parts" not in message:
        message = _unwrapped(message)
    named = message.get("role") or message.get("type")
    role = _ROLES.get(named) or _ROLES.get(str(named).lower())
    content = message.get("parts", UNKNOWN)
    if content is UNKNOWN:
        content = message.get("content", message.get("blocks", UNKNOWN))
    if role is None:
        if named in _TOOL_ROLES and not _holds_results(content):
            items.append(result := read_result(message, content))
            result.blank = content is UNKNOWN and result.id is not None
            return
        if named and "role" not in message and named != "message":  # an item of the Responses API
            _read_content([message], "assistant" if named != "text" else default, items)
            return
        role = "user" if named in _TOOL_ROLES else default

    first = len(items)
    if type(content) is list:
        _read_content(content, role, items)
    elif content is not UNKNOWN and content is not None:
        items.append(GAP if content in HIDDEN else Said(role, as_text(content)))
    if "parts" not in message:
        if type(refusal := message.get("refusal")) is str and refusal:
            items.append(Said(role, refusal))
        _read_calls(message, items, first)
    # A user's message may hold nothing but an approval.
    if len(items) == first and named not in _TOOL_ROLES and (role == "assistant" or content is UNKNOWN or not content):
        items.append(Said(role, None if content is UNKNOWN or not content else ""))


def _read_common(message: dict[str, Any]) -> Item | None:
    """Most messages are one part in the conventions' form, and need no search for their shape."""
    try:
        [part] = parts = message["parts"]
        kind = part["type"] if type(parts) is list else None
        if kind == "text" and type(text := part["content"]) is str and text not in HIDDEN:
            return Said(_ROLES[message["role"]], text)
        if kind == "tool_call" and "content" not in part:
            if len(part) == 4 and type(arguments := part["arguments"]) is dict:
                return Call(label(part["id"]), label(part["name"]) or "", arguments)
            return read_call(part)
        if kind == "tool_call_response":
            if type(text := part["response"]) is str and len(part) == 3 and text not in HIDDEN:
                return Result(label(part["id"]), None, text)
            return read_result(part, text)
    except (LookupError, TypeError, ValueError):
        pass
    return None


def _holds_results(content: Any) -> bool:
    return type(content) is list and any(
        type(part) is dict
        and (part.get("type") in RESULT_TYPES or not part.keys().isdisjoint(("toolResult", "function_response")))
        for part in content
    )


def _read_content(parts: list[Any], role: Role, items: list[Item]) -> None:
    # Providers cut an answer into parts at citations and chunks, so its parts join with nothing between.
    glue, texts = "" if role == "assistant" else "\n", []
    for part in parts:
        found = part if type(part) is str else read_part(part, role)
        if isinstance(found, str):
            texts.append(found)
        elif found:
            if texts:
                items.append(Said(role, glue.join(texts)))
                texts = []
            items.extend(found)
    if texts:
        items.append(Said(role, glue.join(texts)))


def _read_calls(message: dict[str, Any], items: list[Item], first: int) -> None:
    listed = [
        *(decoded(message.get("tool_calls") or message.get("toolCalls")) or ()),
        *(message.get("invalid_tool_calls") or ()),
        *([message["function_call"]] if message.get("function_call") else ()),
    ]
    if listed:
        # Some frameworks list each call among the content's blocks as well.
        known = {item.id for item in items[first:] if type(item) is Call or type(item) is Result} - {None}
        items.extend(call for call in map(read_call, listed) if call.id not in known)
