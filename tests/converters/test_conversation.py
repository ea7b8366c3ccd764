"""Joining turns, and restoring history."""

import pytest

from converters.conversation import MAX_RESTORED_MESSAGES, join, needs_previous, with_history
from converters.schema import Message, Turn
from tests.converters import recordings
from tests.converters.traces import told


def turn(number, *query, **fields):
    messages = [Message(role="assistant" if text[0] == "A" else "user", content=text) for text in query]
    answer = [Message(role="assistant", content=f"A{number}")]
    return Turn(
        id=str(number), conversation_id="c", start_time_unix_nano=number, query=messages, response=answer, **fields
    )


@pytest.mark.parametrize("name", [name for name in recordings.NAMES if name.endswith("multi_turn")])
def test_resent_and_server_side_history_give_one_conversation(name):
    turns = recordings.turns(name)
    conversation = join(turns[::-1])
    assert [message.role[0] for message in conversation.messages] == list("suatauauata")
    assert [message.role[0] for message in turns[-1].query] == list("suatauau")
    assert conversation.usage.input_tokens == sum(turn.usage.input_tokens for turn in turns)
    assert (conversation.turn_ids, conversation.span_id) == ([turn.id for turn in turns], turns[-1].span_id)


@pytest.mark.parametrize(
    ("turns", "expected"),
    [
        (
            [turn(1, "yes"), turn(2, "yes", "A1", "yes"), turn(3, "yes", "A1", "yes", "A2", "yes")],
            "yes A1 yes A2 yes A3",
        ),
        ([turn(1, "yes"), turn(2, "yes")], "yes A1 yes A2"),
        ([turn(1, "Q1"), turn(2, "Q1", "A1", "Q2"), turn(3, "A2", "Q3")], "Q1 A1 Q2 A2 Q3 A3"),
        ([turn(1, "Q1"), turn(3, "Q1", "A1", "Q2", "A2", "Q3")], "Q1 A1 Q2 A2 Q3 A3"),
        ([turn(2, "Q1", "A1", "Q2")], "Q1 A1 Q2 A2"),
        ([turn(1, "Q1"), turn(2, "Q1", "A1", "Q2", "Q2b")], "Q1 A1 Q2 Q2b A2"),
    ],
    ids=["same words", "no history", "sliding window", "a turn not traced", "joined late", "two messages at once"],
)
def test_history_is_counted_once(turns, expected):
    assert " ".join(message.text for message in join(turns).messages) == expected


@pytest.mark.parametrize("name", ["pydantic_ai/denied", "agent_framework/approved_on_server"])
def test_a_pause_and_its_resumption_are_told_once(name):
    conversation = join(recordings.turns(name))
    assert told(conversation.messages).count("Book AF123.") == told(conversation.messages).count("book_flight()") == 1
    assert (conversation.status, conversation.missing) == ("completed", [])


def test_an_agent_that_sends_no_history_is_given_none():
    assert not needs_previous(turn(2, "Q2"))
    assert needs_previous(turn(2, "Q2", history_on_server=True))


def test_restored_history_is_bounded_and_says_so():
    latest = turn(0, "Q0")
    for number in range(1, MAX_RESTORED_MESSAGES):
        latest = with_history(turn(number, f"Q{number}", history_on_server=True), latest)
    assert (len(latest.query), latest.query[0].role) == (MAX_RESTORED_MESSAGES + 1, "user")
    assert latest.missing == ["history"]
