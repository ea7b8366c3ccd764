"""Reads one part of a message: text, a tool call or result, a hosted tool's work, or an attachment."""

import re
from typing import Any, Literal

from converters.content.items import GAP, UNKNOWN, Call, Item, Result, Role, Said
from converters.values import as_text, decoded, label, mapping

# What instrumentations write in place of content that they were told to hide.
HIDDEN = ("__REDACTED__", "<elided>", "[REDACTED]")
RESULT_TYPES = (
    "tool_call_response",
    "tool_result",
    "tool-result",
    "tool-error",
    "function_result",
    "function_call_output",
    "custom_tool_call_output",
    "tool_approval_response",
    "tool-approval-response",
)
_CALL_TYPES = ("tool_call", "tool_use", "tool-call", "function_call", "custom_tool_call")
_TEXT_TYPES = ("text", "input_text", "output_text", "refusal")
_ATTACHMENTS = {
    **dict.fromkeys(("image", "image_url", "input_image", "image-url", "image-data"), "image"),
    **dict.fromkeys(("audio", "input_audio", "audio-url"), "audio"),
    **dict.fromkeys(("video", "video-url"), "video"),
    **dict.fromkeys(("file", "input_file", "document", "document-url", "file_data", "fileData", "file-data"), "file"),
    **dict.fromkeys(("blob", "uri", "binary", "data", "media", "inline_data", "inlineData"), "file"),
}
_ID_KEYS = ("tool_call_id", "call_id", "toolCallId", "toolUseId", "tool_use_id", "id")
_NAME_KEYS = ("name", "toolName", "tool_name")
_ARGUMENT_KEYS = ("arguments", "args", "input")
_VALUE_KEYS = ("response", "result", "results", "output", "outputs", "content")
_BOOKKEEPING = {*_ID_KEYS, *_NAME_KEYS, *_VALUE_KEYS, "type", "status", "error", "additional_properties"}
_MCP_RESULT_KEYS = {"content", "structuredContent", "isError", "_meta", "meta"}
_REPORTS_ERROR = re.compile(
    r"""(?i)(error|exception|traceback|failed|failure|timed out|timeout)\b(?!["']\s*:\s*(null|none|false|0|""))"""
)


def read_part(part: Any, role: Role) -> str | list[Item] | None:
    """Text or items; None for reasoning, and for whatever else no reader of the conversation saw."""
    kind = part.get("type")
    if kind is None:
        return _read_untyped(part, role)
    if kind in _TEXT_TYPES:
        text = _first(part, ("content", "text", "refusal"))
        if type(text) is dict:
            text = text.get("value", text)
        if text is UNKNOWN or text is None:
            return [Said(role, None)]
        return [GAP] if text in HIDDEN else as_text(text)
    if kind in ("tool_call", "tool_call_output") and type(item := part.get("content")) is dict and "type" in item:
        # Foundry wraps the provider's item, and names a remote tool's by the tool.
        is_known = item["type"] in _CALL_TYPES or kind == "tool_call_output"
        return read_part(item, role) if is_known else _read_hosted(kind, item)
    if kind in _CALL_TYPES:
        return [read_call(part)]
    if "approval" in kind or kind == "mcp_list_tools":
        return [read_call(part)] if kind == "mcp_approval_request" else None
    if kind in RESULT_TYPES:
        return [read_result(part, _first(part, _VALUE_KEYS))]
    if kind in _ATTACHMENTS:
        return _placeholder(kind, part)
    if kind.endswith(("_call", "_tool_use")):
        return _read_hosted(kind, part | mapping(part.get(kind)))
    if kind.endswith(("_call_response", "_call_output", "_tool_result")):
        body = part.get(kind)
        value = _first(part | mapping(body), _VALUE_KEYS)
        return [read_result(part, body if value is UNKNOWN and body else value)]
    return None


def _read_untyped(part: dict[str, Any], role: Role) -> str | list[Item] | None:
    """Gemini and Bedrock name a part by its one key."""
    if part.get("thought"):
        return None
    for key, value in part.items():
        if value is None:
            continue
        if key in ("text", "json", "content"):
            return read_part({"type": "text", "text": value}, role)
        if key in ("function_call", "functionCall", "toolUse"):
            return [read_call(value)]
        if key in ("function_response", "functionResponse"):
            return [read_result(value, value.get("response", UNKNOWN))]
        if key == "toolResult":
            return [read_result(value, unblocked(value.get("content", UNKNOWN), typed=False))]
        if key in ("executable_code", "executableCode"):
            return [Call(None, "code_execution", value, hosted=True)]
        if key in ("code_execution_result", "codeExecutionResult"):
            return [Result(None, "code_execution", value)]
        if key in _ATTACHMENTS:
            return _placeholder(key, mapping(value))
    return None


