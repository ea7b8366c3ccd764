"""What the conversion of one trace leaves for the conversion of another."""

from collections.abc import Collection, Iterable
from hashlib import blake2b

import orjson
from sqlalchemy import Connection, select

from collector.store.bulk import write_rows
from collector.store.schema import notes
from converters.assembly import Note

LASTING_SECONDS = 24 * 3600
_KEYS_PER_QUERY = 5000


def _number(key: str) -> int:
    return int.from_bytes(blake2b(key.encode(), digest_size=7).digest())


def add(connection: Connection, new: Iterable[Note], *, now: float, seconds: float) -> None:
    rows = [
        {
            "key": _number(note.key),
            "trace_id": note.trace_id,
            "expires_at": now + (LASTING_SECONDS if note.lasting else seconds),
            "note": orjson.dumps([note.value, note.lasting]),
        }
        for note in new
    ]
    write_rows(connection, notes, rows)


def find(connection: Connection, keys: Collection[str]) -> list[Note]:
    by_number = {_number(key): key for key in keys}
    numbers = list(by_number)
    found = []
    for start in range(0, len(numbers), _KEYS_PER_QUERY):
        # A trace that waits is converted again, and leaves the same notes again.
        query = select(notes.c.key, notes.c.trace_id, notes.c.note).distinct()
        for number, trace_id, note in connection.execute(
            query.where(notes.c.key.in_(numbers[start : start + _KEYS_PER_QUERY]))
        ):
            value, lasting = orjson.loads(note)
            found.append(Note(by_number[number], trace_id, value, lasting))
    return found
