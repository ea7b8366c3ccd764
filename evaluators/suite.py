"""The one way in: a set of criteria, applied to a turn or a conversation."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from evaluators.compiling import Compiled, Computed, Judged, compile_criteria
from evaluators.criteria import CriteriaError, Criterion
from evaluators.judge.calls import JudgeCall, JudgeUnavailable, ReplyCache
from evaluators.judge.runner import Question, Runner, estimate_tokens
from evaluators.judge.settings import JudgeSettings
from evaluators.results import Result, Series, Verdict
from evaluators.subjects import Subject, at_level, level_of
from evaluators.triage import Triage

__all__ = ["Compiled", "CriteriaError", "Evaluation", "JudgeCall", "JudgeUnavailable", "ReplyCache", "Series", "Suite"]


@dataclass(slots=True)
class Evaluation:
    results: list[Result]
    calls: list[JudgeCall] = field(default_factory=list)


@dataclass(slots=True)
class _Plan:
    """For each judged criterion: its question, and for each of its rubrics what code decided, or None."""

    questions: list[Question]
    decided: dict[str, tuple[Question, list[Verdict | None]]]


class Suite:
    """Use it from one event loop, and `aclose` it there."""

    def __init__(self, criteria: Sequence[Criterion], judge: JudgeSettings, cache: ReplyCache | None = None) -> None:
        self.criteria = compile_criteria(criteria, judge)
        self.attribute_names = tuple(
            dict.fromkeys(name for criterion in self.criteria for name in criterion.attribute_names)
        )
        self._settings = judge
        self._runner = Runner(judge, cache) if any(criterion.judged for criterion in self.criteria) else None

    @property
    def capacity(self) -> int:
        """How many more calls the judge would be given now."""
        return self._runner.limiter.capacity if self._runner else self._settings.max_concurrency

    async def evaluate(
        self, subject: Subject, names: Collection[str] | None = None, inputs: Mapping[str, Any] | None = None
    ) -> Evaluation:
        """Results in the order of the criteria. Raises JudgeUnavailable if it should be tried later."""
        inputs = inputs or {}
        criteria = self._chosen(names)
        plan = self._plan(subject, criteria, inputs)
        calls = await self._runner.answer(plan.questions) if self._runner and plan.questions else []
        results: list[Result] = []
        for criterion in criteria:
            if isinstance(criterion, Judged):
                question, decided = plan.decided[criterion.name]
                verdicts = list(map(question.verdict, criterion.rubrics, decided))
                results += criterion.results(verdicts, level_of(question.subject))
            elif isinstance(criterion, Computed):
                view = at_level(subject, criterion.level)
                results.append(criterion.series[0].result(await criterion.verdict(view, inputs), level_of(view)))
        return Evaluation(results, calls)

    def errors(self, subject: Subject, names: Collection[str] | None, reason: str, error_type: str) -> list[Result]:
        """Every result as an error, for a caller that gives up."""
        verdict = Verdict(None, reason, error=error_type)
        return [
            series.result(verdict, level_of(at_level(subject, criterion.level)))
            for criterion in self._chosen(names)
            for series in criterion.series
        ]

    def estimate_tokens(self, subject: Subject, names: Collection[str] | None = None) -> int:
        """Input plus expected output; 0 if no call would be made."""
        questions = self._plan(subject, self._chosen(names), {}).questions
        return sum(estimate_tokens(question, self._settings) for question in questions)

    async def aclose(self) -> None:
        if self._runner:
            await self._runner.aclose()

    def _chosen(self, names: Collection[str] | None) -> list[Compiled]:
        return self.criteria if names is None else [criterion for criterion in self.criteria if criterion.name in names]

    @staticmethod
    def _plan(subject: Subject, criteria: list[Compiled], inputs: Mapping[str, Any]) -> _Plan:
        """Criteria with the same level and model share a question, in which each rubric is asked once."""
        shape = "conversation" if level_of(subject) == "conversation" else "turn"
        triages: dict[str, Triage] = {}
        questions: dict[tuple[str, str], Question] = {}
        decided = {}
        for criterion in criteria:
            if not isinstance(criterion, Judged):
                continue
            level = criterion.level or shape
            if (triage := triages.get(level)) is None:
                triage = triages[level] = Triage(at_level(subject, level), inputs)
            if (question := questions.get((level, criterion.model))) is None:
                question = questions[level, criterion.model] = Question(triage.subject, inputs, criterion.model)
            verdicts = []
            for rubric in criterion.rubrics:
                required = criterion.inputs.get(rubric.name)
                verdict = (triage.absent(required) if required else None) or triage.decide(rubric)
                if verdict is None:
                    question.rubrics[rubric.name] = rubric
                elif verdict.score is not None:
                    question.scored_by_code.add(rubric)
                verdicts.append(verdict)
            decided[criterion.name] = question, verdicts
        return _Plan(list(questions.values()), decided)
