"""Conversations: their sampling decision, and when they are due for the judge."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, fields

from sqlalchemy import ColumnElement, Connection, bindparam, insert, select, update

from collector.store.packing import digest
from collector.store.schema import conversations
from converters.schema import Turn


@dataclass
class ConversationState:
    """A row of the table, which describes the fields."""

    seq: int
    open_key: bytes | None
    conversation_id: str | None
    part: int
    draw: float
    squeeze: float
    turn_count: int = 0
    last_turn_seq: int = 0
    due_at: float | None = None
    criteria: dict[str, str] = field(default_factory=dict)
    tokens: int = 0
    judged: bool = False
    verdicts: dict[str, list[int]] = field(default_factory=dict)


def key_of(turn: Turn) -> bytes | None:
    return digest(turn.service or "", turn.environment or "", turn.conversation_id) if turn.conversation_id else None


_SELECT = select(*(conversations.c[column.name] for column in fields(ConversationState)))
_UPDATE = update(conversations).where(conversations.c.seq == bindparam("conversation"))
_CHANGING = ("open_key", "turn_count", "last_turn_seq", "due_at", "criteria", "tokens", "judged", "verdicts")


def lock(connection: Connection, where: ColumnElement[bool]) -> list[ConversationState]:
    """In one order everywhere, so that replicas do not deadlock."""
    query = _SELECT.where(where).order_by(conversations.c.seq).with_for_update()
    return [ConversationState(*row) for row in connection.execute(query).all()]


def lock_open(connection: Connection, keys: Collection[bytes]) -> list[ConversationState]:
    return lock(connection, conversations.c.open_key.in_(keys)) if keys else []


def lock_idle(connection: Connection, now: float, limit: int) -> list[ConversationState]:
    query = _SELECT.where(conversations.c.due_at <= now).limit(limit).with_for_update(skip_locked=True)
    return [ConversationState(*row) for row in connection.execute(query).all()]


def find_open(connection: Connection, key: bytes) -> ConversationState | None:
    row = connection.execute(_SELECT.where(conversations.c.open_key == key)).first()
    return ConversationState(*row) if row else None


def add(connection: Connection, new: Iterable[ConversationState]) -> None:
    if rows := [vars(conversation) for conversation in new]:
        connection.execute(insert(conversations), rows)


def save(connection: Connection, changed: Iterable[ConversationState]) -> None:
    if rows := [{"conversation": c.seq, **{name: getattr(c, name) for name in _CHANGING}} for c in changed]:
        connection.execute(_UPDATE, rows)
