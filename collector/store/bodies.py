"""A turn and its checks as the store keeps them: two lines of JSON, compressed."""

from msgspec import Struct
from msgspec.json import Encoder
from pydantic import TypeAdapter

from collector.store import conversations
from collector.store.agents import AgentLabels
from collector.store.packing import pack, unpack
from converters.schema import Turn
from evaluators.results import Result

# Several times as quick as pydantic's own encoder.
_to_json = Encoder(enc_hook=vars).encode
_CHECKS = TypeAdapter(list[Result])


class PackedTurn(Struct):
    """A checked turn on its way to the store. A batch of whole turns would not fit the processor's cache."""

    id: str
    trace_id: str
    span_id: str
    conversation_id: str | None
    conversation_key: bytes | None
    started: int
    labels: AgentLabels
    checks: list[Result]
    body: bytes
    _turn: Turn | None

    @classmethod
    def of(cls, turn: Turn, checks: list[Result], *, keep: bool) -> "PackedTurn":
        """`keep` saves unpacking a turn that is sure to be read again."""
        return cls(
            turn.id,
            turn.trace_id or "",
            turn.span_id or "",
            turn.conversation_id,
            conversations.key_of(turn),
            turn.start_time_unix_nano or 0,
            AgentLabels.of(turn),
            checks,
            pack_body(turn, checks),
            turn if keep else None,
        )

    @property
    def turn(self) -> Turn:
        return self._turn or unpack_body(self.body)[0]


def pack_body(turn: Turn, checks: list[Result]) -> bytes:
    return pack(b"%b\n%b" % (_to_json(turn), _to_json(checks)))


def unpack_body(body: bytes) -> tuple[Turn, list[Result]]:
    turn, checks = unpack(body).split(b"\n")
    return Turn.model_validate_json(turn), _CHECKS.validate_json(checks)
