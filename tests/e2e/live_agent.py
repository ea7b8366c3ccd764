"""A Pydantic AI agent with a scripted model and the stock OTLP exporter. Arguments: protocol, endpoint."""

import sys

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as over_grpc
from opentelemetry.exporter.otlp.proto.http import trace_exporter as over_http
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from pydantic_ai import Agent, ModelRetry
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

protocol, endpoint = sys.argv[1:]
provider = TracerProvider(resource=Resource.create({"service.name": "weather-desk"}))
provider.add_span_processor(
    BatchSpanProcessor((over_grpc if protocol == "grpc" else over_http).OTLPSpanExporter(endpoint))
)
trace.set_tracer_provider(provider)
Agent.instrument_all()

replies = iter(
    [
        ToolCallPart("get_weather", {"city": "Oslo"}),
        TextPart("It is snowing in Oslo."),
        ToolCallPart("get_weather", {"city": "Atlantis"}),
        TextPart("I found no such city."),
    ]
)
agent = Agent(FunctionModel(lambda *_: ModelResponse([next(replies)])), name="forecaster", instructions="Be brief.")


@agent.tool_plain
def get_weather(city: str) -> str:
    """The weather in a city."""
    if city == "Atlantis":
        raise ModelRetry("unknown city")
    return "snow"


history = []
for question in ("Weather in Oslo?", "And in Atlantis?"):
    with trace.get_tracer("app").start_as_current_span("POST /chat") as root:
        history = agent.run_sync(question, message_history=history).all_messages()
        print(trace.format_trace_id(root.get_span_context().trace_id))
provider.shutdown()
