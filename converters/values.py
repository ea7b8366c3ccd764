"""JSON text and OTLP values as Python values that can be stored and serialised again."""

import re
from hashlib import blake2b
from typing import Any

from msgspec.json import encode
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from pydantic_core import from_json, to_json

MAX_LABEL_LENGTH = 256
MAX_VALUE_DEPTH = 100
# An escaped backslash and a whole pair come first, so that the group matches only half a pair.
_ESCAPES = re.compile(r"\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})", re.IGNORECASE)


def without_lone_surrogates(json_text: str) -> str:
    """JavaScript cuts strings between the halves of an emoji, and no JSON parser of ours takes that."""
    return _ESCAPES.sub(lambda match: "\ufffd" if match[1] else match[0], json_text)


def loads(text: str) -> Any:
    """Parse JSON, nested at most 200 deep. Raises ValueError."""
    try:
        return from_json(text, cache_strings="keys")
    except ValueError:
        if "\\ud" not in text and "\\uD" not in text:
            raise
        return from_json(without_lone_surrogates(text))


def decoded(value: Any) -> Any:
    """What a JSON string holds. Anything else is returned as it is."""
    if type(value) is str:
        try:
            return loads(value)
        except ValueError:
            pass
    return value


def mapping(value: Any) -> dict[str, Any]:
    """The object that the value is or spells in JSON, else an empty one."""
    value = decoded(value)
    return value if type(value) is dict else {}


def sequence(value: Any) -> list[Any]:
    """The array that the value is or spells in JSON, else an empty one."""
    value = decoded(value)
    return value if type(value) is list else []


def as_text(value: Any) -> str:
    return value if type(value) is str else to_json(value).decode()


def label(value: Any) -> str | None:
    """A name or an id that is fit for a database column: short, and without NUL."""
    if type(value) is not str:
        return str(value) if type(value) is int else None
    if len(value) > MAX_LABEL_LENGTH:
        value = value[: MAX_LABEL_LENGTH - 24] + digest(value)
    return value.replace("\0", "\ufffd") or None


def count(value: Any) -> int | None:
    """A token count, which exporters write as an integer, a double or a string."""
    if type(value) is int:
        return value if 0 <= value < 2**40 else None
    value = decoded(value)
    return int(value) if type(value) in (int, float) and 0 <= value < 2**40 else None


def digest(text: str) -> str:
    return blake2b(text.encode(), digest_size=12).hexdigest()


def plain(value: AnyValue) -> Any:
    kind = value.WhichOneof("value")
    if kind == "kvlist_value":
        return attributes(value.kvlist_value.values[:])
    if kind == "array_value":
        return [item.string_value or plain(item) for item in value.array_value.values[:]]
    if kind == "bytes_value":
        return value.bytes_value.decode(errors="replace")
    return getattr(value, kind) if kind else None


def attributes(pairs: list[KeyValue]) -> dict[str, Any]:
    return {pair.key: (value := pair.value).string_value or value.int_value or plain(value) for pair in pairs}


def is_shallow(value: Any) -> bool:
    """Whether the value can sit inside a stored record and still be parsed again."""
    if type(value) is not dict and type(value) is not list:
        return True
    try:
        text = encode(value)
        room = 200 - MAX_VALUE_DEPTH
        if len(text) > 2 * MAX_VALUE_DEPTH and text.count(b"[") + text.count(b"{") > MAX_VALUE_DEPTH:
            from_json(b"[" * room + text + b"]" * room)
    except (ValueError, TypeError, RecursionError):
        return False
    return True


def unflattened(flat: dict[str, Any], prefix: str) -> dict[int, dict[str, Any]]:
    """The attributes `prefix.N.rest` as `{N: {rest: value}}`, in the order of N."""
    found: dict[int, dict[str, Any]] = {}
    start = len(prefix)
    for key, value in flat.items():
        if key.startswith(prefix):
            index, _, rest = key[start:].partition(".")
            if index.isdecimal() and len(index) < 8:
                found.setdefault(int(index), {})[rest] = value
    return dict(sorted(found.items()))


def last_words(flat: dict[str, Any]) -> dict[str, Any]:
    """`{"tool_call.function.name": x}` as `{"name": x}`."""
    return {key.rpartition(".")[2]: value for key, value in flat.items()}
