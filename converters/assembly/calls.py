"""A model call, which one span or several may describe."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any

from converters.content import messages
from converters.content.items import GAP, UNKNOWN, Call, Item, Result, Said
from converters.spans import Span
from converters.values import count, label

MALFORMED = (AttributeError, LookupError, TypeError, ValueError)


def ask(spans: Iterable[Span], question: str) -> Any:
    """The first answer that the spans' dialects give. A malformed attribute counts as absent."""
    for span in spans:
        try:
            if answer := getattr(span.dialect, question)(span):
                return answer
        except MALFORMED:
            continue
    return None


def usage_of(spans: Iterable[Span]) -> tuple[int | None, int | None]:
    for span in spans:
        read, written = span.dialect.usage(span)
        if read is not None or written is not None:
            return count(read), count(written)
    return None, None


def is_known(item: Item) -> bool:
    if type(item) is Said:
        return item.text is not None
    if type(item) is Call:
        return item.arguments is not UNKNOWN
    return type(item) is Result and item.value is not UNKNOWN


class ModelCall:
    """Prompts repeat the history, so they are parsed only on demand, and mostly from the end."""

    __slots__ = ("_prompt", "_tail", "end", "outputs", "spans", "start")

    def __init__(self, spans: list[Span]) -> None:
        self.spans = spans
        self.start, self.end = spans[0].start, spans[0].end
        self.outputs = messages.read(ask(spans[:1], "outputs") or [], "assistant")
        if spans[0].ending and not any(type(item) is Call or getattr(item, "text", None) for item in self.outputs):
            self.outputs = []
        self._prompt: list[Any] | None = None
        self._tail: tuple[list[Item], list[Item]] | None = None
        for span in spans[1:]:
            self._prefer(messages.read(ask([span], "outputs") or [], "assistant"))

    def absorb(self, twin: "ModelCall") -> None:
        self.spans.extend(twin.spans)
        self._prefer(twin.outputs)
        self._prompt = self._tail = None

    def _prefer(self, outputs: list[Item]) -> None:
        if _fullness(outputs) > _fullness(self.outputs):
            self.outputs = outputs

    @property
    def prompt(self) -> list[Any]:
        if self._prompt is None:
            prompts = [ask([span], "inputs") or [] for span in self.spans]
            self._prompt = prompts[0] if len(prompts) == 1 else max(prompts, key=_readability)
        return self._prompt

    @property
    def tail(self) -> tuple[list[Item], list[Item]]:
        """The assistant's last message in the prompt, and what is new since."""
        if self._tail is None:
            self._tail = messages.read_tail(self.prompt)
        return self._tail

    @property
    def results(self) -> list[Result]:
        """The results that this call was made to show the model."""
        return [item for item in self.tail[1] if type(item) is Result]

    @property
    def lost_its_end(self) -> bool:
        """Then what looks like the prompt's tail may be from any earlier step or turn."""
        return GAP in self.tail[1]

    @property
    def question(self) -> str | None:
        """A message from the user that came since the assistant last spoke."""
        for item in reversed(self.tail[1]):
            if item is GAP or (type(item) is Said and item.role == "user"):
                return getattr(item, "text", None)
        return None

    @property
    def requests(self) -> list[Call]:
        """The calls that the model left for the application to run."""
        answered = {item.id for item in self.outputs if type(item) is Result}
        return [item for item in self.outputs if type(item) is Call and not item.hosted and item.id not in answered]

    @property
    def answer(self) -> str | None:
        """The closing text, unless the model also asked for tools."""
        last = self.outputs[-1] if self.outputs else None
        return last.text if type(last) is Said and not self.requests else None

    @property
    def asks_for_tools(self) -> bool:
        if self.outputs and GAP not in self.outputs:
            return bool(self.requests)
        return "tool" in str(ask(self.spans, "finish_reason")) or bool(self.requests)

    @property
    def failed(self) -> bool:
        return self.spans[0].ending is not None

    @property
    def response_id(self) -> str | None:
        return label(ask(self.spans, "response_id"))

    def continues(self, earlier: "ModelCall") -> bool:
        """Whether the prompt holds the earlier call's answer as the assistant's last words."""
        said = "".join(item.text or "" for item in self.tail[0] if type(item) is Said)
        return bool(earlier.answer) and (earlier.answer or "").strip() in said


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
