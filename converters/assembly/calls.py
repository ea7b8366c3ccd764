"""A model call, which one span or several may describe."""

from collections.abc import Iterable
from operator import attrgetter, gt
from typing import Any

from msgspec import Struct

from converters.content import messages
from converters.content.items import GAP, UNKNOWN, Call, Item, Result, Said
from converters.spans import Span
from converters.values import count, label

MALFORMED = (AttributeError, LookupError, TypeError, ValueError)
_START, _END = attrgetter("start"), attrgetter("end")


def ask(spans: Iterable[Span], question: str) -> Any:
    """The first answer that the spans' dialects give. A malformed attribute counts as absent."""
    for span in spans:
        for dialect in span.dialects:
            try:
                if answer := getattr(dialect, question)(span):
                    return answer
            except MALFORMED:
                continue
    return None


def usage_of(spans: Iterable[Span]) -> tuple[int | None, int | None]:
    for span in spans:
        for dialect in span.dialects:
            read, written = dialect.usage(span)
            if read is not None or written is not None:
                return count(read), count(written)
    return None, None


def is_known(item: Item) -> bool:
    if type(item) is Said:
        return item.text is not None
    if type(item) is Call:
        return item.arguments is not UNKNOWN
    return type(item) is Result and item.value is not UNKNOWN


class Tail(Struct):
    """The end of a prompt: what is new since the assistant last spoke."""

    # The assistant's last message, unread.
    spoken: list[Any]
    # The results that the call was made to show the model.
    results: list[Result] = []
    # The user's message, if the prompt ends in one.
    question: str | None = None
    # Then what looks like the prompt's end may be from any earlier step or turn.
    is_cut: bool = False


class ModelCall:
    """Prompts repeat the history, so they are parsed only on demand, and mostly from the end."""

    __slots__ = ("_prompt", "_tail", "answer", "end", "failed", "id", "outputs", "requests", "spans", "start")

    def __init__(self, spans: list[Span]) -> None:
        first = spans[0]
        self.spans = spans
        self.id, self.start, self.end = first.id, first.start, first.end
        self.failed = first.ending is not None
        self._prompt: list[Any] | None = None
        self._tail: Tail | None = None
        self._take(_outputs(first) if len(spans) == 1 else max(map(_outputs, spans), key=_fullness))

    def absorb(self, twin: "ModelCall") -> None:
        self.spans.extend(twin.spans)
        self._take(max(self.outputs, twin.outputs, key=_fullness))
        self._prompt = self._tail = None

    def _take(self, outputs: list[Item]) -> None:
        if self.failed and not any(type(item) is Call or getattr(item, "text", None) for item in outputs):
            outputs = []
        # The calls that the model left for the application to run.
        requests: list[Call] = []
        last = answer = None
        for last in outputs:
            if type(last) is Call and not last.hosted:
                requests.append(last)
        if requests and len(requests) < len(outputs):
            answered = {item.id for item in outputs if type(item) is Result}
            requests = [request for request in requests if request.id not in answered]
        if type(last) is Said:
            if last.text and last.text.startswith("<think>") and "</think>" in last.text:
                last.text = last.text.partition("</think>")[2].lstrip()  # how open models write their reasoning
            answer = None if requests else last.text
        self.outputs, self.requests, self.answer = outputs, requests, answer

    @property
    def prompt(self) -> list[Any]:
        if self._prompt is None:
            if len(self.spans) == 1:
                self._prompt = ask(self.spans, "inputs") or []
            else:
                self._prompt = max((ask([span], "inputs") or [] for span in self.spans), key=_readability)
        return self._prompt

    @property
    def tail(self) -> Tail:
        if self._tail is None:
            first = self.spans[0]
            end = first.dialects[0].last_inputs(first) if self._prompt is None and len(self.spans) == 1 else None
            spoken, new = messages.read_tail(end or self.prompt)
            self._tail = tail = Tail(spoken)
            for item in new:
                if type(item) is Result:
                    tail.results.append(item)
                    tail.question = None
                elif type(item) is not Said:
                    tail.question, tail.is_cut = None, True
                elif item.role == "user":
                    tail.question = item.text
        return self._tail

    @property
    def last_spoken(self) -> list[Item]:
        """The assistant's last message in the prompt."""
        return messages.read(self.tail.spoken, "assistant")

    @property
    def asks_for_tools(self) -> bool:
        if self.requests or (self.outputs and GAP not in self.outputs):
            return bool(self.requests)
        return "tool" in str(ask(self.spans, "finish_reason")).lower()

    @property
    def response_id(self) -> str | None:
        return label(ask(self.spans, "response_id"))

    def continues(self, earlier: "ModelCall") -> bool:
        """Whether the prompt holds the earlier call's answer as the assistant's last words."""
        if not earlier.answer:
            return False
        return earlier.answer.strip() in "".join(item.text or "" for item in self.last_spoken if type(item) is Said)


def _outputs(span: Span) -> list[Item]:
    return messages.read(ask((span,), "outputs") or [], "assistant")


def _fullness(items: list[Item]) -> tuple[int, int]:
    return sum(map(is_known, items)), len(items) - 2 * items.count(GAP)


def _readability(prompt: list[Any]) -> tuple[bool, bool, bool]:
    last = messages.read(prompt[-1:], "user")
    return any(map(is_known, last)), bool(prompt), GAP not in prompt


def duplicates(calls: list[ModelCall], loose: set[ModelCall]) -> set[ModelCall]:
    """Merges each call that a second instrumentation reported beside it, and returns the copies.

    `calls` are in the order of their start. Of two, the one outside any agent (`loose`) is the copy.
    """
    if len(loose) in (0, len(calls)) and not _overlap(calls):
        return set()
    copies: set[ModelCall] = set()
    latest: dict[Any, ModelCall] = {}
    for call in calls:
        response_id, usage = call.response_id, usage_of(call.spans)
        said = call.answer or tuple((request.id, request.name) for request in call.requests)
        keys = [key for key in (("id", response_id), ("said", said), ("usage", all(usage) and usage)) if key[1]]
        for key in keys:
            other = latest.get(key)
            if other is not None and other not in copies and _same(key[0] == "id", other, call, loose):
                kept, copy = (call, other) if other in loose and call not in loose else (other, call)
                kept.absorb(copy)
                copies.add(copy)
                break
        if call not in copies:
            latest.update(dict.fromkeys(keys, call))
    return copies


def _overlap(calls: list[ModelCall]) -> bool:
    return any(map(gt, map(_END, calls), map(_START, calls[1:])))


def _same(by_id: bool, earlier: ModelCall, later: ModelCall, loose: set[ModelCall]) -> bool:
    """Some servers give every response one id, so an id alone is not enough."""
    together, one_is_loose = later.start < earlier.end, (earlier in loose) != (later in loose)
    if len(earlier.spans) > 8 or (earlier.answer and later.answer and earlier.answer.strip() != later.answer.strip()):
        return False
    if by_id:
        return together or one_is_loose
    ids_differ = earlier.response_id and later.response_id and earlier.response_id != later.response_id
    return together and not ids_differ and (one_is_loose or earlier.spans[0].library != later.spans[0].library)
