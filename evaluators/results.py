"""The result record."""

from typing import Any, Literal

from pydantic import BaseModel, Field, computed_field

Label = Literal["pass", "fail", "not_applicable", "error"]
Level = Literal["turn", "conversation", "sub_agent"]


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
