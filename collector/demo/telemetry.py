"""Plays an exchange as spans, in the GenAI conventions."""

import json
import secrets
from typing import Any

from opentelemetry.trace import Span, StatusCode, Tracer

from collector.demo.stories import Agent, Call, Exchange

Messages = list[dict[str, Any]]


def run_agent(tracer: Tracer, agent: Agent, exchange: Exchange, conversation_id: str, history: Messages) -> None:
    """Adds the turn's messages to `history`."""
    attributes = {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": agent.name,
        "gen_ai.agent.version": agent.version,
        "gen_ai.conversation.id": conversation_id,
    }
    with tracer.start_as_current_span(f"invoke_agent {agent.name}", attributes=attributes) as span:
        history.append(_message("user", type="text", content=exchange.question))
        for call in exchange.calls:
            call_id = f"call_{secrets.token_hex(6)}"
            asking = _message("assistant", type="tool_call", id=call_id, name=call.tool, arguments=call.arguments)
            _call_model(tracer, agent, history, asking)
            _call_tool(tracer, call, call_id, conversation_id)
            history.append(_message("tool", type="tool_call_response", id=call_id, response=call.error or call.result))
        if exchange.answer is None:
            _fail(span, "ModelError", "the model's server closed the connection")
        else:
            _call_model(tracer, agent, history, _message("assistant", type="text", content=exchange.answer))


def _call_model(tracer: Tracer, agent: Agent, history: Messages, reply: dict[str, Any]) -> None:
    definitions = [
        {
            "type": "function",
            "name": tool.name,
            "description": tool.description,
            "parameters": {
                "type": "object",
                "properties": {name: {"type": kind} for name, kind in tool.parameters.items()},
                "required": list(tool.parameters),
            },
        }
        for tool in agent.tools
    ]
    sent, received = json.dumps(history), json.dumps([reply])
    attributes: dict[str, str | int] = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": agent.model,
        "gen_ai.response.id": f"response_{secrets.token_hex(6)}",
        "gen_ai.system_instructions": json.dumps([{"type": "text", "content": agent.instructions}]),
        "gen_ai.tool.definitions": json.dumps(definitions),
        "gen_ai.input.messages": sent,
        "gen_ai.output.messages": received,
        "gen_ai.usage.input_tokens": len(sent) // 4,
        "gen_ai.usage.output_tokens": len(received) // 4,
    }
    with tracer.start_as_current_span(f"chat {agent.model}", attributes=attributes):
        history.append(reply)


def _call_tool(tracer: Tracer, call: Call, call_id: str, conversation_id: str) -> None:
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": call.tool,
        "gen_ai.tool.call.id": call_id,
        "gen_ai.tool.call.arguments": json.dumps(call.arguments),
    }
    with tracer.start_as_current_span(f"execute_tool {call.tool}", attributes=attributes) as span:
        if call.delegate:
            run_agent(tracer, *call.delegate, conversation_id, [])
        if call.error:
            _fail(span, "ToolError", call.error)
        else:
            span.set_attribute("gen_ai.tool.call.result", json.dumps(call.result))


def _fail(span: Span, kind: str, message: str) -> None:
    span.set_status(StatusCode.ERROR, message)
    span.set_attribute("error.type", kind)


def _message(role: str, **part: Any) -> dict[str, Any]:
    return {"role": role, "parts": [part]}
