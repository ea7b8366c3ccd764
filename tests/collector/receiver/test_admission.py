import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from collector.receiver.admission import MIB, Room, Ticket
from collector.receiver.refusals import Refusal
from collector.receiver.senders import TURN_SECONDS, Senders


def fill(room, size, *, has_turn, announced=0):
    """How many such requests get in."""
    for count in range(1000):
        ticket = Ticket(room, has_turn=has_turn)
        ticket.expect(announced)
        try:
            ticket.grow(size)
        except Refusal:
            return count
    raise AssertionError("the room has no end")


def test_a_flood_leaves_room_for_senders_whose_turn_it_is():
    room = Room(64 * MIB)
    assert (fill(room, MIB, has_turn=False), fill(room, MIB, has_turn=True)) == (16, 8)


def test_large_requests_on_their_way_in_leave_the_usual_room_alone():
    room = Room(64 * MIB)
    assert fill(room, 2 * MIB, has_turn=True, announced=60 * MIB) == 32
    assert fill(room, MIB, has_turn=False) == 16


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 60), st.lists(st.integers(0, 9), max_size=9))))
def test_all_room_is_given_back(requests):
    room, tickets = Room(64 * MIB), []
    for has_turn, announced, chunks in requests:
        tickets.append(ticket := Ticket(room, has_turn=has_turn))
        ticket.expect(announced * MIB)
        try:
            for chunk in chunks:
                ticket.grow(chunk * MIB)
        except Refusal:
            ticket.release()
        assert 0 <= room.usual <= 24 * MIB and 0 <= room.large <= 64 * MIB
    for ticket in tickets:
        ticket.release()
    assert (room.usual, room.large) == (0, 0)


@pytest.mark.parametrize(("waited", "has_turn"), [(TURN_SECONDS - 0.1, False), (TURN_SECONDS + 0.1, True)])
def test_a_sender_has_its_turn_again_after_a_while(monkeypatch, waited, has_turn):
    senders, now = Senders(), 100.0
    monkeypatch.setattr(time, "monotonic", lambda: now)
    senders.served("busy")
    senders.served("patient")
    now += waited
    senders.served("busy")
    assert [senders.has_turn(one) for one in ("busy", "patient", "new")] == [False, has_turn, True]
