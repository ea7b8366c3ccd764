"""Microsoft Agent Framework, which follows the conventions."""

from converters.dialects.genai import GenAI
from converters.spans import Span

PROVIDER = "microsoft.agent_framework"


class AgentFramework(GenAI):
    markers = ("executor.id",)
    remedy = "Set ENABLE_SENSITIVE_DATA=true."

    def is_enclosed(self, span: Span) -> bool:
        return "executor.id" in span.attributes

    def keeps_history(self, span: Span) -> bool:
        """It exports a conversation id only for a conversation that the service holds."""
        return "gen_ai.conversation.id" in span.attributes
