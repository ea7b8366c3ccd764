"""Conversations: their sampling decision, and when they are due for the judge."""

from collections.abc import Collection, Iterable
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict
from sqlalchemy import ColumnElement, Connection, Dialect, Update, bindparam, select, update

from collector.store.bulk import write_rows
from collector.store.packing import digest, json_text
from collector.store.schema import conversations
from converters.schema import Turn

CONVERSATION_ID_LENGTH = 200


class ConversationState(Struct):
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
    criteria: dict[str, str] = {}
    tokens: int = 0
    judged: bool = False
    verdicts: dict[str, list[int]] = {}


def key_of(turn: Turn) -> bytes | None:
    return digest(turn.service or "", turn.environment or "", turn.conversation_id) if turn.conversation_id else None


_SELECT = select(*(conversations.c[name] for name in ConversationState.__struct_fields__))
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
    write_rows(connection, conversations, [_row(conversation) for conversation in new])


def save(connection: Connection, changed: Iterable[ConversationState]) -> None:
    rows = map(_row, changed)
    write_rows(connection, _update, [{"conversation": row["seq"], **{k: row[k] for k in _CHANGING}} for row in rows])


def _update(_dialect: Dialect) -> Update:
    return update(conversations).where(conversations.c.seq == bindparam("conversation"))


def _row(conversation: ConversationState) -> dict[str, Any]:
    texts = {"criteria": json_text(conversation.criteria), "verdicts": json_text(conversation.verdicts)}
    return asdict(conversation) | texts
