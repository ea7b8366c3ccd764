"""One file per dialect. Each span is matched to one by its own attributes, so a trace may mix them."""

from collections.abc import Iterable

from converters.dialects.adk import Adk
from converters.dialects.agent_framework import PROVIDER, AgentFramework
from converters.dialects.genai import GenAI
from converters.dialects.langfuse import Langfuse
from converters.dialects.langsmith import LangSmith
from converters.dialects.openinference import OpenInference
from converters.dialects.openlit import OpenLit
from converters.dialects.openllmetry import OpenLLMetry
from converters.dialects.pydantic_ai import PydanticAI
from converters.dialects.strands import Strands
from converters.dialects.vercel import Vercel
from converters.spans import Span

_STANDARD, _AGENT_FRAMEWORK = (GenAI(),), (AgentFramework(),)
# Tracing SDKs add their attributes to other libraries' spans, so a span may speak several. The first one leads.
_DIALECTS = (
    Vercel(),
    Adk(),
    Strands(),
    OpenInference(),
    LangSmith(),
    Langfuse(),
    PydanticAI(),
    OpenLLMetry(),
    OpenLit(),
    _AGENT_FRAMEWORK[0],
)
_BY_MARKER = {marker: dialect for dialect in _DIALECTS for marker in dialect.markers}
_MARKERS = frozenset(_BY_MARKER)
_SIGNS = (
    b"gen_ai.",
    b"mcp.method.name",
    b"openinference.",
    b"traceloop.",
    b"llm.request.",
    b"langfuse.",
    b"langsmith.",
    b"ai.operationId",
    b"gcp.vertex.",
    b"pydantic_ai.",
)


def may_hold_genai(data: bytes) -> bool:
    """Spares ordinary traffic from being parsed."""
    return any(map(data.__contains__, _SIGNS))


def classify(spans: Iterable[Span]) -> bool:
    """Gives each span its dialects and its kind. True if any has a kind."""
    any_genai = False
    dialects: tuple[GenAI, ...]
    for span in spans:
        found = span.attributes
        if not _MARKERS.isdisjoint(found):
            spoken = {_BY_MARKER[marker] for marker in _MARKERS.intersection(found)}
            dialects = tuple(sorted(spoken, key=_DIALECTS.index))
        else:
            dialects = _AGENT_FRAMEWORK if found.get("gen_ai.provider.name") == PROVIDER else _STANDARD
        span.dialects = dialects
        span.kind = kind = dialects[0].kind(span)
        any_genai = any_genai or kind is not None
    return any_genai
