"""The budget as all replicas share it."""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import Connection, select, update

from collector.pipeline.budget import Budget
from collector.settings import Settings
from collector.store.schema import state


@contextmanager
def locked_budget(connection: Connection, settings: Settings, now: float) -> Iterator[Budget | None]:
    """None where there is no judge or no limit. Changes are saved with the caller's transaction."""
    per_hour = settings.judge.tokens_per_hour
    if per_hour is None or not settings.judge.model:
        yield None
        return
    budget = Budget.resume(connection.execute(select(state.c.budget).with_for_update()).scalar_one(), per_hour, now)
    yield budget
    connection.execute(update(state).values(budget=budget.saved()))
