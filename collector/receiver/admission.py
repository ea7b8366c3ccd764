"""Bounds the memory that requests in flight take."""

from collector.receiver.refusals import Outcome, Refusal

MIB = 1 << 20
# What an exporter's usual batch stays under.
USUAL_BYTES = 4 * MIB
# Only usual requests may use this part, so that large ones cannot crowd them out.
_RESERVED_BYTES = 24 * MIB
# The rest of it is for senders whose turn it is.
_SHARED_BYTES = 16 * MIB
# Every field of a request takes at least one of these bytes, and text holds few of them.
_FIELD_SIGNS = {False: bytes(range(32)), True: b"{[,"}
MAX_FIELDS = 3_000_000


def check_density(body: bytes, *, json: bool) -> None:
    """An empty field is two bytes on the wire and a hundred times that once parsed, so size alone is no bound."""
    if len(body) > MAX_FIELDS and len(body) - len(body.translate(None, _FIELD_SIGNS[json])) > MAX_FIELDS:
        raise Refusal(Outcome.TOO_LARGE, "the request has too many fields; send smaller batches")


class Room:
    def __init__(self, max_request_bytes: int) -> None:
        self.max_request_bytes = max_request_bytes
        self.usual = 0
        self.large = 0

    def check_size(self, size: int) -> None:
        if size > self.max_request_bytes:
            limit = self.max_request_bytes // MIB
            raise Refusal(Outcome.TOO_LARGE, f"the request is over {limit} MiB (ingest.max_request_mib)")


class Ticket:
    """One request's share of the room. It pays for bytes received, not announced, so a slow sender holds little."""

    def __init__(self, room: Room, *, has_turn: bool) -> None:
        self._room = room
        self._usual_bytes = _RESERVED_BYTES if has_turn else _SHARED_BYTES
        self._size = 0
        self._is_large = False
        self.used = False

    def expect(self, size: int) -> None:
        """A request that is known to be large takes none of the usual ones' room on its way in."""
        self._room.check_size(size)
        self._is_large = size > USUAL_BYTES

    def grow(self, more: int) -> None:
        self.used = True
        room, size = self._room, self._size + more
        room.check_size(size)
        self.release()
        self._is_large = self._is_large or size > USUAL_BYTES
        if not self._is_large and room.usual + size <= self._usual_bytes:
            room.usual += size
        elif self._is_large and room.large + size <= room.max_request_bytes:
            room.large += size
        else:
            raise Refusal(Outcome.OVERLOADED, "too many requests are in flight")
        self._size = size

    def release(self) -> None:
        if self._is_large:
            self._room.large -= self._size
        else:
            self._room.usual -= self._size
        self._size = 0
