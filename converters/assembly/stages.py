"""Runs many traces through each stage of the work together, which the processor predicts far better than one whole."""

from collections.abc import Generator, Iterable, Iterator
from itertools import islice
from typing import TypeVar

T = TypeVar("T")

# Work that marks the end of each stage with a bare `yield`.
Staged = Generator[None, None, T]

# More than this no longer fit the processor's cache.
_TOGETHER = 8


def in_step(works: Iterable[Staged[T]]) -> Iterator[T]:
    """Their results, in order."""
    remaining = iter(works)
    while group := list(islice(remaining, _TOGETHER)):
        results: dict[Staged[T], T] = {}
        active = group
        while active:
            for work in active:
                try:
                    next(work)
                except StopIteration as end:
                    results[work] = end.value
            if results:
                active = [work for work in active if work not in results]
        yield from map(results.pop, group)
