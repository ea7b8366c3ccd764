"""Why spans or a turn were not scored: a closed list, shown in a metric and on the trace's page."""

from enum import StrEnum


class Skip(StrEnum):
    NO_GENAI_SPANS = "no_genai_spans"
    UNFINISHED = "unfinished"
    STEP = "step"
    DUPLICATE = "duplicate"
    TOO_LARGE = "too_large"
    PARENT_CYCLE = "parent_cycle"
    CONVERSION_ERROR = "conversion_error"
    CONTENT_OFF = "content_off"
    NOT_SAMPLED = "not_sampled"
    OVER_BUDGET = "over_budget"
    EXPIRED = "expired"
