"""How many calls may be in flight: halved on trouble, regrown on success."""

import asyncio
from collections import deque
from time import monotonic
from typing import Literal

from evaluators.judge.calls import JudgeUnavailable

FIRST_PAUSE_SECONDS = 0.5
LONGEST_BACKOFF_SECONDS = 15.0
PERMANENT_PAUSE_SECONDS = 30.0
LONGEST_RETRY_AFTER_SECONDS = 3600.0
# A call sits out a pause this short. In a longer one it is refused, so that its caller keeps the work.
SHORT_PAUSE_SECONDS = 1.0
OUTAGE_MEMORY_SECONDS = 60.0

Trouble = Literal["overloaded", "down", "permanent"]


class Limiter:
    def __init__(self, most: int) -> None:
        self._most = most
        self._limit = float(most)
        # Up to here the limit doubles with each round of calls. Beyond it the judge pushed back, so it creeps.
        self._safe = float(most)
        self._in_flight = 0
        self._waiting: deque[asyncio.Future[None]] = deque()
        # Calls that set out before the last slowdown met the same trouble, and do not slow us again.
        self._round = 0
        self._failed_rounds = 0
        self._resume_at = 0.0
        self._last: tuple[str, bool] = ("", False)

    @property
    def capacity(self) -> int:
        if monotonic() < self._resume_at:
            return 0
        return max(0, int(self._limit) - self._in_flight - len(self._waiting))

    def raise_if_out(self) -> None:
        if self._failed_rounds > 1 and monotonic() < self._resume_at + OUTAGE_MEMORY_SECONDS:
            raise self._unavailable()

    async def acquire(self) -> int:
        """Returns the round, for `failed`. Pair it with `release`."""
        while True:
            pause = self._resume_at - monotonic()
            if pause > SHORT_PAUSE_SECONDS:
                self._wake(len(self._waiting))
                raise self._unavailable()
            if pause > 0:
                await asyncio.sleep(pause)
                continue
            if self._in_flight < int(self._limit):
                self._in_flight += 1
                return self._round
            turn = asyncio.get_running_loop().create_future()
            self._waiting.append(turn)
            try:
                await turn
            except asyncio.CancelledError:
                if turn in self._waiting:
                    self._waiting.remove(turn)
                self._wake(1)
                raise

    def release(self) -> None:
        self._in_flight -= 1
        self._wake(int(self._limit) - self._in_flight)

    def succeeded(self) -> None:
        self._failed_rounds = 0
        growth = 1 if self._limit < self._safe else max(1 / self._limit, 0.05)
        self._limit = min(self._most, self._limit + growth)

    def failed(self, started: int, trouble: Trouble, message: str, retry_after: float | None) -> JudgeUnavailable:
        pause = 0.0
        if started == self._round:
            self._round += 1
            self._failed_rounds += 1
            if trouble == "overloaded" and self._in_flight > 1:
                self._limit = self._safe = max(1.0, min(self._limit, self._in_flight) / 2)
            else:
                self._limit = max(1.0, self._limit / 2)
            if self._failed_rounds > 1 or trouble == "permanent":
                self._limit = 1.0
            if trouble == "permanent":
                pause = PERMANENT_PAUSE_SECONDS
            elif self._failed_rounds > 1 or trouble == "overloaded":
                pause = min(FIRST_PAUSE_SECONDS * 2 ** min(self._failed_rounds - 1, 10), LONGEST_BACKOFF_SECONDS)
        if retry_after is not None:
            pause = min(retry_after, LONGEST_RETRY_AFTER_SECONDS)
        self._resume_at = max(self._resume_at, monotonic() + pause)
        self._last = message, trouble == "permanent"
        return self._unavailable()

    def _unavailable(self) -> JudgeUnavailable:
        message, permanent = self._last
        return JudgeUnavailable(message, max(self._resume_at - monotonic(), FIRST_PAUSE_SECONDS), permanent)

    def _wake(self, count: int) -> None:
        while count > 0 and self._waiting:
            if not (turn := self._waiting.popleft()).done():
                turn.set_result(None)
                count -= 1
