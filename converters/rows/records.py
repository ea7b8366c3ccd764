"""A dataset row as a turn or a conversation."""

import re
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from converters.content.items import Call, Item, Result, Said
from converters.rows.cells import RowError, column_name, is_blank, is_null, structure
from converters.rows.columns import as_messages, read_calls, read_definitions, read_messages, read_text_or_messages
from converters.rows.transcript import canonical, pair, unknown_in
from converters.schema import Conversation, Missing, Turn
from converters.values import as_text, decoded, label

Columns = dict[str, Any]

TRANSCRIPT_COLUMNS = ("messages", "query", "response", "actions", "tool_calls", "tool_definitions")
_RECORD_FIELDS = {*Turn.model_fields, *Conversation.model_fields}.difference(TRANSCRIPT_COLUMNS)
_NESTED_FIELDS = ("missing", "usage", "attributes", "turn_ids")
_NAMES = ("conversation_id", "agent_name", "service", "environment")
_STAND_INS = {
    "sample.output_items": "response",
    "sample.output_text": "response",
    "sample.tool_calls": "tool_calls",
    "sample.tool_definitions": "tool_definitions",
}
_REMEDIES = {
    Missing.USER_MESSAGE: "For the user message, add a query.",
    Missing.TOOL_CALLS: "For tool calls, give the response as a list of messages, or add tool_calls.",
    Missing.TOOL_STATUS: "For tool status, give results a status or set --tool-error-pattern.",
    Missing.TOOL_DEFINITIONS: "For tool definitions, add tool_definitions.",
}


def columns_of(row: object) -> Columns:
    """The row's columns under their plain names, out of the wrappers that Foundry's datasets have."""
    if not isinstance(row, dict):
        raise RowError("a row must be an object with query and response, or with messages")
    columns = _renamed(row)
    if isinstance(columns.get("item"), dict):
        item = _renamed(columns.pop("item"))
        columns = item | columns
    if isinstance(columns.get("sample"), dict):
        columns |= {f"sample.{name}": value for name, value in _renamed(columns.pop("sample")).items()}
    conversation = columns.get("conversation")
    if isinstance(conversation, str) and conversation.startswith(("{", "[")):
        conversation = structure(conversation, "conversation")
    if isinstance(conversation, list):
        columns.setdefault("messages", conversation)
    elif isinstance(conversation, dict) and "messages" in conversation:
        columns = _renamed(conversation) | columns
    if contexts := _contexts_in(columns.get("messages")):
        columns["context"] = [context for context in (columns.get("context"), *contexts) if not is_blank(context)]
    # Chat Completions' name for them. A list of bare names may be something else, such as the tools expected.
    if isinstance(tools := columns.get("tools"), list) and all(type(t) is dict and "function" in t for t in tools):
        columns.setdefault("tool_definitions", tools)
    for stand_in, name in _STAND_INS.items():
        if stand_in in columns:
            columns.setdefault(name, columns[stand_in])
    return columns


def _contexts_in(messages: Any) -> list[Any]:
    """In Foundry's conversations, a message may carry the context that it was written from."""
    if isinstance(messages, str) and "context" in messages:
        with suppress(RowError):
            messages = structure(messages, "messages")
    listed = messages if isinstance(messages, list) else ()
    return [each["context"] for each in listed if type(each) is dict and "context" in each]


def _renamed(row: dict[Any, Any]) -> Columns:
    return {column_name(str(name)): value for name, value in row.items()}


def id_of(columns: Columns, number: int) -> str | int:
    """The row's own id, or one from its place among the rows."""
    given = columns.get("id")
    if is_blank(given):
        return f"row-{number}"
    return given if type(given) is int else as_text(given)


def is_withheld(column: str) -> bool:
    """Whether the column holds the answer key, which no evaluator may see."""
    return column.partition(".")[0] in ("labels", "meta")


def inputs_of(columns: Columns) -> Columns:
    """The columns that evaluators may use beside the transcript, such as `context` and `expected_actions`."""
    taken = (*TRANSCRIPT_COLUMNS, "id", "conversation")
    return {
        name: value
        for name, value in columns.items()
        if name not in taken and not is_blank(value) and not is_withheld(name)
    }


