"""Rubrics and composites, ours and users', read from YAML."""

import re
from functools import cache, cached_property
from hashlib import blake2b
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError, model_validator

from converters.schema import Missing
from evaluators.criteria import CriteriaError
from evaluators.documents import UnreadableDocument, read_document

BUILT_IN = Path(__file__).with_name("rubrics")

Need = Literal[
    "request", "answer", "output", "finished", "evidence", "tools", "tool_calls", "tool_results", "failed_tool_call"
]
Fault = Literal["failed_tool_call", "unknown_tool", "invalid_arguments", "uncorrected_arguments", "no_outcome"]
Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,63}$")]
Prose = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class Rubric(BaseModel):
    """One judged dimension. It reads the same alone and in a composite."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    name: Name
    question: Prose
    # A score or a band such as "2-3", and what earns it.
    scores: dict[int | str, Prose] = Field(min_length=2)
    threshold: int | float
    higher_is_better: bool = True
    not_applicable: Prose | None = None
    needs: list[Need] = ["output"]
    depends_on: list[Missing] = [Missing.USER_MESSAGE, Missing.ANSWER]
    # Like `depends_on`, unless the gap is by design: a dataset row that leaves it out, or a hosted tool's result.
    helped_by: list[Missing] = []
    # Columns that it cannot do without, and those that it is shown if they are there.
    inputs: list[Name] = []
    reads: list[Name] = []
    # The score that code gives, without asking, when it finds the fault. The first one found counts.
    decided: dict[Fault, int] = {}
    # It fails claims for lack of a source, so it does not apply when its evidence would have to be cut.
    weighs_evidence: bool = False

    @cached_property
    def bands(self) -> list[tuple[range, str]]:
        """From worst to best."""
        bands = []
        for key, meaning in self.scores.items():
            if not (match := re.fullmatch(r"(-?\d{1,3})(?: ?- ?(\d{1,3}))?", str(key))):
                raise ValueError(f"scores: {key!r} is neither a whole number nor a band such as 2-3")
            bands.append((range(int(match[1]), int(match[2] or match[1]) + 1), meaning))
        return sorted(bands, key=lambda band: band[0].start, reverse=not self.higher_is_better)

    @cached_property
    def values(self) -> list[int]:
        """From worst to best."""
        return sorted((value for band, _ in self.bands for value in band), reverse=not self.higher_is_better)

    @cached_property
    def digest(self) -> str:
        return digest(self.model_dump_json())

    @property
    def scale(self) -> tuple[int, int]:
        return min(self.values), max(self.values)

    def __hash__(self) -> int:
        return hash(self.digest)

    @model_validator(mode="after")
    def _check_scale(self) -> Self:
        if len(set(self.values)) != len(self.values) or not all(band for band, _ in self.bands):
            raise ValueError("scores: bands must run upwards and must not overlap")
        if len(self.values) > 101:
            raise ValueError("scores: a scale has at most 101 values")
        if not self.scale[0] <= self.threshold <= self.scale[1]:
            raise ValueError(f"threshold: {self.threshold} is outside the scores")
        if not set(self.decided.values()) <= set(self.values):
            raise ValueError("decided: each score must be one of the scores")
        return self


class Composite(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    name: Name
    # Built-in rubrics by name, or rubric files relative to this one.
    components: list[str] = Field(min_length=1)
    inputs: dict[str, list[Name]] = {}


def digest(*parts: object) -> str:
    return blake2b(repr(parts).encode(), digest_size=6).hexdigest()


@cache
def built_in_names() -> list[str]:
    return sorted(path.stem for path in BUILT_IN.glob("*.yaml"))


@cache
def built_in(name: str) -> Rubric | Composite:
    return load(BUILT_IN / f"{name}.yaml")


def load(path: Path) -> Rubric | Composite:
    try:
        fields = read_document(path)
        if not isinstance(fields, dict):
            raise CriteriaError(f"{path}: expected a mapping with question, scores and threshold")
        return (Composite if "components" in fields else Rubric).model_validate({"name": path.stem, **fields})
    except UnreadableDocument as error:
        raise CriteriaError(str(error)) from None
    except ValidationError as error:
        problems = (
            f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}".removeprefix(": Value error, ")
            for problem in error.errors()
        )
        raise CriteriaError(f"{path}: {'; '.join(problems)}") from None
