"""Tells the senders that wait their turn from those that were just served, so that a flood cannot starve the rest."""

import time
from collections import OrderedDict
from collections.abc import Hashable

from collector.receiver.refusals import RETRY_SECONDS

# A stock exporter's second retry comes after this, well before it gives up.
TURN_SECONDS = 2 * RETRY_SECONDS - 0.5


class Senders:
    """A sender is a connection. It remembers only those of the last TURN_SECONDS."""

    def __init__(self) -> None:
        self._served_at: OrderedDict[Hashable, float] = OrderedDict()

    def has_turn(self, sender: Hashable) -> bool:
        long_ago = time.monotonic() - TURN_SECONDS
        while self._served_at and next(iter(self._served_at.values())) <= long_ago:
            self._served_at.popitem(last=False)
        return sender not in self._served_at

    def served(self, sender: Hashable) -> None:
        self._served_at[sender] = time.monotonic()
        self._served_at.move_to_end(sender)