def record_of(columns: Columns, row_id: str, tool_errors: re.Pattern[str] | None = None) -> Turn | Conversation:
    """Raises RowError. `tool_errors` tells failed results from good ones where the row has no status for them."""
    try:
        # Only a record that spanjudge wrote has `missing`. Another row's `status` or `error` may mean anything.
        if isinstance(decoded(columns.get("missing")), list):
            kept = {
                name: decoded(value) if name in _NESTED_FIELDS else value
                for name, value in columns.items()
                if name in _RECORD_FIELDS and not is_blank(value)
            } | {"id": row_id}
            return _as_written(columns, kept) or _built(columns, kept, tool_errors)
        return _built(columns, {name: label(columns.get(name)) for name in _NAMES} | {"id": row_id}, tool_errors)
    except ValidationError as error:
        first = error.errors()[0]
        raise RowError(f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from None


def _as_written(columns: Columns, kept: Columns) -> Turn | Conversation | None:
    lists = ("messages",) if "messages" in columns else ("query", "response")
    given = {name: decoded(columns.get(name)) for name in lists}
    for listed in given.values():
        if type(listed) is not list or any(type(message) is not dict or "tool_calls" in message for message in listed):
            return None
    given["tool_definitions"] = decoded(columns.get("tool_definitions") or [])
    try:
        return (Conversation if "messages" in columns else Turn).model_validate(given | kept)
    except ValidationError:
        return None


def _built(columns: Columns, kept: Columns, tool_errors: re.Pattern[str] | None) -> Turn | Conversation:
    history, graded, calls_shown = _items(columns)
    _add_system_prompt(columns, graded if history is None else history)
    toolset = read_definitions(columns.get("tool_definitions"))
    items = (history or []) + graded
    pair(items, {tool.name for tool in toolset.tools}, tool_errors)
    missing = unknown_in(graded)
    if not calls_shown:
        missing.add(Missing.TOOL_CALLS)
    if not any(type(item) is Said and item.role == "user" and item.text for item in items):
        missing.add(Missing.USER_MESSAGE)
    calls = [item for item in graded if type(item) is Call and not item.hosted]
    # An empty list says that no tool was on offer, unless a tool did answer: then it only stands for "unknown".
    whole = toolset.whole and (bool(toolset.tools) or not any(call.result for call in calls))
    if calls and not toolset.tools and not whole:
        missing.add(Missing.TOOL_DEFINITIONS)
    remedy = " ".join(remedy for kind, remedy in _REMEDIES.items() if kind in missing)
    known = kept.get("missing", [])
    fields = {"tool_definitions_complete": whole, **kept}
    fields |= {
        "tool_definitions": list(toolset.tools),
        "missing": known + [kind for kind in Missing if kind in missing and kind not in known],
        "remedy": kept.get("remedy") or remedy or None,
    }
    if history is None:
        return Conversation(**fields, messages=canonical(graded))
    return Turn(**fields, query=canonical(history), response=canonical(graded))


def _add_system_prompt(columns: Columns, items: list[Item]) -> None:
    # Beside `messages`, `system` is Anthropic's name for it. Elsewhere it often names the system under test.
    for name in ("system_prompt", "system_message", *(["system"] if "messages" in columns else [])):
        if not is_blank(prompt := columns.get(name)):
            if not any(type(item) is Said and item.role == "system" for item in items):
                items[:0] = read_messages([{"role": "system", "content": prompt}], name)
            return


def _items(columns: Columns) -> tuple[list[Item] | None, list[Item], bool]:
    """A turn's history (None for a conversation), what is graded, and whether that shows the agent's calls."""
    query, response, listed = columns.get("query"), columns.get("response"), columns.get("messages")
    actions, calls = columns.get("actions"), columns.get("tool_calls")
    if not is_blank(listed):
        history = read_messages(listed, "messages")
        awaits_answer = bool(history) and (type(history[-1]) is Result or _is_request(history[-1]))
        if is_blank(response) or not awaits_answer:
            if not any(type(item) is Call or (type(item) is Said and item.role == "assistant") for item in history):
                raise RowError("messages holds no assistant message")
            return None, history, True
    else:
        history = [] if is_blank(query) else read_text_or_messages(as_messages(query, "query"), "query", "user")

    if is_null(response) and is_blank(actions) and is_blank(calls):
        raise RowError("the row has no response and no messages; rename its columns or name them in a data_mapping")
    answer = None if is_null(response) else as_messages(response, "response")
    graded = [] if answer is None else read_text_or_messages(answer, "response", "assistant")
    if any(type(item) is Call for item in graded):
        return history, graded, True
    steps = read_calls(calls) if is_blank(actions) else read_messages(actions, "actions")
    if not steps and history and type(history[-1]) is Result:
        # The prompt of a run's last model call. The steps that it replays are this turn's.
        start = max((index + 1 for index, item in enumerate(history) if _is_request(item)), default=0)
        return history[:start], history[start:] + graded, True
    # Bare text does not say whether tools were called. An empty cell under `tool_calls` does.
    shown = not isinstance(answer, str) or "tool_calls" in columns or "actions" in columns
    return history, steps if steps and is_blank(answer) else steps + graded, shown


def _is_request(item: Item) -> bool:
    return type(item) is Said and item.role != "assistant"
