"""One file per dialect. Each span is matched to one by its own attributes, so a trace may mix them."""

from converters.dialects.adk import Adk
from converters.dialects.agent_framework import PROVIDER, AgentFramework
from converters.dialects.genai import GenAI
from converters.dialects.langfuse import Langfuse
from converters.dialects.langsmith import LangSmith
from converters.dialects.openinference import OpenInference
from converters.dialects.openllmetry import OpenLLMetry
from converters.dialects.pydantic_ai import PydanticAI
from converters.dialects.strands import Strands
from converters.dialects.vercel import Vercel
from converters.spans import Span

# Frameworks come before the tracing SDKs, which add their attributes to other libraries' spans.
_DIALECTS = (Vercel(), Adk(), Strands(), PydanticAI(), OpenInference(), LangSmith(), Langfuse(), OpenLLMetry())
_BY_MARKER = {marker: dialect for dialect in _DIALECTS for marker in dialect.markers}
_STANDARD, _AGENT_FRAMEWORK = GenAI(), AgentFramework()
_SIGNS = (b"gen_ai.", b"mcp.method.name", *(marker.encode() for marker in _BY_MARKER if "gen_ai." not in marker))


def may_hold_genai(data: bytes) -> bool:
    """Spares ordinary traffic from being parsed."""
    return any(sign in data for sign in _SIGNS)


def classify(span: Span) -> None:
    found = span.attributes
    if not found.keys().isdisjoint(_BY_MARKER.keys()):
        span.dialect = next(dialect for marker, dialect in _BY_MARKER.items() if marker in found)
    else:
        span.dialect = _AGENT_FRAMEWORK if found.get("gen_ai.provider.name") == PROVIDER else _STANDARD
    span.kind = span.dialect.kind(span)
