"""Reads the YAML and JSON files that people write: settings, criteria and rubrics."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

import yaml

_PASTING_FAULTS = {
    "```": "remove the Markdown fence",
    "\t": "YAML is indented with spaces, not tabs",
    "\N{NO-BREAK SPACE}": "there is a no-break space here, in place of a plain one",
}


class UnreadableDocument(Exception):
    """Names the file, and never shows a value from it."""


def read_document(path: Path) -> Any:
    try:
        data = path.read_bytes()
        # YAML takes nearly all JSON, but not its escapes of characters beyond U+FFFF.
        is_json = path.suffix.lower() == ".json"
        return json.loads(data, object_pairs_hook=_without_repeats) if is_json else yaml.load(data, _Loader)
    except OSError as error:
        raise UnreadableDocument(f"cannot read {path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        near = b"\n".join(data.splitlines()[max(0, line - 2) : line])
        hint = next((f" ({advice})" for text, advice in _PASTING_FAULTS.items() if text.encode() in near), "")
        raise UnreadableDocument(f"{path}, line {line}: {error.problem}{hint}") from None
    except yaml.YAMLError:
        raise UnreadableDocument(f"{path} is not UTF-8 or UTF-16 text") from None
    except ValueError as error:
        raise UnreadableDocument(f"{path} is not valid {'JSON' if is_json else 'YAML'}: {error}") from None


class _Loader(yaml.CSafeLoader):
    """Refuses a key given twice, where YAML would silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if (name := str(key.value)) in seen:
                raise yaml.MarkedYAMLError(problem=f"{name} is set twice", problem_mark=key.start_mark)
            seen.add(name)
        return super().construct_mapping(node, deep)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if repeated := [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]:
        raise ValueError(f"{repeated[0]} is set twice")
    return dict(pairs)
