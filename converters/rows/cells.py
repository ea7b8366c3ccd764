"""The values of a row, as JSON, spreadsheets and pandas write them."""

import ast
import json
import math
from contextlib import suppress
from functools import lru_cache
from typing import Any

from converters.values import loads

# Python's parser takes hundreds of bytes of memory for each character.
MAX_LITERAL_CHARACTERS = 200_000


class RowError(ValueError):
    """Why one row cannot be scored. It names columns and positions, never their content."""


def is_null(value: object) -> bool:
    """pandas writes NaN for an empty cell."""
    return value is None or (isinstance(value, float) and math.isnan(value))


def is_blank(value: object) -> bool:
    return not value.strip() if isinstance(value, str) else is_null(value)


@lru_cache(maxsize=256)
def column_name(header: str) -> str:
    """`Tool Definitions` is `tool_definitions`."""
    return "_".join(header.casefold().replace("-", " ").split())


def structure(value: Any, column: str) -> Any:
    """A list or an object, which a cell holds as JSON or, if pandas wrote it, as a Python literal."""
    if is_blank(value):
        return None
    if not isinstance(value, str):
        return value
    try:
        return loads(value)
    except ValueError as error:
        if len(value) <= MAX_LITERAL_CHARACTERS:
            with suppress(ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
                return loads(json.dumps(ast.literal_eval(value.strip())))
        raise RowError(f"{column} is not valid JSON ({error})") from None
