"""Row numbers that sort by time, so that a time range is a range of the primary key."""

import itertools
import secrets
from collections.abc import Iterator

_COUNTER_BITS = 21
_LAST_MILLISECOND = 2 ** (63 - _COUNTER_BITS) - 1


def seq_at(time: float) -> int:
    """The lowest number of that millisecond. Times that no row can have are clamped to fit the column."""
    return int(min(max(time * 1000, 0), _LAST_MILLISECOND)) << _COUNTER_BITS


def time_of(seq: int) -> float:
    return (seq >> _COUNTER_BITS) / 1000


def new_seqs(now: float) -> Iterator[int]:
    """Replicas need not agree: in the rare collision, the transaction runs again from another start."""
    return itertools.count(seq_at(now) + secrets.randbits(_COUNTER_BITS - 1))
