"""Reads lists of tool definitions, in any provider's shape."""

from functools import lru_cache
from typing import Any, NamedTuple

from converters.content.items import GAP
from converters.schema import ToolDefinition
from converters.values import decoded, is_shallow, label, mapping

# An agent sends the same list with every call. The cache holds at most 64 lists of this length.
_MAX_CACHED_LENGTH = 64 * 1024
_SCHEMA_KEYS = ("parameters", "inputSchema", "input_schema", "parameters_json_schema", "parametersJsonSchema")
# Entries that stand for tools which are not listed one by one.
_OPEN_ENDED = ("mcp", "namespace", "tool_search", "mcp_toolset")


class Toolset(NamedTuple):
    tools: tuple[ToolDefinition, ...]
    whole: bool


def read_toolset(listed: Any) -> Toolset:
    """From a list, or from JSON text. Entries may be JSON text themselves, or bare names."""
    if type(listed) is str and len(listed) <= _MAX_CACHED_LENGTH:
        return _cached(listed)
    if type(listed) is list and all(type(e) is str for e in listed) and sum(map(len, listed)) <= _MAX_CACHED_LENGTH:
        return _cached(tuple(listed))
    return _read(listed)


def _read(listed: Any) -> Toolset:
    listed = decoded(listed)
    if not isinstance(listed, list | tuple):
        return Toolset((), whole=False)
    tools, whole = [], True
    for entry in listed:
        if type(entry) is str:
            entry = mapping(entry) if entry.startswith("{") else {"name": entry}
        if entry is GAP or type(entry) is not dict or entry.get("type") in _OPEN_ENDED:
            whole = False
            continue
        declared = entry.get("function_declarations") or entry.get("functionDeclarations")
        for tool in map(read_definition, declared if type(declared) is list else [entry]):
            if tool:
                tools.append(tool)
            else:
                whole = False
    return Toolset(tuple(tools), whole)


_cached = lru_cache(maxsize=64)(_read)


def read_definition(entry: Any) -> ToolDefinition | None:
    entry = mapping(entry)
    entry = entry | mapping(entry.get("function") or entry.get("toolSpec") or entry.get("custom"))
    # A hosted tool has only a type.
    name = label(entry.get("name") or (entry.get("type") != "function" and entry.get("type")))
    if name is None:
        return None
    schema = mapping(next((entry[key] for key in _SCHEMA_KEYS if entry.get(key)), None))
    if schema.keys() == {"json"}:
        schema = mapping(schema["json"])
    if schema.get("type") == "OBJECT" and is_shallow(schema):
        schema = _from_gemini(schema)
    description = entry.get("description")
    return ToolDefinition(
        name=name,
        description=description if type(description) is str and description else None,
        parameters=schema if schema and is_shallow(schema) else None,
    )


def _from_gemini(schema: Any) -> Any:
    """Gemini's schemas follow OpenAPI, with type names in capitals."""
    if type(schema) is not dict:
        return schema
    found = {key: value for key, value in schema.items() if value is not None and key != "nullable"}
    if type(kind := found.get("type")) is str:
        found["type"] = [kind.lower(), "null"] if schema.get("nullable") else kind.lower()
    if type(properties := found.get("properties")) is dict:
        found["properties"] = {name: _from_gemini(inner) for name, inner in properties.items()}
    if "items" in found:
        found["items"] = _from_gemini(found["items"])
    if type(choices := found.pop("any_of", found.get("anyOf"))) is list:
        found["anyOf"] = list(map(_from_gemini, choices))
    return found
