"""Tool arguments against JSON Schemas that come from telemetry, and so cannot be trusted to be sound or cheap."""

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

import jsonschema_rs
from msgspec import Struct

from converters.schema import Missing, Record
from evaluators.subjects import UNNAMED, Step, as_json

MAX_SCHEMA_BYTES = 256 * 1024
MAX_PATTERNS = 200
MAX_DEPTH = 32
# The most subschemas that may be tried along one path into the arguments, and that times the arguments' bytes.
MAX_WEIGHT = 5_000
MAX_WORK = 50_000_000

_PATTERNS = jsonschema_rs.FancyRegexOptions(backtrack_limit=10_000, size_limit=1 << 20)
_TYPE_ALIASES = {"dict": "object", "float": "number", "list": "array", "tuple": "array"}
_IN_PLACE = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependentSchemas", "dependencies")
# A member or item meets one subschema of the first group, and may meet all of the second.
_ONE_OF_THESE = ("properties", "additionalProperties", "items", "prefixItems", "additionalItems")
_ALL_OF_THESE = ("patternProperties", "contains", "propertyNames", "unevaluatedProperties", "unevaluatedItems")
_BY_NAME = {"properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions"}

Schema = dict[str, Any]


class _UnusableError(ValueError):
    pass


class ArgumentReview(Struct):
    # Calls to tools that were not on offer.
    unknown: list[Step]
    invalid: list[tuple[Step, str]]
    valid: int
    unchecked: int


def review_arguments(record: Record, steps: list[Step]) -> ArgumentReview:
    schemas = {tool.name: tool.parameters for tool in record.tool_definitions}
    missing = record.missing
    whole = record.tool_definitions_complete and Missing.TOOL_DEFINITIONS not in missing
    # Arguments that telemetry cut short would break any schema.
    recorded = Missing.TOOL_ARGUMENTS not in missing
    unknown, invalid, valid, unchecked = [], [], 0, 0
    for step in steps:
        call = step.call
        schema = schemas.get(call.name)
        if schema is not None and recorded and call.arguments is not None:
            try:
                violation = _violation(schema, call.arguments)
            except (ValueError, RecursionError):
                unchecked += 1
                continue
            if violation:
                invalid.append((step, violation))
            else:
                valid += 1
        elif call.hosted:
            continue
        elif whole and call.name not in schemas and call.name != UNNAMED:
            unknown.append(step)
        else:
            unchecked += 1
    return ArgumentReview(unknown, invalid, valid, unchecked)


def _violation(schema: Schema, arguments: Any) -> str | None:
    """Says what is wrong without quoting a value, since reasons are exported. Raises ValueError if it cannot tell."""
    text = as_json(schema)
    compiled = _compile(text) if len(text) <= MAX_SCHEMA_BYTES else None
    if compiled is None:
        raise _UnusableError
    validator, weights = compiled
    if type(arguments) is str and schema.get("type") != "string":
        with suppress(ValueError):
            arguments = json.loads(arguments or "{}")
        if "properties" in schema and not isinstance(arguments, dict):
            return "the arguments are not a JSON object"
    if weights:
        depth = _depth(arguments)
        if depth >= len(weights) or weights[depth] * len(as_json(arguments)) > MAX_WORK:
            raise _UnusableError
    if validator.is_valid(arguments):
        return None
    try:
        validator.validate(arguments)
    except jsonschema_rs.ValidationError as error:
        if _gave_up(error):
            raise _UnusableError from None
        path = ".".join(map(str, error.instance_path))
        return (f"{path}: {error.message}" if path else error.message)[:300]
    return None


def _gave_up(error: jsonschema_rs.ValidationError) -> bool:
    if isinstance(error.kind, jsonschema_rs.ValidationErrorKind.BacktrackLimitExceeded):
        return True
    return any(_gave_up(inner) for branch in getattr(error.kind, "context", ()) for inner in branch)


