"""Reads settings from a file and the environment. Whatever is wrong names itself, and never shows a value."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from collector.errors import UserError
from collector.settings.model import Settings
from evaluators.documents import UnreadableDocument, read_document

PREFIX = "SPANJUDGE_"
# Kubernetes sets these for every Service whose name starts with "spanjudge".
_SERVICE_LINK = re.compile(r"_(SERVICE_(HOST|PORT(_\w+)?)|PORT_\d+_(TCP|UDP|SCTP)(_(PROTO|PORT|ADDR))?)$")
_SERVICE_ADDRESS = ("tcp://", "udp://", "sctp://")

Place = tuple[str | int, ...]


def load_settings(path: Path | None, environ: Mapping[str, str] = os.environ) -> Settings:
    values = _normalised(_read(path), Settings) if path else {}
    variables: dict[Place, str] = {}
    for name, place, value in _overrides(environ):
        section = values
        for key in place[:-1]:
            if not isinstance(section.get(key), dict):
                section[key] = {}
            section = section[key]
        section[place[-1]] = value
        variables[place] = name
    try:
        return Settings.model_validate(values, context={"base_dir": path.parent if path else Path()})
    except ValidationError as error:
        raise UserError("; ".join(_explain(fault, variables) for fault in error.errors()[:5])) from None


def _read(path: Path) -> dict[Any, Any]:
    try:
        content = read_document(path)
    except UnreadableDocument as error:
        raise UserError(str(error)) from None
    if isinstance(content, list):
        return {"testing_criteria": content}
    if not isinstance(content, dict | None):
        raise UserError(f"{path} must hold settings as `key: value` lines")
    return content or {}


def _section_model(model: type[BaseModel], key: str | int) -> type[BaseModel] | None:
    field = model.model_fields.get(str(key))
    kind = field.annotation if field else None
    return kind if isinstance(kind, type) and issubclass(kind, BaseModel) else None


def _normalised(values: dict[Any, Any], model: type[BaseModel]) -> dict[str, Any]:
    """Keys in any letter case are the same key, and a section with nothing under it is its defaults."""
    result: dict[str, Any] = {}
    for written, value in values.items():
        key = str(written).lower()
        if key in result:
            raise UserError(f"{key} is set twice")
        section = _section_model(model, key)
        result[key] = _normalised(value or {}, section) if section and isinstance(value, dict | None) else value
    return result


def _overrides(environ: Mapping[str, str]) -> Iterator[tuple[str, tuple[str, ...], Any]]:
    for name, text in sorted(environ.items()):
        injected = _SERVICE_LINK.search(name) or (name.endswith("_PORT") and text.startswith(_SERVICE_ADDRESS))
        if not name.upper().startswith(PREFIX) or injected:
            continue
        value: Any = None if text in ("", "null") else text
        if text.startswith(("[", "{")):
            try:
                value = json.loads(text)
            except ValueError as error:
                raise UserError(f"{name} is not valid JSON: {error}") from None
        yield name, tuple(name[len(PREFIX) :].lower().split("__")), value


def _explain(fault: ErrorDetails, variables: Mapping[Place, str]) -> str:
    place = fault["loc"]
    name = ".".join(map(str, place)) or "settings"
    if variable := next((v for set_at, v in variables.items() if place and set_at[: len(place)] == place), None):
        name += f" (from {variable})"
    if fault["type"] != "extra_forbidden":
        return f"{name}: {fault['msg'].removeprefix('Value error, ')}"
    model: type[BaseModel] | None = Settings
    for key in place[:-1]:
        model = _section_model(model, key) if model else None
    close = get_close_matches(str(place[-1]), list(model.model_fields) if model else [], n=1)
    return f"{name}: unknown setting" + (f", did you mean {close[0]}?" if close else "")
