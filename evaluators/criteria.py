"""A testing criterion as users write it. What it means is worked out in `compiling`."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, field_validator, model_validator

_FILE = re.compile(r"(?P<rubric>.+\.ya?ml)|(?P<module>.+\.py)(?::(?P<function>\w+))?", re.IGNORECASE)


class CriteriaError(ValueError):
    """The criteria or the judge's settings cannot work. The message is one line."""


def _as_list(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


OneOrMore = BeforeValidator(_as_list)
Patterns = Annotated[list[str], OneOrMore]


def resolve_path(path: str | Path, info: ValidationInfo) -> Path:
    """A path in a settings file is relative to that file."""
    return Path((info.context or {}).get("base_dir") or "") / Path(path).expanduser()


def evaluator_file(evaluator_name: str) -> tuple[Path, str | None] | None:
    """A user's rubric as (file, None), a user's function as (file, its name), or None for a built-in evaluator."""
    if not (match := _FILE.fullmatch(evaluator_name)):
        return None
    if match["rubric"]:
        return Path(match["rubric"]), None
    return Path(match["module"]), match["function"] or Path(match["module"]).stem


class Filter(BaseModel):
    """Every key given must match one of its values. `*` in a value matches any text."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    agent: Patterns = []
    service: Patterns = []
    environment: Patterns = []
    attributes: dict[str, Annotated[list[str | bool | int | float], OneOrMore]] = {}


class Criterion(BaseModel):
    model_config = ConfigDict(extra="forbid")

    type: Literal["azure_ai_evaluator"] | None = None
    # Defaults to the evaluator's own name.
    name: str = Field(default="", max_length=100, pattern=r"^[^\x00-\x1f]*$")
    # `builtin.NAME`, `NAME`, `FILE.yaml` or `FILE.py:FUNCTION`.
    evaluator_name: str = Field(min_length=1)
    # Foundry's catalogue version. Ours is derived from the rubric.
    evaluator_version: str | int | None = None
    initialization_parameters: dict[str, Any] = {}
    data_mapping: dict[str, str] = {}

    sampling_rate: float | None = Field(default=None, ge=0, le=1)
    filter: Filter = Filter()
    targets: Annotated[list[Literal["top_level", "sub_agents"]], OneOrMore, Field(min_length=1)] = ["top_level"]
    only_failed_checks: bool = False

    @field_validator("initialization_parameters", "data_mapping", "filter", mode="before")
    @classmethod
    def _null_is_empty(cls, value: object) -> object:
        return {} if value is None else value

    @field_validator("evaluator_name")
    @classmethod
    def _resolve(cls, name: str, info: ValidationInfo) -> str:
        name = name.strip()
        return str(resolve_path(name, info)) if evaluator_file(name) else name

    @model_validator(mode="after")
    def _default_name(self) -> Self:
        if not self.name.strip():
            file = evaluator_file(self.evaluator_name)
            self.name = (file[1] or file[0].stem) if file else self.evaluator_name.removeprefix("builtin.")
        return self


def default_criteria() -> list[Criterion]:
    return [
        Criterion(evaluator_name=f"builtin.{name}", initialization_parameters={"evaluation_level": "turn"})
        for name in ("output_quality", "tool_use_quality")
    ]
