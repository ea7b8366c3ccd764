"""Criteria, checked and turned into evaluators."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from fnmatch import translate
from pathlib import Path
from typing import Any, Literal

from converters.schema import Record
from evaluators.checks import CHECKS
from evaluators.criteria import CriteriaError, Criterion, evaluator_file
from evaluators.functions import UserFunction
from evaluators.judge.prompt import PROMPT_VERSION
from evaluators.judge.settings import JudgeSettings
from evaluators.navigation import MODES, navigate, parse_expected
from evaluators.results import Level, Result, Series, Verdict
from evaluators.rubric import Composite, Rubric, built_in, built_in_names, digest, load
from evaluators.subjects import Subject
from evaluators.triage import given

NAVIGATION = "task_navigation_efficiency"
# Foundry's ways to name or describe the judge. Any criterion may carry them.
_JUDGE_PARAMETERS = ("deployment_name", "model", "is_reasoning_model")


class Compiled:
    """A criterion that is ready to run. The first of its series is its own; a composite's components follow."""

    judged = False
    series: list[Series]

    def __init__(self, criterion: Criterion) -> None:
        self.name = criterion.name
        self.data_mapping = criterion.data_mapping
        self.sampling_rate = criterion.sampling_rate
        self.on_top_level = "top_level" in criterion.targets
        self.on_sub_agents = "sub_agents" in criterion.targets
        self.only_failed_checks = criterion.only_failed_checks
        self._parameters = {
            name: value
            for name, value in criterion.initialization_parameters.items()
            if value is not None and name not in _JUDGE_PARAMETERS
        }
        level = self._choice("evaluation_level", ("turn", "conversation"))
        self.level: Literal["turn", "conversation"] | None = level
        if level == "conversation" and self.on_sub_agents:
            raise CriteriaError("a conversation holds top-level turns only, so it cannot target sub_agents")
        where = criterion.filter
        self._fields = [
            (name, _pattern(values)) for name in ("agent", "service", "environment") if (values := getattr(where, name))
        ]
        self._attributes = {name: _pattern(values) for name, values in where.attributes.items()}
        self.attribute_names = tuple(self._attributes)

    def matches(self, record: Record) -> bool:
        for name, pattern in self._fields:
            value = (record.agent_name or record.service) if name == "agent" else getattr(record, name)
            if value is None or not pattern.match(value):
                return False
        for name, pattern in self._attributes.items():
            value = record.attributes.get(name)
            values = value if isinstance(value, list) else [value]
            if not any(item is not None and pattern.match(_spelled(item)) for item in values):
                return False
        return True

    def _choice(self, name: str, choices: Sequence[str]) -> Any:
        if name not in self._parameters:
            return None
        value = str(self._parameters.pop(name)).strip().lower()
        if value not in choices:
            raise CriteriaError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
        return value

    def _refuse_other_parameters(self) -> None:
        if self._parameters:
            raise CriteriaError(f"unknown initialization parameter {', '.join(self._parameters)}")


