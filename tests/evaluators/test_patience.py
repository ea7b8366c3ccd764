import asyncio
from types import SimpleNamespace

import pytest

from evaluators import patience
from evaluators.patience import Patience
from evaluators.suite import Evaluation, JudgeCall, JudgeUnavailable


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=1.0)

    async def sleep(seconds):
        clock.now += seconds

    monkeypatch.setattr(patience, "monotonic", lambda: clock.now)
    monkeypatch.setattr(patience, "asyncio", SimpleNamespace(sleep=sleep))
    return clock


def scored(waiting, clock, *, out_for, retry_after=10):
    """Whether a row is scored by a judge that is out for so many seconds from now."""
    back_at = clock.now + out_for

    async def attempt():
        if clock.now < back_at:
            raise JudgeUnavailable("down", retry_after)
        return Evaluation([], [JudgeCall("m", [], "")])

    try:
        asyncio.run(waiting.wait_out(attempt))
    except JudgeUnavailable:
        return False
    return True


def test_a_row_that_breaks_the_judge_does_not_take_the_others_with_it(clock):
    waiting = Patience(300)
    assert [scored(waiting, clock, out_for=seconds) for seconds in (0, 10**6, 15, 120)] == [True, False, True, True]


def test_a_judge_that_stays_out_is_waited_for_once(clock):
    waiting = Patience(300)
    assert scored(waiting, clock, out_for=0)
    assert not any(scored(waiting, clock, out_for=10**6) for _ in range(50))
    assert 280 < clock.now <= 301
    assert scored(waiting, clock, out_for=0)
    assert scored(waiting, clock, out_for=30)


def test_a_judge_that_never_answered_gets_few_attempts_but_its_retry_after_is_honoured(clock):
    assert not scored(Patience(300), clock, out_for=10**6, retry_after=2)
    assert clock.now < 20
    assert scored(Patience(300), clock, out_for=120, retry_after=60)
