"""OpenInference: indexed attributes, with the raw request and response beside them."""

import re
from typing import Any

from converters.content import messages
from converters.content.items import GAP, Execution, Said
from converters.dialects import smolagents
from converters.dialects.genai import REQUEST_KEYS, RESPONSE_KEYS, Messages, payload, recorded, retrieval
from converters.dialects.langchain import ANSWER_KEYS, QUESTION_KEYS, LangChainAware, bare
from converters.spans import Kind, Span
from converters.values import label, last_words, mapping, unflattened

_KINDS = {
    "LLM": Kind.MODEL,
    "TOOL": Kind.TOOL,
    "RETRIEVER": Kind.RETRIEVAL,
    "GUARDRAIL": Kind.ASIDE,
    "EVALUATOR": Kind.ASIDE,
    "EMBEDDING": None,
}
# Some instrumentations mark an agent's run as a chain, and name it after the class.
_AGENT_METHOD = re.compile(r"(Function|ReAct|CodeAct)?Agent(Workflow)?\.(a?run|run_async)$")
_CURRENT_AGENT = re.compile(r"current_agent_name='([^']{1,200})'\)\"\}$")
_AGENT_SIGNS = ("agent.name", "gen_ai.agent.name", "graph.node.id", "input.value", "output.value")


class OpenInference(LangChainAware):
    markers = ("openinference.span.kind",)
    remedy = "Unset the OPENINFERENCE_HIDE_* variables and any switch of the framework that hides sensitive data."

    def kind(self, span: Span) -> Kind | None:
        named = str(span.attributes["openinference.span.kind"]).upper()
        if "._prepare_" in span.name:  # LlamaIndex marks the making of a request as a model call
            return Kind.STEP
        if named in _KINDS:
            return _KINDS[named]
        # An empty AGENT span is a wrapper that may hold any number of runs.
        is_agent = named == "AGENT" and not span.attributes.keys().isdisjoint(_AGENT_SIGNS)
        return self.chain_kind(span) or (Kind.AGENT if is_agent or _AGENT_METHOD.match(span.name) else Kind.STEP)

    def metadata(self, span: Span) -> dict[str, Any]:
        if "metadata" not in span.attributes:
            return {}
        span.attributes["metadata"] = found = mapping(span.attributes["metadata"])
        return found

    def inputs(self, span: Span) -> Messages:
        if span.kind is not Kind.MODEL:
            return super().inputs(span) or payload(span, "input.value", REQUEST_KEYS)
        found = super().inputs(span) or _indexed(span, "llm.input_messages.")
        if not found or span.dropped:
            raw = payload(span, "input.value", REQUEST_KEYS)
            if raw and GAP not in raw and type(raw[-1]) is not str:
                # The Responses API has its instructions outside the input.
                system = [m for m in found[:1] if m["role"] == "system" and mapping(raw[0]).get("role") != "system"]
                return raw if "lc" in mapping(raw[0]) else [*system, *raw]
            found = _with_state(span, found) if found else raw or []
        return smolagents.without_prose_steps(found, span.cut_at) or None

    def outputs(self, span: Span) -> Messages:
        if found := super().outputs(span):
            return found
        raw = payload(span, "output.value", RESPONSE_KEYS)
        if span.kind is not Kind.MODEL:
            return raw
        # Only the raw response has all of a hosted tool's work.
        text = str(span.attributes.get("output.value"))
        if raw and GAP not in raw and (span.dropped or _HOSTED.search(text)):
            return raw
        if reply := _node_reply(span):
            return [reply]
        found = _indexed(span, "llm.output_messages.")
        if not found:
            return raw
        if len(found) > 1 and text.count('"finish_reason"') > 1:
            return found[:1]
        return [*found, GAP] if span.dropped else found

    def question(self, span: Span) -> Any:
        return bare(span.value("input.value"), *QUESTION_KEYS)

    def answer(self, span: Span) -> Any:
        return bare(span.value("output.value"), *ANSWER_KEYS)

    def tools(self, span: Span) -> Any:
        if found := super().tools(span) or smolagents.tools(span):
            return found
        schemas = [tool.get("tool.json_schema") for tool in unflattened(span.attributes, "llm.tools.").values()]
        if schemas and not span.dropped:
            return schemas
        requested = mapping(span.json("llm.invocation_parameters")).get("tools")
        return requested or ([*schemas, GAP] if schemas else None)

    def definition(self, span: Span) -> dict[str, Any]:
        schema = mapping(span.attributes.get("tool.parameters"))
        return {
            "description": span.attributes.get("tool.description"),
            "parameters": schema if schema.get("type") == "object" else None,
        }

    def execution(self, span: Span) -> Execution:
        if span.kind is Kind.RETRIEVAL:
            documents = [
                {key.removeprefix("document."): value for key, value in document.items()}
                for document in unflattened(span.attributes, "retrieval.documents.").values()
            ]
            whole = not span.dropped and not any(d.get("content") == "__REDACTED__" for d in documents)
            return retrieval(span.attributes.get("input.value"), documents if whole else span.json("output.value"))
        if "gen_ai.tool.name" in span.attributes and "input.value" not in span.attributes:
            return super().execution(span)
        if "tool.name" not in span.attributes and span.name.startswith("handoff to "):
            return Execution(None, label("transfer_to_" + re.sub(r"\W", "_", span.name[11:]).lower()) or "", {})
        given = span.json("input.value")
        returned = recorded(span, "output.value")
        if type(returned) is dict and returned.keys() >= {"raw_input", "raw_output"}:
            returned = returned["raw_output"]
        run = self.tool_run(span, span.attributes.get("tool.name", span.name), given, returned)
        run.id = run.id or label(span.first("tool.id", "tool_call.id"))
        return run

    def usage(self, span: Span) -> tuple[Any, Any]:
        found = span.attributes
        if "llm.token_count.prompt" in found:
            return found["llm.token_count.prompt"], found.get("llm.token_count.completion")
        reported = mapping(_response(span).get("usage") or _node_reply(span).get("usage_metadata"))
        if not reported:
            return super().usage(span)
        return (
            reported.get("input_tokens", reported.get("prompt_tokens")),
            reported.get("output_tokens", reported.get("completion_tokens")),
        )

    def model(self, span: Span) -> Any:
        return span.attributes.get("llm.model_name") or super().model(span)

    def response_id(self, span: Span) -> Any:
        found = super().response_id(span) or _response(span).get("id")
        found = found or mapping(_node_reply(span).get("response_metadata")).get("id")
        return None if found == "__fake_id__" else found

    def finish_reason(self, span: Span) -> Any:
        return span.attributes.get("llm.finish_reason") or super().finish_reason(span)

    def continues_response(self, span: Span) -> bool:
        return bool(_parameters(span, "previous_response_id"))

    def keeps_history(self, span: Span) -> bool:
        return bool(_parameters(span, "conversation"))

    def agent_name(self, span: Span) -> Any:
        name = span.first("agent.name", "graph.node.id")
        if not name and _AGENT_METHOD.match(span.name):
            return None
        if not name and span.kind is Kind.MODEL and span.parent:
            event = _CURRENT_AGENT.search(str(span.parent.attributes.get("input.value"))[-256:])
            name = event and event[1]
        name = name or super().agent_name(span)
        return re.sub(r"\.(a?run|_execute_core)$", "", name) if type(name) is str else name