class Judged(Compiled):
    judged = True

    def __init__(self, criterion: Criterion, evaluator: Rubric | Composite, folder: Path, judge: JudgeSettings) -> None:
        super().__init__(criterion)
        parameters = criterion.initialization_parameters
        named = parameters.get("deployment_name") or parameters.get("model")
        self.model = str(named if named and judge.use_deployment_names else judge.model)
        threshold = self._parameters.pop("threshold", None)
        self._refuse_other_parameters()
        self.composite = isinstance(evaluator, Composite)
        if isinstance(evaluator, Composite):
            self.rubrics = [_component(name, folder) for name in evaluator.components]
            self.inputs = evaluator.inputs
            if len({rubric.name for rubric in self.rubrics}) < len(self.rubrics):
                raise CriteriaError("two components have the same name")
        else:
            self.rubrics, self.inputs = [evaluator], {}
        thresholds = self._thresholds(threshold)
        self.series = []
        for rubric in self.rubrics:
            at = _threshold(thresholds.get(rubric.name, rubric.threshold), rubric.name, rubric.scale)
            version = digest(PROMPT_VERSION, rubric.digest, self.model, float(at), self.inputs.get(rubric.name))
            self.series.append(
                Series(self.name, rubric.name, version, at, rubric.scale, rubric.higher_is_better, self.composite)
            )
        if self.composite:
            version = digest(*(series.version for series in self.series))
            self.series.insert(0, Series(self.name, evaluator.name, version, 1))
        if judge.model is None:
            raise CriteriaError("it needs a judge; set judge.model (SPANJUDGE_JUDGE__MODEL)")

    def _thresholds(self, threshold: Any) -> Mapping[str, Any]:
        names = [rubric.name for rubric in self.rubrics]
        if isinstance(threshold, dict):
            if unknown := [str(name) for name in threshold if name not in names]:
                raise CriteriaError(f"threshold names {', '.join(unknown)}; the components are {', '.join(names)}")
            return threshold
        if threshold is None:
            return {}
        if not self.composite:
            return {names[0]: threshold}
        # Foundry takes a lone number and ignores it. 1 is the composite's own threshold; more is meant for 1-5 scales.
        if _threshold(threshold, self.name, (1, 5)) == 1:
            return {}
        return {rubric.name: threshold for rubric in self.rubrics if rubric.scale == (1, 5)}

    def results(self, verdicts: list[Verdict], level: Level) -> list[Result]:
        """`verdicts` has one for each rubric."""
        parts = [
            series.result(verdict, level)
            for series, verdict in zip(self.series[self.composite :], verdicts, strict=True)
        ]
        return [self.series[0].result(_roll_up(parts), level), *parts] if self.composite else parts


def _roll_up(parts: list[Result]) -> Verdict:
    failed, errors, skipped = (
        [part for part in parts if part.label == label] for label in ("fail", "error", "not_applicable")
    )
    model = next((part.model for part in parts if part.model), None)
    details: dict[str, Any] = {
        "failed_evaluators": [part.metric for part in failed],
        "skipped_evaluators": [part.metric for part in skipped],
    }
    if cut := next((part.details["truncated"] for part in parts if "truncated" in part.details), None):
        details["truncated"] = cut
    if errors:
        reason = f"No verdict on {', '.join(part.metric for part in errors)}. {errors[0].reason}"
        return Verdict(None, reason, details, errors[0].details["error_type"], model)
    if len(skipped) == len(parts):
        return Verdict(None, f"No component applies. {parts[0].reason}", details, model=model)
    if parts[0].level == "conversation":
        turns = (turn for part in failed if (turn := part.details.get("failed_turn")) is not None)
        details["failed_turn"] = min(turns, default=None)
    if failed:
        reasons = " ".join(f"{part.metric}: {part.reason}" for part in failed)
        return Verdict(0, f"Failed {', '.join(details['failed_evaluators'])}. {reasons}", details, model=model)
    return Verdict(1, "Every component that applies passed.", details, model=model)


class Computed(Compiled):
    """A criterion that needs no model."""

    async def verdict(self, subject: Subject, inputs: Mapping[str, Any]) -> Verdict:
        raise NotImplementedError


class Navigation(Computed):
    def __init__(self, criterion: Criterion) -> None:
        super().__init__(criterion)
        self._mode = self._choice("matching_mode", MODES) or MODES[0]
        expected = self._parameters.pop("expected_actions", None)
        _threshold(self._parameters.pop("threshold", 1), NAVIGATION, (1, 1))
        self._refuse_other_parameters()
        self._expected = None if expected is None else parse_expected(expected)
        self.series = [Series(self.name, NAVIGATION, digest(self._mode, self._expected), 1)]

    async def verdict(self, subject: Subject, inputs: Mapping[str, Any]) -> Verdict:
        expected = self._expected
        value = given(subject, inputs, "expected_actions")
        if value is None and expected is None:
            # Foundry's other name for it, unless the column holds a reference answer.
            truth = given(subject, inputs, "ground_truth")
            value = None if isinstance(truth, str) and not truth.lstrip().startswith("[") else truth
        if value is not None:
            try:
                expected = parse_expected(value)
            except ValueError as error:
                return Verdict(None, f"{error}.", error="invalid_input")
        if expected is None:
            return Verdict(None, "There are no expected_actions.")
        return navigate(subject, expected, self._mode)


