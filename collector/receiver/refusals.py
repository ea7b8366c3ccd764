"""How a request can end, and which endings a sender may retry."""

from enum import StrEnum
from typing import NamedTuple

from google.protobuf.duration_pb2 import Duration
from google.rpc import code_pb2, error_details_pb2, status_pb2

# Stock exporters give up after 10 s, so this leaves them five attempts.
RETRY_SECONDS = 2


class Outcome(StrEnum):
    ACCEPTED = "accepted"
    INVALID = "invalid"
    TOO_LARGE = "too_large"
    UNAUTHENTICATED = "unauthenticated"
    UNSUPPORTED = "unsupported"
    TIMEOUT = "timeout"
    OVERLOADED = "overloaded"
    UNAVAILABLE = "unavailable"


class Codes(NamedTuple):
    http: int
    grpc: int
    retry: bool


CODES = {
    Outcome.INVALID: Codes(400, code_pb2.INVALID_ARGUMENT, retry=False),
    Outcome.TOO_LARGE: Codes(413, code_pb2.RESOURCE_EXHAUSTED, retry=False),
    Outcome.UNAUTHENTICATED: Codes(401, code_pb2.UNAUTHENTICATED, retry=False),
    Outcome.UNSUPPORTED: Codes(415, code_pb2.UNIMPLEMENTED, retry=False),
    # Not 408, on which OTLP clients drop their data.
    Outcome.TIMEOUT: Codes(503, code_pb2.UNAVAILABLE, retry=True),
    Outcome.OVERLOADED: Codes(503, code_pb2.UNAVAILABLE, retry=True),
    Outcome.UNAVAILABLE: Codes(503, code_pb2.UNAVAILABLE, retry=True),
}


class Refusal(Exception):
    def __init__(self, outcome: Outcome, message: str) -> None:
        super().__init__(message)
        self.outcome = outcome
        self.codes = CODES[outcome]
        self.message = message[:500]

    def status(self) -> status_pb2.Status:
        status = status_pb2.Status(code=self.codes.grpc, message=self.message)
        if self.codes.retry:
            status.details.add().Pack(retry_info())
        elif self.outcome is Outcome.INVALID:
            violation = error_details_pb2.BadRequest.FieldViolation(description=self.message)
            status.details.add().Pack(error_details_pb2.BadRequest(field_violations=[violation]))
        return status


def retry_info() -> error_details_pb2.RetryInfo:
    return error_details_pb2.RetryInfo(retry_delay=Duration(seconds=RETRY_SECONDS))
