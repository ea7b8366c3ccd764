"""Finds what a turn was asked: the system prompt and the history through the user's last message."""

from converters.assembly.calls import ModelCall, ask, is_known
from converters.content import messages
from converters.content.items import GAP, Call, Item, Result, Role, Said
from converters.schema import Missing
from converters.spans import Span
from converters.values import as_text

_INSTRUCTING = ("system", "developer")
_ROLE_OF: dict[str, Role] = {"outputs": "assistant", "inputs": "user", "question": "user"}


def read_query(call: ModelCall | None, heads: list[Span], missing: set[Missing]) -> tuple[list[Item], list[Item]]:
    """The query, and the steps that the turn had taken before this call, as when it was resumed."""
    sent = messages.read(call.prompt, "user") if call else messages.read(ask(heads, "inputs") or [], "user")
    system = messages.read(ask([*(call.spans if call else ()), *heads[:1]], "system") or [], "system")
    if sent and type(end := sent[-1]) is Said and end.role == "user" and all(map(is_known, system + sent)):
        return _with_system(system, sent), []

    last = _last_request(sent)
    if last < 0 or GAP in sent[last:] or not is_known(sent[last]):
        sent = _from_agent(sent, heads, missing)
        last = _last_request(sent)

    if last < 0 or GAP in sent[last:]:
        missing.add(Missing.USER_MESSAGE)
        if GAP in sent:
            # What precedes a gap may end in an earlier request, which must not be taken for this one.
            missing.add(Missing.HISTORY)
            sent = [item for item in sent if _is_instruction(item)]
        last = -1
    elif not is_known(sent[last]):
        missing.add(Missing.USER_MESSAGE)

    query = sent[: last + 1]
    taken: list[Item] = []
    for item in sent[last + 1 :]:
        (query if _is_instruction(item) else taken).append(item)
    if taken and type(taken[-1]) is Said:  # another agent's words, or the start of the answer
        query, taken = [*query, *taken], []

    query = _with_system(system, query)
    instructions = [item for item in query if _is_instruction(item)]
    may_have_had_some = GAP in query[:1] or not any(map(is_known, sent))
    if GAP in system or not all(map(is_known, instructions)) or (not instructions and may_have_had_some):
        missing.add(Missing.SYSTEM_PROMPT)
    if not all(is_known(item) or _is_instruction(item) or type(item) is Call for item in sent[: max(last, 0)]):
        missing.add(Missing.HISTORY)
    return query, taken


def _with_system(system: list[Item], sent: list[Item]) -> list[Item]:
    """Some instrumentations record the instructions both apart and among the messages."""
    if system and (told := "\n".join([i.text or "" for i in sent if type(i) is Said and i.role in _INSTRUCTING])):
        system = [item for item in system if type(item) is Said and (item.text or "") not in told]
    return system + sent


def _is_instruction(item: Item) -> bool:
    return type(item) is Said and item.role in _INSTRUCTING


def _last_request(items: list[Item]) -> int:
    for index in range(len(items) - 1, -1, -1):
        if type(item := items[index]) is Said and item.role == "user":
            return index
    return -1


def _from_agent(sent: list[Item], heads: list[Span], missing: set[Missing]) -> list[Item]:
    """The agent's own span, where the model's prompt was lost. Its final state may hold the whole history."""
    instructions = [item for item in sent if _is_instruction(item)]
    for source in ("outputs", "inputs", "question"):
        recorded = ask(heads, source)
        if recorded is None:
            continue
        items = messages.read([as_text(recorded)] if source == "question" else recorded, _ROLE_OF[source])
        last = _last_request(items)
        if last < 0 or not is_known(items[last]) or GAP in items[last:]:
            continue
        if GAP in sent and source != "outputs" and not any(type(i) is Said and i.role == "assistant" for i in items):
            missing.add(Missing.HISTORY)
        if GAP in sent and not instructions and not ask(heads, "system"):
            missing.add(Missing.SYSTEM_PROMPT)
        taken = [item for item in sent if type(item) is Result] if GAP not in sent and _last_request(sent) < 0 else []
        kept = items[: last + 1] if source == "outputs" or taken else items
        return [*([] if any(map(_is_instruction, kept)) else instructions), *kept, *taken]
    return sent