def _depth(value: Any) -> int:
    depth, layer = 0, [value]
    while layer := [
        child
        for item in layer
        if isinstance(item, dict | list)
        for child in (item.values() if isinstance(item, dict) else item)
    ]:
        depth += 1
    return depth


@lru_cache(maxsize=512)
def _compile(text: bytes) -> tuple[jsonschema_rs.Validator, list[int]] | None:
    """A validator, and its cost by depth of arguments where that needs watching."""
    if text.count(b'"pattern') > MAX_PATTERNS:
        return None
    try:
        schema = json.loads(text)
        _standardise(schema)
        weights = _weights(schema)
        validator = jsonschema_rs.validator_for(
            schema, offline=True, validate_formats=False, mask="the value", pattern_options=_PATTERNS
        )
    except (ValueError, LookupError, TypeError, RecursionError):
        return None
    cheap = len(weights) > MAX_DEPTH and weights[-1] == weights[MAX_DEPTH // 2] <= 100
    return validator, [] if cheap else weights


def _subschemas(schema: Schema, keywords: tuple[str, ...]) -> Iterator[Schema]:
    for keyword in keywords:
        if value := schema.get(keyword):
            if isinstance(value, dict):
                value = list(value.values()) if keyword in _BY_NAME else [value]
            if isinstance(value, list):
                yield from (child for child in value if isinstance(child, dict))


def _standardise(schema: Schema) -> None:
    """Accept the dialects that model APIs accept: OpenAPI's `nullable`, and other spellings of types."""
    for child in _subschemas(schema, (*_IN_PLACE, *_ONE_OF_THESE, *_ALL_OF_THESE, "$defs", "definitions")):
        _standardise(child)
    if isinstance(kind := schema.get("type"), str):
        schema["type"] = _TYPE_ALIASES.get(kind.lower(), kind.lower())
        if schema["type"] == "any":
            del schema["type"]
    if schema.pop("nullable", None) is True:
        for keyword, null in (("type", "null"), ("enum", None), ("anyOf", {"type": "null"})):
            if keyword in schema:
                listed = schema[keyword] if isinstance(schema[keyword], list) else [schema[keyword]]
                schema[keyword] = listed if null in listed else [*listed, null]


def _weights(root: Schema) -> list[int]:
    """For each depth of arguments, the most subschemas tried along one path; it ends before MAX_WEIGHT.

    References let a short schema stand for exponential work, and the validator cannot be interrupted.
    """
    known: dict[tuple[int, int], int] = {}

    def weight(schema: Schema, depth: int) -> int:
        key = id(schema), depth
        if key not in known:
            if "$dynamicRef" in schema or "$recursiveRef" in schema or ("$id" in schema and schema is not root):
                raise _UnusableError
            known[key] = MAX_WEIGHT  # what a reference back to this very place costs
            total = 1 + sum(weight(child, depth) for child in _subschemas(schema, _IN_PLACE))
            if "$ref" in schema and isinstance(target := _resolve(root, schema["$ref"]), dict):
                total += weight(target, depth)
            if depth:
                total += max((weight(child, depth - 1) for child in _subschemas(schema, _ONE_OF_THESE)), default=0)
                total += sum(weight(child, depth - 1) for child in _subschemas(schema, _ALL_OF_THESE))
            # These evaluate their neighbours again.
            known[key] = total * 3 if "unevaluatedProperties" in schema or "unevaluatedItems" in schema else total
        return known[key]

    weights: list[int] = []
    while len(weights) <= MAX_DEPTH and (cost := weight(root, len(weights))) < MAX_WEIGHT:
        weights.append(cost)
    if not weights:
        raise _UnusableError
    return weights


def _resolve(root: Schema, reference: object) -> Any:
    if not isinstance(reference, str) or not (reference == "#" or reference.startswith("#/")):
        raise _UnusableError
    target: Any = root
    for name in unquote(reference).split("/")[1:]:
        target = target[int(name) if isinstance(target, list) else name.replace("~1", "/").replace("~0", "~")]
    return target