class Function(Computed):
    def __init__(self, criterion: Criterion, path: Path, name: str) -> None:
        super().__init__(criterion)
        self._has_scale = "scale" in self._parameters
        scale = self._parameters.pop("scale", (0, 1))
        if not isinstance(scale, list | tuple) or len(scale) != 2:
            raise CriteriaError("scale must be [lowest, highest]")
        low, high = sorted(_threshold(end, "scale", (-math.inf, math.inf)) for end in scale)
        higher_is_better = self._choice("higher_is_better", ("true", "false")) != "false"
        threshold = _threshold(self._parameters.pop("threshold", (low + high) / 2), name, (low, high))
        self._worst_and_best = (low, high) if higher_is_better else (high, low)
        self._function = UserFunction(path, name, self._parameters)
        version = digest(self._function.digest, threshold, self._worst_and_best)
        self.series = [Series(self.name, name, version, threshold, (low, high), higher_is_better)]

    async def verdict(self, subject: Subject, inputs: Mapping[str, Any]) -> Verdict:
        verdict = await self._function(subject, inputs, self._worst_and_best)
        # Against the default scale, every score of a function that grades from 1 to 5 would pass.
        if not self._has_scale and round(verdict.score or 0, 3) > 1:
            reason = f"The function returned {verdict.score}, which is off the default scale. Set the parameter scale."
            return Verdict(None, reason, error="evaluator_error")
        return verdict


def compile_criteria(criteria: Sequence[Criterion], judge: JudgeSettings) -> list[Compiled]:
    compiled = []
    taken: set[str] = set()
    rubrics: dict[str, Rubric] = {}
    for criterion in criteria:
        try:
            if criterion.name in CHECKS:
                raise CriteriaError("that is the name of a check, and checks run on every turn without a criterion")
            ready = _compile(criterion, judge)
            names = {series.evaluator for series in ready.series}
            if taken & names:
                raise CriteriaError("another criterion has that name; give each a name of its own")
            taken |= names
            for rubric in ready.rubrics if isinstance(ready, Judged) else ():
                if rubrics.setdefault(rubric.name, rubric).digest != rubric.digest:
                    raise CriteriaError(f"two different rubrics are named {rubric.name}")
        except ValueError as error:
            raise CriteriaError(f"criterion {criterion.name!r}: {error}") from None
        compiled.append(ready)
    return compiled


def _compile(criterion: Criterion, judge: JudgeSettings) -> Compiled:
    if file := evaluator_file(criterion.evaluator_name):
        path, function = file
        return Function(criterion, path, function) if function else Judged(criterion, load(path), path.parent, judge)
    if criterion.evaluator_name.removeprefix("builtin.") == NAVIGATION:
        return Navigation(criterion)
    return Judged(criterion, _built_in(criterion.evaluator_name), Path(), judge)


def _built_in(name: str) -> Rubric | Composite:
    bare = name.removeprefix("builtin.")
    if bare in built_in_names():
        return built_in(bare)
    known = sorted([*built_in_names(), NAVIGATION])
    close = get_close_matches(bare.lower(), known, n=1, cutoff=0.75)
    hint = f"did you mean {close[0]}?" if close else f"use FILE.yaml, FILE.py:FUNCTION or one of {', '.join(known)}"
    raise CriteriaError(f"unknown evaluator {name!r}; {hint}")


def _component(name: str, folder: Path) -> Rubric:
    rubric = load(folder / name) if evaluator_file(name) else _built_in(name)
    if not isinstance(rubric, Rubric):
        raise CriteriaError(f"the component {name} is itself a composite")
    return rubric


def _threshold(value: Any, name: str, scale: tuple[float, float]) -> int | float:
    try:
        number = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError):
        number = math.nan
    if not (math.isfinite(number) and scale[0] <= number <= scale[1]):
        raise CriteriaError(f"the threshold of {name} must be on its scale, {scale[0]} to {scale[1]}, not {value!r}")
    return int(number) if number.is_integer() else number


def _spelled(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _pattern(values: Iterable[object]) -> re.Pattern[str]:
    """Only `*` is special."""
    return re.compile("|".join(translate(re.sub(r"[\[?]", r"[\g<0>]", _spelled(value))) for value in values))
