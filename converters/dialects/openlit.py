"""OpenLIT, which follows the conventions but marks a run's steps as agents too."""

from converters.dialects.genai import GenAI
from converters.spans import Kind, Span


class OpenLit(GenAI):
    markers = ("gen_ai.application_name", "openlit.agent.version_hash", "telemetry.sdk.name")
    remedy = "Pass capture_message_content=True to openlit.init()."

    def kind(self, span: Span) -> Kind | None:
        kind, found = super().kind(span), span.attributes
        # A graph's node has its name for an id, and a step of a loop has neither.
        is_step = span.library.startswith("openlit") and found.get("gen_ai.agent.id") == found.get("gen_ai.agent.name")
        return Kind.STEP if kind is Kind.AGENT and is_step else kind
