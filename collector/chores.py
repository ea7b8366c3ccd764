"""Repeats a step in a thread of its own, whatever goes wrong in it."""

import threading
import time
from collections.abc import Callable

from collector.store.database import StoreUnavailable
from collector.trouble import report, report_bug

_REST_AFTER_TROUBLE_SECONDS = 1


class Chores:
    def __init__(self) -> None:
        self._stop = threading.Event()
        self._threads: list[threading.Thread] = []

    def start(self, name: str, step: Callable[[], float]) -> None:
        """`step` returns how many seconds to rest."""
        thread = threading.Thread(target=self._repeat, args=(name, step), name=name, daemon=True)
        self._threads.append(thread)
        thread.start()

    def stop(self, deadline: float) -> None:
        """Lets each step under way finish, until `deadline` on the monotonic clock."""
        self._stop.set()
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))

    def _repeat(self, name: str, step: Callable[[], float]) -> None:
        rest = 0.0
        while not self._stop.wait(rest):
            rest = _REST_AFTER_TROUBLE_SECONDS
            try:
                rest = step()
            except StoreUnavailable as error:
                report(str(error))
            except Exception as error:
                report_bug(name, error)