_HOSTED = re.compile(r'"type": ?"(?!function_call|tool_call)\w+_(?:call|tool_use)"')


def _parameters(span: Span, key: str) -> Any:
    text = span.attributes.get("llm.invocation_parameters")
    return type(text) is str and f'"{key}"' in text and mapping(text).get(key)


def _response(span: Span) -> dict[str, Any]:
    if span.kind is not Kind.MODEL:
        return {}
    value = span.json("output.value")
    response = mapping(value[0] if type(value) is list and value else value)
    return mapping(response.get("llm_output")) or response


def _node(span: Span) -> Span | None:
    """The graph node around a model call that lost attributes. It holds the same messages as one JSON string."""
    node = span.parent if span.dropped else None
    return node if node and "langgraph_node" in node.dialects[0].metadata(node) else None


def _node_reply(span: Span) -> dict[str, Any]:
    node = _node(span)
    written = node and messages.find(node.json("output.value"), "update", "messages")
    reply = mapping(written[-1]) if written else {}
    return mapping(reply.get("data")) if reply.get("type") == "ai" else {}


def _with_state(span: Span, partial: list[Any]) -> list[Any]:
    """A prompt that lost its end, completed from the node's state if the two begin alike."""
    node = _node(span)
    state = (node and payload(node, "input.value", REQUEST_KEYS)) or []
    system = [message for message in partial[:1] if message["role"] == "system"]
    ours, theirs = messages.read(partial[len(system) : len(system) + 1], "user"), messages.read(state[:1], "user")
    alike = ours and theirs and type(ours[0]) is Said and type(theirs[0]) is Said and ours[0].text == theirs[0].text
    return [*system, *state] if alike else [*partial, GAP]


def _indexed(span: Span, prefix: str) -> list[Any]:
    found = []
    for flat in unflattened(span.attributes, prefix).values():
        role = flat.get("message.role", "assistant" if "output" in prefix else "user")
        message = {"role": role, "tool_call_id": flat.get("message.tool_call_id"), "name": flat.get("message.name")}
        if "message.content" in flat and not (
            role == "assistant" and "message.contents.0.message_content.type" in flat
        ):
            message["content"] = flat["message.content"]
        elif contents := unflattened(flat, "message.contents."):
            message["content"] = [
                {"type": part.get("message_content.type", "text"), "text": part.get("message_content.text")}
                for part in contents.values()
            ]
        if calls := unflattened(flat, "message.tool_calls."):
            # Empty arguments are left out.
            blank = {} if span.dropped else {"arguments": "{}"}
            message["tool_calls"] = [blank | last_words(call) for call in calls.values()]
        if name := flat.get("message.function_call_name"):
            message["function_call"] = {"name": name, "arguments": flat.get("message.function_call_arguments_json")}
        found.append(message)
    if found:
        span.json("input.value" if "input" in prefix else "output.value")  # shows whether values are being cut
    return found
