"""What the sample agents' users ask, and how it goes."""

from dataclasses import dataclass, field, replace
from random import Random
from typing import Any


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: dict[str, str]


@dataclass(frozen=True)
class Agent:
    service: str
    name: str
    version: str
    model: str
    instructions: str
    tools: tuple[Tool, ...]


@dataclass(frozen=True)
class Call:
    tool: str
    arguments: dict[str, Any]
    result: Any = None
    error: str | None = None
    delegate: "tuple[Agent, Exchange] | None" = None


@dataclass(frozen=True)
class Exchange:
    question: str
    calls: list[Call] = field(default_factory=list)
    # None: the run ends in an error.
    answer: str | None = None


SUPPORT = Agent(
    "shop-support",
    "support",
    "2.3.0",
    "scripted-small",
    "You help customers of an outdoor shop. Look an order up before you talk about it, and say so when a tool fails.",
    (
        Tool("get_order", "Fetch an order with its status and total.", {"order_number": "integer"}),
        Tool("track_parcel", "Find where an order's parcel is.", {"order_number": "integer"}),
        Tool("start_return", "Open a return for an order.", {"order_number": "integer", "reason": "string"}),
    ),
)
TRAVEL = Agent(
    "trip-planner",
    "travel",
    "1.8.1",
    "scripted-large",
    "You plan train trips. Leave the weather to the weather agent, and never book without being asked.",
    (
        Tool("find_trains", "List the day's trains to a city.", {"city": "string"}),
        Tool("book_train", "Book seats on a train.", {"train": "string", "seats": "integer"}),
        Tool("weather", "Ask the weather agent a question.", {"question": "string"}),
    ),
)
WEATHER = Agent(
    "trip-planner",
    "weather",
    "1.8.1",
    "scripted-small",
    "You report the forecast, in one sentence.",
    (Tool("get_forecast", "Tomorrow's forecast for a city.", {"city": "string"}),),
)

BROKEN_VERSION = "2.4.0"
_BROKEN_SHARE = 0.7
_MISHAP_RATE = 0.1


def conversation(random: Random, *, regressed: bool) -> tuple[Agent, list[Exchange]]:
    """In a regression, most support conversations meet a release that sends order numbers as text.

    A harmless change of model comes at the same time, so that there is something to tell the cause from.
    """
    agent, story = (SUPPORT, _support) if random.random() < 0.6 else (TRAVEL, _travel)
    exchanges = story(random)[: random.randint(1, 3)]
    exchanges = [_mishap(one, random) if random.random() < _MISHAP_RATE else one for one in exchanges]
    if regressed and agent is SUPPORT:
        if random.random() < 0.5:
            agent = replace(agent, model="scripted-large")
        if random.random() < _BROKEN_SHARE:
            return replace(agent, version=BROKEN_VERSION), [_with_text_order_number(one) for one in exchanges]
    return agent, exchanges


def _support(random: Random) -> list[Exchange]:
    number, total = random.randrange(10_000, 99_999), random.randrange(20, 300)
    item = random.choice(["tent", "rain jacket", "head torch", "sleeping bag"])
    depot = random.choice(["Leeds", "Bristol", "Glasgow"])
    order = {"order_number": number}
    exchanges = [
        Exchange(
            f"What did I pay for order {number}?",
            [Call("get_order", order, {"item": item, "total_gbp": total, "status": "shipped"})],
            f"Order {number}, your {item}, came to £{total}. It has been shipped.",
        ),
        Exchange(
            f"Where is the parcel for order {number}?",
            [Call("track_parcel", order, {"depot": depot, "days_left": 2})],
            f"It is at the {depot} depot and should reach you in two days.",
        ),
        Exchange(
            f"I no longer need the {item}. Please start a return for order {number}.",
            [Call("start_return", {**order, "reason": "no longer needed"}, {"return_id": f"R-{number}"})],
            f"I have opened return R-{number} for your {item}.",
        ),
    ]
    return random.sample(exchanges, len(exchanges))


def _travel(random: Random) -> list[Exchange]:
    city, degrees = random.choice(["Lyon", "Milan", "Vienna", "Ghent"]), random.randrange(4, 28)
    train, fare = f"IC{random.randrange(100, 999)}", random.randrange(30, 140)
    asked, forecast = f"What is tomorrow's weather in {city}?", f"{city} will be dry tomorrow, at {degrees} °C."
    delegated = Exchange(asked, [Call("get_forecast", {"city": city}, {"sky": "dry", "celsius": degrees})], forecast)
    return [
        Exchange(
            f"Is there a morning train to {city} tomorrow?",
            [Call("find_trains", {"city": city}, [{"train": train, "departs": "08:14", "fare_eur": fare}])],
            f"Yes, {train} leaves at 08:14 and costs €{fare}.",
        ),
        Exchange(
            "Will I need an umbrella there?",
            [Call("weather", {"question": asked}, forecast, delegate=(WEATHER, delegated))],
            f"No. It should be dry, at about {degrees} °C.",
        ),
        Exchange(
            f"Book two seats on {train}, please.",
            [Call("book_train", {"train": train, "seats": 2}, {"booking": f"B{fare}{train}"})],
            f"Two seats on {train} are booked, under B{fare}{train}.",
        ),
    ]


def _mishap(exchange: Exchange, random: Random) -> Exchange:
    call = replace(exchange.calls[0], delegate=None)
    failed = replace(call, result=None, error="the backend timed out after 30 s")
    return random.choice(
        [
            replace(exchange, calls=[failed], answer="Sorry, our system did not answer. Please try again shortly."),
            # Claims what no tool confirmed.
            replace(exchange, calls=[failed]),
            replace(exchange, calls=[call] * 3),
            replace(exchange, calls=[replace(call, arguments={}, result=None, error="an argument is missing")]),
            replace(exchange, answer=None),
        ]
    )


def _with_text_order_number(exchange: Exchange) -> Exchange:
    call = exchange.calls[0]
    arguments = {**call.arguments, "order_number": f"#{call.arguments.get('order_number', '')}"}
    failed = Call(call.tool, arguments, error="order_number must be an integer")
    return replace(exchange, calls=[failed], answer="I could not find that order. Please check the number.")
