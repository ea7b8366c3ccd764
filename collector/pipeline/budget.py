"""The hourly token budget. Pure: the caller keeps it in the store, where all replicas share it.

Two parts work together. A controller lowers the sampling rate of new conversations so that their cost meets a
target a little under the budget. A ledger of the last hour's spending is the hard limit behind it.
"""

import math
from dataclasses import asdict, dataclass, field
from typing import Any

HOUR = 3600
# Of the budget. The rest absorbs the noise of sampling.
_TARGET = 0.9
# Demand is averaged over this time: long enough to be smooth, short enough to follow a day's curve.
_DEMAND_SECONDS = 1200
# Tokens admitted ahead of the target's pace are paid back at this many times their amount per hour.
_PAYBACK = 2
# Of the target. Sampling never stops altogether.
_FLOOR = 0.1
# Of the budget: a pace per hour and a burst, a fifth together.
_TARGETED_PACE, _TARGETED_BURST = 0.16, 0.04
# The weight that each finished call leaves to the earlier ones, in learning what estimates really cost.
_COST_MEMORY = 0.95
# Kept free for conversations under way: so many usual calls, and at most this share of the budget.
_KEPT_CALLS, _MOST_KEPT = 25, 0.5


@dataclass
class Budget:
    per_hour: int
    time: float = 0
    # Estimated tokens that the configured rates asked for, fading with time.
    demand: float = 0
    # Tokens admitted ahead of the pace: all of them, and the targeted ones.
    ahead: float = 0
    targeted: float = 0
    estimated: float = 0
    paid: float = 0
    # Tokens by minute; the keys are text, as in JSON.
    ledger: dict[str, int] = field(default_factory=dict)

    @classmethod
    def resume(cls, saved: dict[str, Any], per_hour: int, now: float) -> "Budget":
        budget = cls(**{**saved, "per_hour": per_hour})
        budget.advance(now)
        return budget

    def saved(self) -> dict[str, Any]:
        return asdict(self)

    def advance(self, now: float) -> None:
        hours = max(0.0, now - self.time) / HOUR
        self.time = max(now, self.time)
        self.demand *= math.exp(-hours * HOUR / _DEMAND_SECONDS)
        self.ahead = max(0.0, self.ahead - hours * _TARGET * self.per_hour)
        self.targeted = max(0.0, self.targeted - hours * _TARGETED_PACE * self.per_hour)
        self.ledger = {minute: tokens for minute, tokens in self.ledger.items() if int(minute) >= self.minute - 60}

    @property
    def minute(self) -> int:
        return int(self.time // 60)

    @property
    def spent(self) -> int:
        return sum(self.ledger.values())

    @property
    def kept_free(self) -> float:
        """Without it, long conversations would meet the hard limit, and their later turns miss the pass rate."""
        usual_call = (1 - _COST_MEMORY) * self.paid
        return min(max(_KEPT_CALLS * usual_call, (1 - _TARGET) * self.per_hour), _MOST_KEPT * self.per_hour)

    @property
    def squeeze(self) -> float:
        """The share of the configured rates at which a conversation that starts now is sampled."""
        target = _TARGET * self.per_hour
        full = self.spent > self.per_hour - self.kept_free
        allowed = max(0 if full else target - _PAYBACK * self.ahead, _FLOOR * target)
        wanted = self.cost(self.demand) * HOUR / _DEMAND_SECONDS
        return allowed / wanted if wanted > allowed else 1.0

    def cost(self, estimate: float) -> float:
        """Reasoning models, above all, use more than the estimate."""
        return estimate * self.paid / self.estimated if self.estimated else estimate

    def admit(self, *, wanted: int, sampled: int) -> None:
        self.demand += wanted
        self.ahead = min(self.ahead + self.cost(sampled), self.per_hour)

    def admit_targeted(self, estimate: int) -> bool:
        cost = self.cost(estimate)
        # Under a small budget one turn may cost more than the burst; such turns go one at a time.
        room = _TARGETED_BURST * self.per_hour - self.targeted if self.targeted else _TARGETED_PACE * self.per_hour
        if cost > room:
            return False
        self.targeted += cost
        self.admit(wanted=0, sampled=estimate)
        return True

    def reserve(self, estimate: int, *, late: bool) -> int | None:
        """The tokens now set aside for a call, or None if it must wait. A backlog leaves room for new work."""
        tokens = math.ceil(max(estimate, self.cost(estimate)))
        if tokens and self.spent + tokens > self.per_hour - (self.kept_free if late else 0):
            return None
        self._book(self.minute, tokens)
        if late:
            self.admit(wanted=0, sampled=estimate)
        return tokens

    def settle(self, *, minute: int, reserved: int, estimate: int, used: int) -> None:
        self._book(minute, used - reserved)
        if estimate and used:
            self.estimated = _COST_MEMORY * self.estimated + estimate
            self.paid = _COST_MEMORY * self.paid + used

    def _book(self, minute: int, tokens: int) -> None:
        self.ledger[str(minute)] = max(0, self.ledger.get(str(minute), 0) + tokens)
