"""Logs trouble without flooding the log, and without any message content."""

import logging
import time
import traceback

log = logging.getLogger("spanjudge")

_REPEAT_SECONDS = 60
_REMEMBERED = 200
_reported: dict[str, float] = {}


def report(message: str) -> None:
    """The same message is logged once a minute at most; metrics count every occurrence."""
    now = time.monotonic()
    if message in _reported and now - _reported[message] < _REPEAT_SECONDS:
        return
    if len(_reported) >= _REMEMBERED:
        _reported.clear()
    _reported[message] = now
    log.warning("%s", message)


def report_bug(where: str, error: BaseException) -> None:
    """The exception's own message is left out, because it may quote a conversation."""
    report(f"{where} failed with {type(error).__name__}\n{''.join(traceback.format_tb(error.__traceback__)).rstrip()}")
