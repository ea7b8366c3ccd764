"""A model call, which one span or several may describe."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any

from msgspec import Struct

from converters.content import messages
from converters.content.items import GAP, UNKNOWN, Call, Item, Result, Said
from converters.spans import Span
from converters.values import count, label

MALFORMED = (AttributeError, LookupError, TypeError, ValueError)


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


class _Tail(Struct):
    """The end of a prompt: what is new since the assistant last spoke."""

    spoken: list[Any]
    results: list[Result]
    question: str | None
    is_cut: bool


class ModelCall:
    """Prompts repeat the history, so they are parsed only on demand, and mostly from the end."""

    __slots__ = ("_prompt", "_tail", "answer", "end", "failed", "outputs", "requests", "spans", "start")

    def __init__(self, spans: list[Span]) -> None:
        self.spans = spans
        self.start, self.end, self.failed = spans[0].start, spans[0].end, spans[0].ending is not None
        self._prompt: list[Any] | None = None
        self._tail: _Tail | None = None
        self._take(_outputs(spans[0]) if len(spans) == 1 else max(map(_outputs, spans), key=_fullness))

    def absorb(self, twin: "ModelCall") -> None:
        self.spans.extend(twin.spans)
        self._take(max(self.outputs, twin.outputs, key=_fullness))
        self._prompt = self._tail = None

    def _take(self, outputs: list[Item]) -> None:
        if self.failed and not any(type(item) is Call or getattr(item, "text", None) for item in outputs):
            outputs = []
        self.outputs = outputs
        # The calls that the model left for the application to run.
        self.requests = [item for item in outputs if type(item) is Call and not item.hosted]
        if self.requests and len(self.requests) < len(outputs):
            answered = {item.id for item in outputs if type(item) is Result}
            self.requests = [request for request in self.requests if request.id not in answered]
        last = outputs[-1] if outputs else None
        if type(last) is Said and last.text and last.text.startswith("<think>") and "</think>" in last.text:
            last.text = last.text.partition("</think>")[2].lstrip()  # how open models write their reasoning
        self.answer = last.text if type(last) is Said and not self.requests else None

    @property
    def prompt(self) -> list[Any]:
        if self._prompt is None:
            if len(self.spans) == 1:
                self._prompt = ask(self.spans, "inputs") or []
            else:
                self._prompt = max((ask([span], "inputs") or [] for span in self.spans), key=_readability)
        return self._prompt

    def _read_tail(self) -> _Tail:
        spoken, new = messages.read_tail(self.prompt)
        results, question = [], None
        for item in new:
            if type(item) is Result:
                results.append(item)
            if type(item) is not Said or item.role == "user":
                question = item.text if type(item) is Said else None
        self._tail = _Tail(spoken, results, question, GAP in new)
        return self._tail

    @property
    def last_spoken(self) -> list[Item]:
        """The assistant's last message in the prompt."""
        return messages.read((self._tail or self._read_tail()).spoken, "assistant")

    @property
    def results(self) -> list[Result]:
        """The results that this call was made to show the model."""
        return (self._tail or self._read_tail()).results

    @property
    def question(self) -> str | None:
        """The user's message, if the prompt ends in one."""
        return (self._tail or self._read_tail()).question

    @property
    def lost_its_end(self) -> bool:
        """Then what looks like the prompt's tail may be from any earlier step or turn."""
        return (self._tail or self._read_tail()).is_cut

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
    if len(loose) in (0, len(calls)) and all(a.end <= b.start for a, b in pairwise(calls)):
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


def _same(by_id: bool, earlier: ModelCall, later: ModelCall, loose: set[ModelCall]) -> bool:
    """Some servers give every response one id, so an id alone is not enough."""
    together, one_is_loose = later.start < earlier.end, (earlier in loose) != (later in loose)
    if len(earlier.spans) > 8 or (earlier.answer and later.answer and earlier.answer.strip() != later.answer.strip()):
        return False
    if by_id:
        return together or one_is_loose
    ids_differ = earlier.response_id and later.response_id and earlier.response_id != later.response_id
    return together and not ids_differ and (one_is_loose or earlier.spans[0].library != later.spans[0].library)
