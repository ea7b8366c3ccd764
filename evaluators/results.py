"""The result record."""

from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import BaseModel, Field, computed_field

Label = Literal["pass", "fail", "not_applicable", "error"]
Level = Literal["turn", "conversation", "sub_agent"]
ErrorType = Literal[
    "invalid_reply",
    "refusal",
    "content_filter",
    "rejected_request",
    "context_too_small",
    "judge_unavailable",
    "invalid_input",
    "evaluator_error",
]


class Result(BaseModel):
    """One verdict. Only a pass or a fail has a score, so trouble can never be averaged in."""

    name: str
    metric: str
    level: Level
    label: Label
    score: int | float | None = None
    threshold: int | float | None = None
    reason: str = ""
    details: dict[str, Any] = Field(default_factory=dict)
    # True for a composite's component, whose `name` is the criterion's and whose `metric` is its own.
    component: bool = False
    # Covers the rubric, the model and the threshold.
    version: str = ""
    model: str | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool | None:
        return self.label == "pass" if self.label in ("pass", "fail") else None

    @property
    def evaluator(self) -> str:
        """The name in metrics, events and filters."""
        return f"{self.name}.{self.metric}" if self.component else self.name


@dataclass(frozen=True, slots=True)
class Verdict:
    """One dimension's outcome before a threshold is applied. Without a score or an error it does not apply."""

    score: int | float | None
    reason: str
    details: dict[str, Any] = field(default_factory=dict)
    error: str | None = None
    # The judge that gave it; None where code decided.
    model: str | None = None


@dataclass(frozen=True, slots=True)
class Series:
    """One kind of result that a criterion yields."""

    name: str
    metric: str
    version: str
    threshold: int | float
    scale: tuple[float, float] = (0, 1)
    higher_is_better: bool = True
    component: bool = False

    @property
    def evaluator(self) -> str:
        return f"{self.name}.{self.metric}" if self.component else self.name

    def result(self, verdict: Verdict, level: Level) -> Result:
        label: Label
        details = verdict.details
        if verdict.error:
            label, details = "error", {**details, "error_type": verdict.error}
        elif verdict.score is None:
            label = "not_applicable"
        elif verdict.score >= self.threshold if self.higher_is_better else verdict.score <= self.threshold:
            label = "pass"
            if "failed_turn" in details:
                details = {**details, "failed_turn": None}
        else:
            label = "fail"
        return Result(
            name=self.name,
            metric=self.metric,
            level=level,
            label=label,
            score=verdict.score,
            threshold=self.threshold,
            reason=verdict.reason,
            details=details,
            component=self.component,
            version=self.version,
            model=verdict.model,
        )
