"""Ranks what accounts for the extra failures of one window over another. Pure."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from collector.store.packing import digest
from collector.store.turns import StoredTurn
from collector.web.rates import Tally, extra_failures, surprise, tally_of
from evaluators.results import Result
from evaluators.subjects import all_messages, steps_in, steps_of

_MOST = 8
_EXAMPLES = 3
# Of all the extra failures.
_LEAST_SHARE = 0.1
# What nearly every turn of both windows has cannot tell them apart.
_EVERYWHERE = 0.98
# Between causes that fit the failures equally well, the one that is new comes first.
_NOVELTY_BONUS = 0.2
# A group's earlier rate is drawn towards the baseline with the weight of this many sampled failures.
_PRIOR_FAILURES = 10
_RIVAL_FIT = 0.9
# A prompt's line in fewer conversations than this is taken for a detail of one user, such as a name or a time.
_SHARED_BY = 3
_LINES_SHOWN = 12

_Trait = tuple[str, str]


@dataclass(slots=True)
class Case:
    """A sampled turn."""

    stored: StoredTurn
    failed: bool
    # How many turns it stands for.
    weight: float
    version: str | None
    # The evaluator's own result where the turn failed, and its components that failed.
    result: Result | None
    components: Sequence[str]
    traits: set[_Trait] = field(default_factory=set)


@dataclass(slots=True)
class Presence:
    # Of the window's verdicts.
    share: float
    failure_rate: float | None


@dataclass(slots=True)
class Example:
    trace_id: str | None
    span_id: str | None
    reason: str


@dataclass(slots=True)
class Cause:
    kind: str
    value: str
    extra_failures: float
    # Of all the extra failures. Causes overlap, so these do not add up to 1.
    share: float
    before: Presence
    after: Presence
    examples: list[Example]
    # True if the causes ranked above it explain its extra failures.
    bystander: bool = False
    # For a system prompt: its first line, and how it differs from the one that its agent used most before.
    first_line: str | None = None
    added_lines: list[str] = field(default_factory=list)
    removed_lines: list[str] = field(default_factory=list)


class _Candidate(NamedTuple):
    fit: float
    cause: Cause
    cases: list[Case]
    # The failure rate at which this group would have left the window's as it was.
    expected: float


def rank_causes(before: Sequence[Case], after: Sequence[Case]) -> list[Cause]:
    """First comes the narrowest group of turns that holds the most extra failures.

    A group's extra failures are those of the window, less what the turns outside it explain. That finds a group that
    got worse, a new one, and one that always failed and has grown.
    """
    prompts = _describe([*before, *after])
    was, now, earlier = tally_of(before), tally_of(after), _by_trait(before)
    prior = _PRIOR_FAILURES * max((case.weight for case in before if case.failed), default=0)
    groups = _by_trait(after).items()
    weighed = (_weigh(trait, cases, tally_of(earlier.get(trait, ())), was, now, prior) for trait, cases in groups)
    candidates = sorted(filter(None, weighed), key=lambda each: (-each.fit, each.cause.kind, each.cause.value))
    covered: set[_Trait] = set()
    for fit, cause, cases, expected in candidates:
        outside = tally_of(case for case in cases if covered.isdisjoint(case.traits))
        # Two changes that came together cannot be told apart, so neither excuses the other.
        rival = not cause.before.share and fit > _RIVAL_FIT * candidates[0].fit
        own_extra = outside[1] - expected * sum(outside)
        cause.bystander = bool(covered) and not rival and own_extra < 2 * _LEAST_SHARE * extra_failures(was, now)
        if not cause.bystander:
            covered.add((cause.kind, cause.value))
    chosen = sorted(candidates, key=lambda each: each.cause.bystander)[:_MOST]
    for _, cause, cases, _ in chosen:
        if (cause.kind, cause.value) in prompts:
            _compare_prompts(cause, prompts, before, cases[-1])
    return [each.cause for each in chosen]


def _weigh(trait: _Trait, cases: list[Case], own_was: Tally, was: Tally, now: Tally, prior: float) -> _Candidate | None:
    own, baseline, extra = tally_of(cases), was[1] / sum(was), extra_failures(was, now)
    rest_was, rest = (was[0] - own_was[0], was[1] - own_was[1]), (now[0] - own[0], now[1] - own[1])
    # With one made-up turn at the baseline, in case it was empty.
    rest_rate = (rest_was[1] + baseline) / (sum(rest_was) + 1)
    own_extra = min(own[1], extra - (rest[1] - rest_rate * sum(rest)))
    then, here = _presence(own_was, was), _presence(own, now)
    failures = [case for case in cases if case.failed]
    if len(failures) < 2 or not 0 < _LEAST_SHARE * extra <= own_extra or min(then.share, here.share) > _EVERYWHERE:
        return None
    # Without a floor, any group could claim that none of its failures were to be expected.
    floor = min(baseline, (own_was[1] + prior) / (sum(own_was) + prior / baseline)) if prior else 0.5 / (sum(was) + 1)
    expected = max((own[1] - own_extra) / sum(own), floor)
    if expected >= own[1] / sum(own):
        return None
    fit = surprise(own, expected) * (1 + _NOVELTY_BONUS * max(0, 1 - then.share / here.share))
    cause = Cause(*trait, own_extra, min(1, own_extra / extra), then, here, _examples(failures))
    return _Candidate(fit, cause, cases, expected)


def rank_components(before: Sequence[Case], after: Sequence[Case]) -> list[Cause]:
    """Apart from the causes, because a component is a kind of failure and no group of turns."""
    was, now = tally_of(before), tally_of(after)
    extra = extra_failures(was, now)
    ranked = []
    for name in sorted({name for case in after for name in case.components}):
        failures = [case for case in after if name in case.components]
        then = tally_of(case for case in before if name in case.components)[1] / sum(was)
        here = tally_of(failures)[1] / sum(now)
        if extra > 0 and (own_extra := (here - then) * sum(now)) >= 1:
            share = min(1, own_extra / extra)
            ranked.append(
                Cause("component", name, own_extra, share, Presence(1, then), Presence(1, here), _examples(failures))
            )
    return sorted(ranked, key=lambda cause: -cause.extra_failures)


def _describe(cases: Sequence[Case]) -> dict[_Trait, list[str]]:
    """Gives each case its traits, and returns the lines of each system prompt."""
    by_text: dict[str, list[Case]] = defaultdict(list)
    whole = any(case.result and case.result.level == "conversation" for case in cases)
    for case in cases:
        turn = case.stored.turn
        named = {"agent": case.stored.labels.agent, "agent_version": turn.agent_version, "model": turn.model}
        named |= {"environment": turn.environment, "evaluator_version": case.version}
        case.traits = {(kind, value) for kind, value in named.items() if value}
        steps = steps_in(all_messages(turn)) if whole else steps_of(turn)
        case.traits |= {("tool", step.call.name) for step in steps}
        by_text["\n".join(m.text for m in turn.query if m.role in ("system", "developer"))].append(case)
    lines = {text: list(dict.fromkeys(filter(None, map(str.strip, text.splitlines())))) for text in by_text}
    uses: Counter[str] = Counter()
    for text, its_cases in by_text.items():
        uses.update(lines[text] * min(_SHARED_BY, len({case.stored.conversation_seq for case in its_cases})))
    prompts = {}
    for text, its_cases in by_text.items():
        if shared := [line for line in lines[text] if uses[line] >= _SHARED_BY]:
            trait = ("system_prompt", digest(*shared, size=4).hex())
            prompts[trait] = shared
            for case in its_cases:
                case.traits.add(trait)
    return prompts


def _compare_prompts(cause: Cause, prompts: dict[_Trait, list[str]], before: Sequence[Case], example: Case) -> None:
    own = (cause.kind, cause.value)
    same_agent = [case for case in before if case.stored.labels == example.stored.labels]
    used = Counter(trait for case in same_agent for trait in case.traits if trait in prompts)
    lines, usual = prompts[own], prompts[used.most_common(1)[0][0]] if used else []
    known, kept = set(usual), set(lines)
    cause.first_line = lines[0]
    cause.added_lines = [line for line in lines if line not in known][:_LINES_SHOWN]
    cause.removed_lines = [line for line in usual if line not in kept][:_LINES_SHOWN]


def _by_trait(cases: Iterable[Case]) -> dict[_Trait, list[Case]]:
    found = defaultdict(list)
    for case in cases:
        for trait in case.traits:
            found[trait].append(case)
    return found


def _presence(own: Tally, window: Tally) -> Presence:
    return Presence(sum(own) / sum(window), own[1] / sum(own) if sum(own) else None)


def _examples(failures: Sequence[Case]) -> list[Example]:
    """The latest for each of the commonest reasons, then the latest of all."""
    examples = [
        Example(case.stored.turn.trace_id, case.stored.turn.span_id, case.result.reason if case.result else "")
        for case in reversed(failures)
    ]
    commonest = Counter(example.reason for example in examples).most_common(_EXAMPLES)
    typical = [next(example for example in examples if example.reason == reason) for reason, _ in commonest]
    return [*typical, *(example for example in examples if example not in typical)][:_EXAMPLES]
