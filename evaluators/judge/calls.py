"""The record of a call to the judge, the cache of replies, and the ways in which a call fails."""

from dataclasses import dataclass
from typing import Protocol

from evaluators.results import ErrorType


@dataclass(slots=True)
class JudgeCall:
    model: str
    # Exactly as sent.
    messages: list[dict[str, str]]
    reply: str
    # Estimated if the server reports none, and 0 for a reply from the cache.
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    seconds: float = 0.0
    valid: bool = False
    from_cache: bool = False


class ReplyCache(Protocol):
    """Valid replies, by a hash of the request."""

    def get(self, key: str) -> str | None: ...

    def put(self, key: str, reply: str) -> None: ...


class JudgeUnavailable(Exception):
    """The judge as a whole cannot answer, so the work should be held back. The message is safe to log."""

    def __init__(self, message: str, retry_after: float, permanent: bool = False) -> None:
        super().__init__(message)
        self.message = message
        self.retry_after = retry_after
        # Waiting will not help without a person: the key, the model's name or the quota.
        self.permanent = permanent
        # Those already paid for.
        self.calls: list[JudgeCall] = []


class Rejected(Exception):
    """Trouble that belongs to one transcript."""

    def __init__(self, error_type: ErrorType, reason: str) -> None:
        super().__init__(reason)
        self.error_type = error_type
        self.reason = reason


class TooLong(Exception):
    def __init__(self, context_tokens: int | None) -> None:
        # The model's context, if the server said.
        self.context_tokens = context_tokens


@dataclass(frozen=True, slots=True)
class Completion:
    call: JudgeCall
    # As the server counted them; 0 if it did not.
    prompt_tokens: int
    trouble: Rejected | None