def read_call(part: dict[str, Any]) -> Call:
    if type(function := part.get("function") or part.get("custom")) is dict:
        part = part | function
    arguments = _first(part, _ARGUMENT_KEYS)
    if arguments is None or arguments in HIDDEN:
        arguments = UNKNOWN
    elif type(arguments) is str:
        arguments = decoded(arguments) if arguments else {}
    hosted = bool(part.get("builtin") or part.get("providerExecuted") or part.get("server_label"))
    return Call(_label(part, _ID_KEYS), _label(part, _NAME_KEYS) or "", arguments, hosted)


def read_result(part: dict[str, Any], value: Any) -> Result:
    status: Literal["ok", "failed", "denied"] | None = None
    flag = part.get("status", part.get("is_error", part.get("isError")))
    if flag is not None:
        status = {"error": "failed", "failed": "failed", True: "failed", "success": "ok", False: "ok"}.get(flag)  # type: ignore[assignment]
    # Anthropic's, Bedrock's and MCP's.
    one_sided = flag is None and ("tool_use_id" in part or "toolUseId" in part or _is_mcp_result(value))
    if type(value) is dict:
        value, status = _opened(value, status)
    value = UNKNOWN if value in HIDDEN else unblocked(value)
    return Result(_label(part, _ID_KEYS), _label(part, _NAME_KEYS), value, status, flags_only_failure=one_sided)


def presume_good(result: Result) -> None:
    """Or such shapes could only ever fail. Some sources flag nothing, so what reads like an error stays undecided."""
    if result.flags_only_failure and result.status is None:
        text = "" if result.value is UNKNOWN else as_text(result.value)[:60]
        result.status = None if _REPORTS_ERROR.search(text) else "ok"


def _is_mcp_result(value: Any) -> bool:
    return type(value) is dict and type(value.get("content")) is list and value.keys() <= _MCP_RESULT_KEYS


def _opened(value: dict[str, Any], status: Any) -> tuple[Any, Any]:
    """Results that say how the call went: the AI SDK's and MCP's."""
    kind = value.get("type")
    if kind == "execution-denied" or (value.get("denied") is True and value.keys() <= {"denied", "reason"}):
        return value.get("reason") or "The call was denied.", "denied"
    if kind in ("text", "json", "content", "error-text", "error-json") and value.keys() == {"type", "value"}:
        return value["value"], "failed" if kind.startswith("error") else "ok"
    return value, "failed" if value.get("isError") is True else status


def unblocked(value: Any, *, typed: bool = True) -> Any:
    """A result that is a list of content blocks, as its text. Any other list is the tool's own data."""
    if type(value) is not list or not value:
        return value
    texts = []
    for block in value:
        if type(block) is not dict or not block:
            return value
        kind = block.get("type") if typed else next(iter(block))
        if kind in _TEXT_TYPES or (kind == "json" and not typed):
            text = _first(block, ("text", "json", "content"))
            if text is UNKNOWN or block.keys() - {"type", "text", "json", "content", "id", *_BLOCK_EXTRAS}:
                return value
            texts.append(as_text(text))
        elif type(kind) is str and kind in _ATTACHMENTS and not (typed and block.keys().isdisjoint(_PAYLOADS)):
            texts.append(_placeholder(kind, block))
        else:
            return value
    return "\n".join(texts)


_BLOCK_EXTRAS = ("annotations", "additional_properties", "cache_control", "_meta")
_PAYLOADS = ("data", "source", "image_url", "base64", "file_data", "modality")


def _read_hosted(kind: str, part: dict[str, Any]) -> list[Item]:
    """A provider's own tool. The call and its outcome often share one part."""
    call = read_call(part)
    call.hosted = True
    call.name = call.name or label(re.sub(r"(_tool)?_call(_output)?$", "", str(part["type"])[:256])) or kind
    if call.arguments is UNKNOWN:
        call.arguments = {key: value for key, value in part.items() if key not in _BOOKKEEPING and key != kind}
    value = _first(part, _VALUE_KEYS)
    if call.name == "image_generation":
        value = "[image]"
    if part.get("error") or part.get("status") == "failed":
        return [call, Result(call.id, call.name, part.get("error") or UNKNOWN, "failed")]
    return [call] if value is UNKNOWN or value is None else [call, Result(call.id, call.name, value, "ok")]


def _placeholder(kind: str, part: dict[str, Any]) -> str:
    media = str(_first(part, ("modality", "mime_type", "mimeType", "media_type", "mediaType"))).partition("/")[0]
    name = label(part.get("filename"))
    return f"[{media if media in ('image', 'audio', 'video') else _ATTACHMENTS[kind]}{f': {name}' if name else ''}]"


def _first(part: dict[str, Any], keys: tuple[str, ...]) -> Any:
    for key in keys:
        if key in part:
            return part[key]
    return UNKNOWN


def _label(part: dict[str, Any], keys: tuple[str, ...]) -> str | None:
    for key in keys:
        if key in part and (found := label(part[key])):
            return found
    return None
