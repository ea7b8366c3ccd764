"""Puts questions to the judge: as few calls as fit, each reply validated, one second chance."""

import asyncio
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from hashlib import sha256
from typing import Any

from evaluators.judge.calls import JudgeCall, JudgeUnavailable, Rejected, ReplyCache, TooLong
from evaluators.judge.limiter import Limiter
from evaluators.judge.prompt import BYTES_PER_TOKEN, CLOSING, RETRY, Prompt, prompt_for
from evaluators.judge.redaction import rules_for
from evaluators.judge.reply import read_reply
from evaluators.judge.settings import JudgeSettings
from evaluators.judge.transcript import Fitted, Transcript, estimate_size
from evaluators.results import Verdict
from evaluators.rubric import Rubric
from evaluators.subjects import Subject, level_of

# Fewer than the average, so that a transcript which is cut to fit does fit.
FITTING_BYTES_PER_TOKEN = 3
MAX_SHRINKS = 6
MAX_HELD_REPLIES = 1000

Rubrics = tuple[Rubric, ...]

_EVIDENCE_CUT = (
    "The judge's context cannot hold all the evidence. Use a judge with a larger one (judge.context_tokens)."
)


@dataclass(slots=True)
class Question:
    """The rubrics to be asked of one model about one subject, and then their verdicts."""

    subject: Subject
    inputs: Mapping[str, Any]
    model: str
    rubrics: dict[str, Rubric] = field(default_factory=dict)
    scored_by_code: set[Rubric] = field(default_factory=set)
    verdicts: dict[str, Verdict] = field(default_factory=dict)
    # The most bytes of transcript worth sending, once the server has refused more without stating its context.
    ceiling: int = sys.maxsize

    def batches(self, most: int) -> list[Rubrics]:
        rubrics = tuple(self.rubrics.values())
        return [rubrics[start : start + most] for start in range(0, len(rubrics), most)]

    def prompt(self, rubrics: Rubrics) -> Prompt:
        return prompt_for(rubrics, level_of(self.subject) == "conversation")

    def verdict(self, rubric: Rubric, decided: Verdict | None) -> Verdict:
        if decided is not None and decided.score is None:
            return decided
        if decided is None or rubric.name in self.verdicts:
            return self.verdicts[rubric.name]
        asked = [verdict for verdict in self.verdicts.values() if verdict.model]
        if asked and all(verdict.error for verdict in asked):
            # Code decides only failures. Counted while the judge gives nothing, they would sink the pass rate.
            return replace(asked[0], reason=f"{asked[0].reason} Not counted without it: {decided.reason}")
        return decided

    def pass_over(self, rubric: Rubric, fitted: Fitted) -> None:
        self.verdicts[rubric.name] = Verdict(None, _EVIDENCE_CUT, {"truncated": fitted.cut})


