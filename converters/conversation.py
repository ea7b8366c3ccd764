"""Joins turns into conversations, and restores the history that a provider kept to itself."""

from collections.abc import Sequence
from itertools import pairwise

from converters.schema import Conversation, Message, Missing, Record, ToolCall, Turn, Usage

# Restored history grows with every turn, and each turn stores its own copy.
MAX_RESTORED_MESSAGES = 200
_INSTRUCTIONS = ("system", "developer")
_OF_THE_RESPONSE = {Missing.ANSWER, Missing.TOOL_CALLS, Missing.TOOL_ARGUMENTS, Missing.TOOL_RESULTS}


def needs_previous(turn: Turn) -> bool:
    if not turn.history_on_server or turn.conversation_id is None:
        return False
    return not any(message.role == "assistant" for message in turn.query)


def with_history(turn: Turn, previous: Turn) -> Turn:
    """`previous` is the conversation's last top-level turn, with its own history restored."""
    if previous.status == "paused" and Missing.USER_MESSAGE in turn.missing and not _requests(turn.query):
        return resumed(turn, previous)
    if _goes_on_from(turn, previous):
        lacks = set(turn.missing) - {Missing.HISTORY} | set(previous.missing) & {Missing.HISTORY}
        return _updated(turn, previous.query, turn.response, lacks)
    earlier = [message for message in (*previous.query, *previous.response) if message.role not in _INSTRUCTIONS]
    lost = {Missing.HISTORY, Missing.USER_MESSAGE} & set(previous.missing)
    if previous.status == "completed":
        lost |= _OF_THE_RESPONSE & set(previous.missing)
    if len(earlier) > MAX_RESTORED_MESSAGES:
        earlier = earlier[-MAX_RESTORED_MESSAGES:]
        earlier = earlier[next(iter(_requests(earlier)), len(earlier)) :]
        lost.add(Missing.HISTORY)
    instructions = [message for message in turn.query if message.role in _INSTRUCTIONS]
    new = [message for message in turn.query if message.role not in _INSTRUCTIONS]
    missing = set(turn.missing) - {Missing.HISTORY} | ({Missing.HISTORY} if lost else set())
    return _updated(turn, [*instructions, *earlier, *new], turn.response, missing)


def resumed(turn: Turn, paused: Turn) -> Turn:
    """A run that went on from a pause, with the request and the steps that came before it."""
    made = _call_ids(paused.response)
    answered = {message.tool_call_id for message in paused.response if message.role == "tool"}
    response = list(paused.response)
    for message in turn.response:
        if isinstance(message.content, list) and _call_ids([message]) & made:
            parts = [part for part in message.content if type(part) is ToolCall and part.tool_call_id not in made]
            response += [Message(role="assistant", content=list(parts))] if parts else []
        elif message.role != "tool" or message.tool_call_id not in answered:
            response.append(message)
    missing = set(turn.missing) - {Missing.USER_MESSAGE, Missing.HISTORY, Missing.SYSTEM_PROMPT, Missing.TOOL_CALLS}
    return _updated(turn, paused.query, response, missing | (set(paused.missing) - {Missing.ANSWER}))


def _updated(turn: Turn, query: list[Message], response: list[Message], missing: set[Missing]) -> Turn:
    changes = {"missing": [what for what in Missing if what in missing], "remedy": turn.remedy if missing else None}
    return turn.model_copy(update={"query": query, "response": response, **changes})


def join(turns: Sequence[Turn]) -> Conversation:
    """One conversation's top-level turns, in any order."""
    turns = sorted(turns, key=lambda turn: (turn.start_time_unix_nano or 0, turn.id))
    first, last = turns[0], turns[-1]
    messages = [*first.query, *first.response]
    instructions = {message.text for message in first.query if message.role in _INSTRUCTIONS}
    missing = set(first.missing)
    for previous, turn in pairwise(turns):
        if _goes_on_from(turn, previous):
            del messages[len(messages) - len(previous.response) :]
        else:
            for message in turn.query:
                if message.role in _INSTRUCTIONS and message.text not in instructions:
                    instructions.add(message.text)
                    messages.append(message)
            messages += _unseen(turn, previous)
        messages += turn.response
        missing.update(what for what in turn.missing if what is not Missing.HISTORY)
    # A turn that was paused or cancelled has no answer, and that is no fault of the telemetry.
    if not any(Missing.ANSWER in turn.missing and (turn is last or turn.status == "completed") for turn in turns):
        missing.discard(Missing.ANSWER)

    shared = {name: getattr(last, name) for name in Record.model_fields} | {
        "id": last.conversation_id or last.id,
        "start_time_unix_nano": first.start_time_unix_nano,
        "usage": Usage(
            input_tokens=_total([turn.usage.input_tokens for turn in turns]),
            output_tokens=_total([turn.usage.output_tokens for turn in turns]),
        ),
        "missing": [what for what in Missing if what in missing],
        "remedy": next((turn.remedy for turn in turns if turn.remedy), None) if missing else None,
        "tool_definitions": list({tool.name: tool for turn in turns for tool in turn.tool_definitions}.values()),
        "tool_definitions_complete": any(turn.tool_definitions_complete for turn in turns)
        and all(turn.tool_definitions_complete or not _call_ids(turn.response) for turn in turns),
        "attributes": {key: value for turn in turns for key, value in turn.attributes.items()},
    }
    return Conversation(**shared, turn_ids=[turn.id for turn in turns], messages=messages)


def _total(counts: list[int | None]) -> int | None:
    return None if None in counts else sum(filter(None, counts))


def _requests(messages: list[Message]) -> list[int]:
    return [index for index, message in enumerate(messages) if message.role == "user"]


def _call_ids(messages: list[Message]) -> set[str]:
    listed = (message.content for message in messages if isinstance(message.content, list))
    return {part.tool_call_id for parts in listed for part in parts if type(part) is ToolCall}


def _last_request(turn: Turn) -> str | None:
    return next((message.text for message in reversed(turn.query) if message.role == "user"), None)


def _goes_on_from(turn: Turn, previous: Turn) -> bool:
    """A resumed run repeats the steps of the run that stopped."""
    if previous.status == "completed" and Missing.ANSWER not in previous.missing:
        return False
    made = _call_ids(previous.response)
    return bool(made) and made <= _call_ids(turn.response) and _last_request(turn) == _last_request(previous)


def _unseen(turn: Turn, previous: Turn) -> list[Message]:
    """The query from the first request after the previous turn's, so that a turn which was not traced is kept."""
    query = [message for message in turn.query if message.role not in _INSTRUCTIONS]
    requests = _requests(query)
    if not requests:
        return []
    asked = _last_request(previous)
    for position in range(len(requests) - 2, -1, -1):
        if query[requests[position]].text == asked:
            later = requests[position + 1 :]
            # A turn may have added messages in the user's role itself.
            own = {message.text for message in previous.response if message.role == "user"}
            return query[next((index for index in later if query[index].text not in own), later[-1]) :]
    start = requests[-1]
    while start and query[start - 1].role == "user":
        start -= 1
    return query[start:]
