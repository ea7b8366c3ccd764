"""OTLP/JSON to protobuf. The stock parser reads hex ids as base64, and is several times slower."""

from base64 import urlsafe_b64decode
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import orjson
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

from converters.values import without_lone_surrogates

M = TypeVar("M", bound=Message)
# A field's name, whether it repeats, and its message type or else the function that converts its value.
_Field = tuple[str, bool, Any, Callable[[Any], Any]]

# Protobuf's binary parser stops at 100 levels, and what is accepted here is parsed by it later.
MAX_DEPTH = 96
MAX_CONTAINERS = 4_000_000


class Malformed(ValueError):
    """Says what is wrong without quoting the document, which may hold private text."""


def parse(body: bytes, kind: type[M]) -> M:
    # Each takes three bytes here and about thirty times as many once parsed.
    if len(body) > MAX_CONTAINERS and body.count(b"{") + body.count(b"[") > MAX_CONTAINERS:
        raise Malformed(f"it has more than {MAX_CONTAINERS:,} objects and arrays")
    return build(load(body), kind)


def load(body: bytes) -> Any:
    try:
        try:
            return orjson.loads(body)
        except orjson.JSONDecodeError:
            return orjson.loads(without_lone_surrogates(body.decode("utf-8-sig", errors="replace")))
    except orjson.JSONDecodeError as error:
        raise Malformed(f"{error.msg} at character {error.pos}") from None


def build(document: Any, kind: type[M]) -> M:
    try:
        return kind(**_arguments(document, kind.DESCRIPTOR, MAX_DEPTH))
    except Malformed:
        raise
    except (ValueError, TypeError, OverflowError):
        raise Malformed("a field has a value of the wrong type or range") from None


def _arguments(document: Any, descriptor: Any, depth: int) -> dict[str, Any]:
    if type(document) is not dict:
        raise Malformed(f"{descriptor.name} must be an object")
    if not depth:
        raise Malformed(f"it is nested more than {MAX_DEPTH} deep")
    fields, arguments = _fields(descriptor), {}
    for key, value in document.items():
        if value is None or key not in fields:
            continue
        name, repeated, inner, convert = fields[key]
        if not repeated:
            arguments[name] = _arguments(value, inner, depth - 1) if inner else _scalar(key, convert, value)
        elif type(value) is not list:
            raise Malformed(f"{key} must be an array")
        elif name == "attributes":
            arguments[name] = [_text_attribute(item) or _arguments(item, inner, depth - 1) for item in value]
        elif inner:
            arguments[name] = [_arguments(item, inner, depth - 1) for item in value]
        else:
            arguments[name] = [convert(item) for item in value]
    return arguments


def _scalar(key: str, convert: Callable[[Any], Any], value: Any) -> Any:
    try:
        return convert(value)
    except (ValueError, TypeError, OverflowError):
        raise Malformed(f"{key} has a value of the wrong type") from None


def _text_attribute(pair: Any) -> dict[str, Any] | None:
    """Most of a request is these, and the general way takes twice as long over them."""
    try:
        return {"key": pair["key"], "value": {"string_value": pair["value"]["stringValue"]}}
    except (KeyError, TypeError):
        return None


@cache
def _fields(descriptor: Any) -> dict[str, _Field]:
    return {
        key: (field.name, field.is_repeated, field.message_type, _converter(field))
        for field in descriptor.fields
        for key in (field.json_name, field.name)
    }


def _converter(field: FieldDescriptor) -> Callable[[Any], Any]:
    if field.name in ("trace_id", "span_id", "parent_span_id"):
        return _id
    if field.type == field.TYPE_BYTES:
        return lambda text: urlsafe_b64decode(text + "==")
    if field.type == field.TYPE_DOUBLE:
        return float
    if field.type in (field.TYPE_STRING, field.TYPE_BOOL):
        return lambda value: value
    if enum := field.enum_type:
        return lambda value: value if value in enum.values_by_name else int(value)
    # JavaScript writes any whole number as `intValue`, however large.
    return (lambda number: max(-(2**63), min(int(number), 2**63 - 1))) if field.name == "int_value" else int


def _id(text: str) -> bytes:
    """An id that is not hex gets a wrong length, so that only its span is rejected."""
    try:
        return bytes.fromhex(text)
    except ValueError:
        return b"\0"
