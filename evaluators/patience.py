"""How long a run over a dataset waits for a judge that does not answer."""

import asyncio
from collections.abc import Awaitable, Callable
from itertools import count
from time import monotonic

from evaluators.suite import Evaluation, JudgeUnavailable

DEFAULT_SECONDS = 300.0
# A judge that has never answered is more likely misnamed than busy. This many attempts take about half a minute.
FIRST_ATTEMPTS = 8


class Patience:
    """One row gives up after half the time, so that a row which breaks the judge does not take the others with it."""

    def __init__(self, seconds: float = DEFAULT_SECONDS, on_outage: Callable[[str], None] | None = None) -> None:
        self._seconds = seconds
        self._on_outage = on_outage
        self._answered = False
        self._silent_since: float | None = None
        self._given_up = False

    async def wait_out(self, attempt: Callable[[], Awaitable[Evaluation]]) -> Evaluation:
        """Raises JudgeUnavailable once it gives up. Later rows still get one attempt, which the cache may answer."""
        first_failure = None
        for attempts in count(1):
            try:
                evaluation = await attempt()
                break
            except JudgeUnavailable as outage:
                now = monotonic()
                first_failure = first_failure or now
                if self._silent_since is None:
                    self._silent_since = now
                    if self._on_outage:
                        self._on_outage(outage.message)
                self._given_up |= (
                    outage.permanent
                    or now + outage.retry_after - self._silent_since > self._seconds
                    or (not self._answered and attempts >= FIRST_ATTEMPTS)
                )
                if self._given_up or now - max(first_failure, self._silent_since) > self._seconds / 2:
                    raise
                await asyncio.sleep(outage.retry_after)
        if not all(call.from_cache for call in evaluation.calls):
            self._answered, self._silent_since, self._given_up = True, None, False
        return evaluation
