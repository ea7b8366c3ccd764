"""Canonical turns and conversations in, results out. The names here are the Python API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evaluators.api import RowResult, evaluate, evaluate_rows
    from evaluators.criteria import CriteriaError, Criterion
    from evaluators.judge.settings import JudgeSettings
    from evaluators.results import Result
    from evaluators.suite import Suite

__all__ = ["CriteriaError", "Criterion", "JudgeSettings", "Result", "RowResult", "Suite", "evaluate", "evaluate_rows"]


def __getattr__(name: str) -> Any:
    """Imported on first use, so that a module of this package does not bring all the others with it."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("evaluators.suite" if name == "CriteriaError" else "evaluators.api"), name)
