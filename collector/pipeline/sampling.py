"""Which criteria a turn gets, and under which `sample` label."""

from collections.abc import Sequence
from typing import NamedTuple

from collector.pipeline.budget import Budget
from collector.reasons import Skip
from collector.settings.model import Sampling
from collector.store.conversations import ConversationState
from collector.store.packing import digest
from converters.schema import Missing, Turn
from evaluators.suite import Compiled, Suite


class Choice(NamedTuple):
    # Criterion name to sample.
    criteria: dict[str, str]
    judged: bool
    tokens: int
    # Why the judge does not see the turn.
    skip: Skip | None


NOTHING = Choice({}, False, 0, None)


def draw(identity: str, *, salt: str, part: int) -> float:
    """A number from 0 to 1 that is alike on every replica. Rates nest, because all are compared with this one.

    It is a hash because upstream samplers have already selected on the raw bits of trace ids.
    """
    return int.from_bytes(digest(salt, identity, str(part), size=6)) / 2**48


class Sampler:
    def __init__(self, suite: Suite, settings: Sampling) -> None:
        self._suite = suite
        self._settings = settings
        top_level = [criterion for criterion in suite.criteria if criterion.on_top_level]
        self._of_turns = [criterion for criterion in top_level if criterion.level != "conversation"]
        self._of_conversations = [criterion for criterion in top_level if criterion.level == "conversation"]
        self._of_sub_agents = [criterion for criterion in suite.criteria if criterion.on_sub_agents]

    def for_turn(
        self, turn: Turn, failed_check: bool, conversation: ConversationState, budget: Budget | None
    ) -> Choice:
        criteria = self._of_sub_agents if turn.parent_turn else self._of_turns
        return self._choose(criteria, turn, failed_check, conversation, budget, counted=0)

    def for_conversation(
        self, turn: Turn, failed_check: bool, conversation: ConversationState, budget: Budget | None
    ) -> Choice:
        """The latest turn holds the history, so its cost stands for the conversation's."""
        return self._choose(self._of_conversations, turn, failed_check, conversation, budget, conversation.tokens)

    def _choose(
        self,
        criteria: Sequence[Compiled],
        turn: Turn,
        failed_check: bool,
        conversation: ConversationState,
        budget: Budget | None,
        counted: int,
    ) -> Choice:
        """`counted` is what earlier turns already told the budget about the same call."""
        due = criteria and [c for c in criteria if (failed_check or not c.only_failed_checks) and c.matches(turn)]
        if not due:
            return NOTHING
        wanted, chosen, targeted = [], {}, []
        for criterion in due:
            rate = criterion.sampling_rate
            if rate is None and criterion.judged:
                rate = self._settings.rate
            if criterion.only_failed_checks:
                if conversation.draw < (1 if criterion.sampling_rate is None else criterion.sampling_rate):
                    targeted.append(criterion.name)
                continue
            if rate is None or conversation.draw < rate:
                wanted.append(criterion.name)
            if rate is None or conversation.draw < rate * (conversation.squeeze if criterion.judged else 1):
                chosen[criterion.name] = "all" if rate is None else "random"
            elif failed_check and self._settings.failed_checks:
                targeted.append(criterion.name)

        tokens = self._suite.estimate_tokens(turn, chosen) if chosen else 0
        if budget:
            demand = tokens if len(wanted) == len(chosen) else self._suite.estimate_tokens(turn, wanted)
            budget.admit(wanted=max(0, demand - counted), sampled=max(0, tokens - counted))
        if targeted:
            with_targeted = self._suite.estimate_tokens(turn, [*chosen, *targeted])
            if not budget or budget.admit_targeted(max(0, with_targeted - max(tokens, counted))):
                chosen |= dict.fromkeys(targeted, "targeted")
                tokens = with_targeted
        if budget and tokens > budget.per_hour:
            chosen, tokens = {c.name: chosen[c.name] for c in due if c.name in chosen and not c.judged}, 0

        judged = [criterion.name for criterion in due if criterion.judged]
        reaches_judge = any(name in chosen for name in judged)
        skip = None
        if judged and not reaches_judge:
            skip = Skip.OVER_BUDGET if any(name in wanted or name in targeted for name in judged) else Skip.NOT_SAMPLED
        elif judged and not tokens and {Missing.ANSWER, Missing.USER_MESSAGE}.issubset(turn.missing):
            skip = Skip.CONTENT_OFF
        return Choice(chosen, reaches_judge, tokens, skip)
