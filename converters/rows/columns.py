"""Reads the columns that hold messages, calls and tool definitions. Foundry's own shapes are handled here."""

import re
from typing import Any

from converters.content import messages
from converters.content.definitions import Toolset, read_toolset
from converters.content.items import GAP, UNKNOWN, Call, Item, Result, Role, Said
from converters.content.parts import read_call, read_part, read_result
from converters.rows.cells import RowError, structure
from converters.values import as_text, label

_ROLES = {"system", "developer", "user", "assistant", "tool", "function", "human", "ai", "model", "agent"}
_FOUNDRY_CALLS = ("tool_call", "openapi_call")
_FOUNDRY_RESULTS = ("tool_result", "function_call_output", "openapi_call_output")
_STATUSES: dict[str, Any] = {
    **dict.fromkeys(("failed", "error", "incomplete"), "failed"),
    **dict.fromkeys(("completed", "success", "ok"), "ok"),
    "denied": "denied",
}
# The parts that no reader of the conversation saw. To pass over any other would be to misread the row.
_UNSEEN_PART = re.compile("reasoning|thinking|approval|mcp_list_tools|step-start|source|citation")
# An answer may well be JSON, so only what names a chat role or a call is taken for messages.
_OPENS_STRUCTURE = re.compile(r"\s*(\[\s*)?\{")
_NAMES_MESSAGE = re.compile(
    r"""["'](role["']\s*:\s*["'](system|developer|user|assistant|tool)|type["']\s*:\s*["']function_call)["']"""
)


def as_messages(value: Any, column: str) -> list[Any] | str:
    """What `query` or `response` holds: a list of messages, or text."""
    listed = value
    if isinstance(value, str):
        if not (_OPENS_STRUCTURE.match(value) and _NAMES_MESSAGE.search(value)):
            return value
        listed = structure(value, column)
    elif isinstance(value, list | tuple) and (not value or any(type(m) is dict and "role" in m for m in value)):
        return list(value)
    listed = listed if isinstance(listed, list | tuple) else [listed]
    return list(listed) if any(map(_is_message, listed)) else as_text(value)


def read_messages(value: Any, column: str) -> list[Item]:
    listed = structure(value, column)
    if not isinstance(listed, list | tuple):
        raise RowError(f"{column} must be a list of messages")
    items: list[Item] = []
    for number, message in enumerate(listed, 1):
        try:
            found = _read_message(message)
        except (AttributeError, LookupError, TypeError):
            found = [GAP]
        if GAP in found or any(type(item) is Call and not item.name for item in found):
            raise RowError(
                f"message {number} of {column} cannot be read: it needs a role (system, developer, user, assistant "
                "or tool) and content, and a tool call needs a name"
            )
        if "role" in message:
            _keep_apart(items, found)
        items += found
    return items


def _keep_apart(items: list[Item], following: list[Item]) -> None:
    """Calls side by side count as made at once, so an empty text opens the next step."""
    if items and following and type(items[-1]) is Call and type(following[0]) is Call:
        items.append(Said("assistant", None))


def read_text_or_messages(value: list[Any] | str, column: str, role: Role) -> list[Item]:
    return [Said(role, value)] if isinstance(value, str) else read_messages(value, column)


def read_calls(value: Any) -> list[Item]:
    """Foundry's `tool_calls` column, where a call may carry its result."""
    listed = structure(value, "tool_calls") or []
    items: list[Item] = []
    for entry in listed if isinstance(listed, list) else [listed]:
        if not isinstance(entry, dict) or not (call := read_call(_flat_call(entry))).name:
            raise RowError("tool_calls must be a list of calls, each with a name")
        _keep_apart(items, [call])
        items.append(call)
        if "tool_result" in entry:
            items.append(_foundry_result(entry, "tool_result", call.id))
    return items


def read_definitions(value: Any) -> Toolset:
    if (listed := structure(value, "tool_definitions")) is None:
        return Toolset((), whole=False)
    entries = []
    for entry in listed if isinstance(listed, list) else [listed]:
        operations = entry.get("functions") if isinstance(entry, dict) else None
        entries += operations if isinstance(operations, list) else [entry]
    toolset = read_toolset(entries)
    if not toolset.tools and not toolset.whole and not any(type(e) is dict and "type" in e for e in entries):
        raise RowError("tool_definitions must be a list of tools, each with a name")
    # An OpenAPI tool that lists no operations may have any.
    unlisted = any(type(entry) is dict and entry.get("type") == "openapi" for entry in entries)
    return Toolset(toolset.tools, toolset.whole and not unlisted)


def _is_message(value: Any) -> bool:
    if type(value) is not dict:
        return False
    if "role" in value:
        known = str(value["role"]).lower() in _ROLES
        return known and not value.keys().isdisjoint(("content", "parts", "tool_calls", "function_call", "refusal"))
    kind = str(value.get("type"))
    return kind in ("message", "reasoning") or kind.startswith("mcp_") or kind.endswith(("_call", "_call_output"))


def _read_message(message: Any) -> list[Item]:
    if type(message) is dict and type(role := message.get("role")) is str and role not in _ROLES:
        message = message | {"role": role.strip().lower()}
    if not _is_message(message):
        return [GAP]
    content = message.get("content")
    if type(content) is dict and "type" in content and message.get("role") != "tool":
        content = [content]
    if type(content) is not list:
        return messages.read([message], "assistant")
    kinds = [part.get("type") if type(part) is dict else None for part in content]
    if "mcp_approval_response" in kinds:
        return []
    if any(kind in _FOUNDRY_RESULTS and kind in part for kind, part in zip(kinds, content, strict=True)):
        return [item for part in content for item in _read_beside_results(part, message)]
    if message.get("role") not in ("tool", "function"):  # a tool's list is its own data
        for kind, part in zip(kinds, content, strict=True):
            if (
                kind
                and kind not in _FOUNDRY_CALLS
                and read_part(part, "user") is None
                and not _UNSEEN_PART.search(kind)
            ):
                raise RowError(f"a message has a part of the unknown type {kind[:40]!r}")
    parts = [_flat_call(part) if kind in _FOUNDRY_CALLS else part for kind, part in zip(kinds, content, strict=True)]
    items = messages.read([message | {"content": parts}], "assistant")
    for item in items:
        if type(item) is Result:
            item.id = item.id or label(message.get("tool_call_id"))
    return items


def _read_beside_results(part: dict[str, Any], message: dict[str, Any]) -> list[Item]:
    if (kind := part.get("type")) in _FOUNDRY_RESULTS and kind in part:
        return [_foundry_result(part, kind, label(message.get("tool_call_id")))]
    return _read_message(message | {"content": [part]})


def _flat_call(part: dict[str, Any]) -> dict[str, Any]:
    nested = part.get("tool_call")
    return part | (nested if type(nested) is dict else {}) | {"type": "tool_call"}


def _foundry_result(part: dict[str, Any], key: str, call_id: str | None) -> Result:
    result = read_result(part, part.get(key, UNKNOWN))
    result.id = result.id or call_id
    result.status = _STATUSES.get(str(part.get("status")).strip().lower(), result.status)
    result.flags_only_failure = not part.get("status")
    return result
