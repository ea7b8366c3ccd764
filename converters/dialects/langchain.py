"""What LangChain and LangGraph runs look like under any instrumentation that passes on their metadata."""

import re
from typing import Any

from converters.content import messages
from converters.content.items import UNKNOWN, Call, Execution, Result
from converters.dialects.genai import DEFAULT_NAMES, GenAI
from converters.spans import Kind, Span
from converters.values import label, mapping

# Cut JSON, hidden content, and objects as Python prints them.
_NOT_PROSE = re.compile(r"""\[?\{["']|__REDACTED__|\[?[A-Z]\w+\(\w+=|<[\w.]+ object |content=['"]""")


class LangChainAware(GenAI):
    """A base for the dialects that trace LangChain through its callbacks."""

    detached = True

    def run_name(self, span: Span) -> Any:
        return span.name

    def chain_kind(self, span: Span) -> Kind | None:
        """The kinds that these dialects give to chains are guesses from their names. The metadata knows."""
        metadata, name = self.metadata(span), self.run_name(span)
        if name == metadata.get("lc_agent_name"):
            return Kind.AGENT
        if "langgraph_node" in metadata:
            return Kind.WORKFLOW if name == "LangGraph" else Kind.STEP
        return Kind.WORKFLOW if name == "LangGraph" or metadata.get("ls_integration") == "langgraph" else None

    def is_enclosed(self, span: Span) -> bool:
        return "langgraph_node" in self.metadata(span)

    def agent_name(self, span: Span) -> Any:
        if span.kind in (Kind.AGENT, Kind.WORKFLOW):
            name = span.attributes.get("gen_ai.agent.name") or self.run_name(span)
            return None if name in DEFAULT_NAMES else name
        return self.metadata(span).get("lc_agent_name") or super().agent_name(span)

    def tool_run(self, span: Span, name: Any, given: Any, returned: Any) -> Execution:
        """A tool's output is often the whole message made from it, which holds the call's id and outcome."""
        given = _keywords(given)
        call_id = span.attributes.get("gen_ai.tool.call.id") or self.metadata(span).get("lc_tool_call_id")
        run = Execution(label(call_id), label(name) or "tool", given if type(given) is dict else UNKNOWN, returned)
        if type(given) is dict and given.get("type") == "tool_call":
            run.arguments = next((c.arguments for c in messages.read([given], "assistant") if type(c) is Call), UNKNOWN)
        if type(returned) is dict and returned.get("type") in ("tool", "constructor"):
            for result in messages.read([returned], "user"):
                if type(result) is Result:
                    run.id, run.value = result.id or run.id, result.value
                    run.ending = "failed" if result.status == "failed" else None
        return run


def bare(value: Any, *keys: str) -> Any:
    """A run's input or output, if it is text or an object with text under one of the keys."""
    if type(value) is dict:
        if value.get("structured_response") is not None:
            return value["structured_response"]
        value = next((value[key] for key in keys if type(value.get(key)) is str), None)
    return value if type(value) is str and not _NOT_PROSE.match(value) else None


def _keywords(given: Any) -> Any:
    """A decorator records `{args, kwargs}`. Positional arguments have lost their names, so they are unknown."""
    if type(given) is dict and "kwargs" in given and given.keys() <= {"args", "kwargs", "sanitize_inputs_outputs"}:
        return UNKNOWN if given.get("args") else given["kwargs"]
    return given


def prefixed(span: Span, prefix: str) -> dict[str, Any]:
    return {key[len(prefix) :]: value for key, value in span.attributes.items() if key.startswith(prefix)}


def inner(value: Any, key: str) -> Any:
    """Opens an envelope, if the value is one."""
    return mapping(value).get(key, value) if type(value) is dict else value


QUESTION_KEYS = ("task", "input", "question", "query", "prompt", "user_msg", "message")
ANSWER_KEYS = ("output", "answer", "result", "response", "raw", "content")