def estimate_tokens(question: Question, settings: JudgeSettings) -> int:
    total = 0
    for rubrics in question.batches(settings.max_dimensions_per_call):
        prompt = question.prompt(rubrics)
        size = prompt.size + estimate_size(question.subject, prompt.reads)
        total += min(size // BYTES_PER_TOKEN + prompt.output_tokens, settings.context_tokens)
    return total


@dataclass(slots=True)
class _Spent:
    """What one evaluation has paid for."""

    calls: list[JudgeCall] = field(default_factory=list)
    replies: dict[str, str] = field(default_factory=dict)


class Runner:
    def __init__(self, settings: JudgeSettings, cache: ReplyCache | None) -> None:
        from evaluators.judge.client import Client  # it imports openai, which is slow

        self.limiter = Limiter(settings.max_concurrency)
        self._client = Client(settings, self.limiter)
        self._settings = settings
        self._cache = cache
        self._rules = rules_for(settings.redact)
        self._contexts: dict[str, int] = {}
        # Replies to evaluations that were then held back, so that the next attempt does not pay for them again.
        self._held: dict[str, str] = {}

    async def aclose(self) -> None:
        await self._client.aclose()

    async def answer(self, questions: list[Question]) -> list[JudgeCall]:
        """Fills in each question's verdicts."""
        spent = _Spent()
        most = self._settings.max_dimensions_per_call
        asking = [self._ask(question, batch, spent) for question in questions for batch in question.batches(most)]
        try:
            if len(asking) == 1:
                await asking[0]
            elif asking:
                for outcome in await asyncio.gather(*asking, return_exceptions=True):
                    if outcome is not None:
                        raise outcome
            if not spent.calls and any(question.scored_by_code for question in questions):
                # During an outage these failures would be all that is counted.
                self.limiter.raise_if_out()
        except JudgeUnavailable as error:
            error.calls = spent.calls
            self._held |= spent.replies
            while len(self._held) > MAX_HELD_REPLIES:
                del self._held[next(iter(self._held))]
            raise
        for question in questions:
            for rubric in question.scored_by_code:
                if rubric.weighs_evidence:
                    self._void_if_cut(question, rubric)
        return spent.calls

    def _void_if_cut(self, question: Question, rubric: Rubric) -> None:
        """A failure that code found counts only where the judge could have given a pass."""
        prompt = question.prompt((rubric,))
        with suppress(RecursionError):
            transcript = Transcript(question.subject, question.inputs, prompt.reads, self._rules)
            if (fitted := transcript.fit(self._budget(question, prompt))) and fitted.hides_evidence(rubric):
                question.pass_over(rubric, fitted)

    def _budget(self, question: Question, prompt: Prompt) -> int:
        """The bytes that the transcript may take."""
        return min(question.ceiling, (self._context(question.model) - prompt.tokens) * FITTING_BYTES_PER_TOKEN)

    def _context(self, model: str) -> int:
        return self._contexts.get(model, self._settings.context_tokens)

    async def _ask(self, question: Question, rubrics: Rubrics, spent: _Spent) -> None:
        try:
            await self._fit_and_ask(question, rubrics, spent)
        except RecursionError:
            _fail(question, rubrics, Rejected("invalid_input", "The transcript is nested too deeply."))
        except Rejected as trouble:
            _fail(question, rubrics, trouble)

    async def _fit_and_ask(self, question: Question, rubrics: Rubrics, spent: _Spent) -> None:
        prompt = question.prompt(rubrics)
        transcript = Transcript(question.subject, question.inputs, prompt.reads, self._rules)
        for _ in range(MAX_SHRINKS):
            context = self._context(question.model)
            budget = self._budget(question, prompt)
            if budget < transcript.size and prompt.tokens > context / 2 and len(rubrics) > 1:
                # The rubrics crowd out the transcript. More calls are better than less evidence.
                half = len(rubrics) // 2
                await self._ask(question, rubrics[:half], spent)
                await self._ask(question, rubrics[half:], spent)
                return
            if (fitted := transcript.fit(budget)) is None:
                break
            if blind := [rubric for rubric in rubrics if fitted.hides_evidence(rubric)]:
                if len(rubrics) == 1:
                    question.pass_over(rubrics[0], fitted)
                    return
                # Alone, a rubric leaves more room, so its evidence may yet fit.
                others = tuple(rubric for rubric in rubrics if rubric not in blind)
                for batch in filter(None, (others, *((rubric,) for rubric in blind))):
                    await self._ask(question, batch, spent)
                return
            try:
                await self._converse(question, rubrics, prompt, fitted, transcript.turns, spent)
            except TooLong as error:
                if error.context_tokens and error.context_tokens < context:
                    self._contexts[question.model] = error.context_tokens
                else:
                    question.ceiling = min(question.ceiling, len(fitted.text.encode()) * 3 // 5)
            else:
                return
        raise Rejected("context_too_small", "The judge's context cannot hold the rubric, the request and the answer.")

    async def _converse(
        self, question: Question, rubrics: Rubrics, prompt: Prompt, fitted: Fitted, turns: int | None, spent: _Spent
    ) -> None:
        settings, model = self._settings, question.model
        request = f"{settings.base_url}\n{model}\n{settings.reasoning_effort}\n{prompt.digest}\n{fitted.text}"
        key = sha256(request.encode()).hexdigest()
        verdicts: dict[str, Verdict] = {}
        trouble = None
        if reply := self._held.pop(key, None) or (self._cache.get(key) if self._cache is not None else None):
            verdicts = read_reply(reply, rubrics, turns, model)
            if len(verdicts) == len(rubrics):
                spent.replies[key] = reply
                spent.calls.append(JudgeCall(model, _messages(prompt, fitted, ""), reply, valid=True, from_cache=True))
        suspect = None
        for reminder in ("", RETRY) if len(verdicts) < len(rubrics) else ():
            completion = await self._client.complete(model, prompt, _messages(prompt, fitted, reminder))
            call, trouble, counted = completion.call, completion.trouble, completion.prompt_tokens
            spent.calls.append(call)
            if counted in (suspect, self._context(model)):
                raise TooLong(counted)
            if not reminder and _fills_a_context(counted, prompt, fitted):
                # Ollama cuts a long prompt without a word. If a longer prompt counts the same, that is what happened.
                suspect = counted
                continue
            if trouble and trouble.error_type != "invalid_reply":
                break
            read = {} if trouble else read_reply(call.reply, rubrics, turns, model)
            verdicts |= read
            if len(read) == len(rubrics):
                call.valid = True
                spent.replies[key] = call.reply
                if self._cache is not None:
                    self._cache.put(key, call.reply)
            if len(verdicts) == len(rubrics):
                break
        for verdict in verdicts.values() if fitted.cut else ():
            verdict.details["truncated"] = fitted.cut
        question.verdicts |= verdicts
        if len(verdicts) < len(rubrics):
            raise trouble or Rejected("invalid_reply", "The judge's reply had no valid score for this, twice.")


def _fills_a_context(counted: int, prompt: Prompt, fitted: Fitted) -> bool:
    """Contexts come in round sizes, and a prompt that was cut to one had more text than its count explains."""
    round_size = counted >= 256 and (counted % 1024 == 0 or counted.bit_count() == 1)
    return round_size and len(prompt.system) + len(fitted.text.encode()) > 2 * counted


def _messages(prompt: Prompt, fitted: Fitted, reminder: str) -> list[dict[str, str]]:
    return [
        {"role": "system", "content": prompt.system},
        {"role": "user", "content": f"{fitted.text}\n{CLOSING}{reminder}"},
    ]


def _fail(question: Question, rubrics: Rubrics, trouble: Rejected) -> None:
    verdict = Verdict(None, trouble.reason, error=trouble.error_type, model=question.model)
    for rubric in rubrics:
        question.verdicts.setdefault(rubric.name, verdict)
