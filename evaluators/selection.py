"""Which checks and criteria a run over a dataset uses."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from evaluators.checks import CHECKS
from evaluators.criteria import CriteriaError, Criterion, default_criteria
from evaluators.judge.settings import JudgeSettings


class Selection(NamedTuple):
    criteria: list[Criterion]
    # Of the checks and of those criteria.
    names: list[str]


def select(
    wanted: Sequence[str | Mapping[str, Any] | Criterion],
    configured: Sequence[Criterion] | None,
    judge: JudgeSettings,
    level: str | None = None,
) -> Selection:
    """Only what is wanted, or else the checks and the configured or default criteria. `level` overrides theirs."""
    checks = [name for name in CHECKS if not wanted or name in wanted]
    criteria: list[Criterion] = []
    for each in wanted:
        if each not in checks:
            found = _named(each, configured or ()) if isinstance(each, str) else [Criterion.model_validate(each)]
            criteria += (criterion for criterion in found if criterion not in criteria)
    if not wanted:
        criteria = list(configured) if configured is not None else default_criteria() if judge.model else []
    if level:
        criteria = [_at(level, criterion) for criterion in criteria]
    return Selection(criteria, checks + [criterion.name for criterion in criteria])


def _named(name: str, configured: Sequence[Criterion]) -> list[Criterion]:
    """A configured criterion keeps its threshold and mapping, asked for by its own name or its evaluator's."""
    if not name.strip():
        raise CriteriaError("an evaluator's name is empty")
    bare = name.removeprefix("builtin.")
    return (
        [criterion for criterion in configured if criterion.name == name]
        or [criterion for criterion in configured if criterion.evaluator_name.removeprefix("builtin.") == bare]
        or [Criterion(evaluator_name=name, targets=["top_level", "sub_agents"])]
    )


def _at(level: str, criterion: Criterion) -> Criterion:
    parameters = criterion.initialization_parameters | {"evaluation_level": level}
    targets = ["top_level"] if level == "conversation" else criterion.targets
    return criterion.model_copy(update={"initialization_parameters": parameters, "targets": targets})
