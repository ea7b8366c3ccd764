"""Deletes a conversation that must be forgotten."""

import re

from sqlalchemy import ColumnElement, Connection, delete, select

from collector.store import retention, schema
from collector.store.agents import LABEL_LENGTH, OTHER, AgentLabels
from collector.store.conversations import CONVERSATION_ID_LENGTH
from collector.store.packing import clipped
from collector.store.retention import ROWS_AT_ONCE
from collector.store.schema import conversations, marks, turns
from collector.store.turns import load
from converters.values import label


def erase_conversation(connection: Connection, conversation_id: str, service: str | None) -> int:
    """Everything of that conversation, reviewed or not. Returns the number of turns."""
    named = _named(conversation_id)
    seqs = connection.scalars(select(conversations.c.seq).where(named)).all()
    erased = sum(
        _erase_turns(connection, seq) for seq in seqs if service is None or _is_of_service(connection, seq, service)
    )
    retention.remove_empty_conversations(connection, named)
    return erased


def _as_stored(name: str, length: int) -> str:
    """Conversion shortens a name, and then the store does."""
    return clipped(label(name) or "", length)


def _named(conversation_id: str) -> ColumnElement[bool]:
    named = conversations.c.conversation_id == _as_stored(conversation_id, CONVERSATION_ID_LENGTH)
    if re.fullmatch("[0-9a-fA-F]{32}", conversation_id):
        of_trace = select(turns.c.conversation_seq).where(turns.c.trace_id == bytes.fromhex(conversation_id))
        named |= conversations.c.conversation_id.is_(None) & conversations.c.seq.in_(of_trace)
    return named


def _is_of_service(connection: Connection, conversation_seq: int, service: str) -> bool:
    """Past the cap on metric labels, only a turn's body names its service."""
    wanted = _as_stored(service, LABEL_LENGTH)
    found = load(connection, turns.c.conversation_seq == conversation_seq, turns.c.service.in_([wanted, OTHER]))
    return any(AgentLabels.of(stored.turn).service == wanted for stored in found)


def _erase_turns(connection: Connection, conversation_seq: int) -> int:
    query = select(turns.c.seq, turns.c.trace_id).where(turns.c.conversation_seq == conversation_seq)
    erased = 0
    while found := connection.execute(query.limit(ROWS_AT_ONCE)).all():
        seqs, trace_ids = zip(*found, strict=True)
        # First, because it waits for verdicts that are being written, and those add to the outbox.
        erased += retention.remove_turns(connection, seqs).turns
        connection.execute(delete(marks).where(marks.c.turn_seq.in_(seqs)))
        for table in (schema.leases, schema.pieces, schema.notes, schema.skips, schema.outbox):
            connection.execute(delete(table).where(table.c.trace_id.in_(trace_ids)))
    return erased
