"""What the fuzzer runs. Any exception but a stated refusal is a crash, and so is a turn that cannot be stored."""

import json
import random

from msgspec.structs import replace
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from converters.assembly import Options, assemble, notebook_of, resolve
from converters.conversation import join, with_history
from converters.otlp import DecodeError, split_request
from converters.schema import Turn
from tests.converters import recordings

OPTIONS = Options(conversation_id_attributes=("input.value",), keep_attributes=("gen_ai.input.messages",))
JUNK = [
    None,
    True,
    0,
    -1,
    2**70,
    1e999,
    "",
    "x",
    "\0",
    "\ud83d",
    "{",
    "[]",
    [],
    {},
    [None],
    [[]],
    [{}],
    ["user", {}],
    {"type": {}},
]


def run(data: bytes) -> None:
    """The first byte says what the rest is: a request in either encoding, damage to a recording, or a tree."""
    mode, body = (data or b"\0")[0] % 8, data[1:]
    if mode >= 4:
        convert(damaged(body) if mode < 6 else grafted(body))
        return
    try:
        split = split_request(body, logs=bool(mode & 2), json=bool(mode & 1))
    except DecodeError:
        return
    convert([(piece.trace_id, piece.logs, piece.data) for piece in split.pieces])


def convert(pieces: list[tuple[bytes, bool, bytes]]) -> None:
    traces: dict[bytes, list[tuple[bool, bytes]]] = {}
    for trace_id, logs, data in pieces:
        traces.setdefault(trace_id, []).append((logs, data))
    runs, notes = [], []
    for trace in traces.values():
        [assembly] = assemble([(trace, ())], OPTIONS)
        for again in assemble([(trace[1:], first.footprint) for first in assembly.runs[:1]], OPTIONS):
            assert not any(one.failure for one in again.runs)
        runs += assembly.runs
        notes += [replace(note, value=json.loads(json.dumps(note.value))) for note in assembly.notes]
    for one in runs:
        if one.failure:
            raise one.failure
        assert one.pieces
    turns = [turn for one in runs for turn in resolve(one, notebook_of(notes)).turns]
    assert len({turn.id for turn in turns}) == len(turns)
    for turn in turns:
        Turn.model_validate_json(turn.model_dump_json())
    if turns:
        with_history(turns[-1], turns[0]).model_dump_json()
        join(turns).model_dump_json()


def damaged(plan: bytes) -> list[tuple[bytes, bool, bytes]]:
    """Flipped bytes seldom leave JSON inside protobuf intact, so these changes are made to the structure."""
    singles = list(recordings.singles(recordings.NAMES[int.from_bytes(plan[:2]) % len(recordings.NAMES)]))
    for start in range(2, min(len(plan), 98), 4):
        chance = random.Random(plan[start : start + 4])
        index = chance.randrange(len(singles))
        trace_id, logs, data = singles[index]
        if logs or chance.random() < 0.1:
            singles[index] = singles[index - 1]
            continue
        request = ExportTraceServiceRequest.FromString(data)
        _damage(_only_span(request), chance, singles)
        singles[index] = trace_id, logs, request.SerializeToString()
    return singles


def grafted(plan: bytes) -> list[tuple[bytes, bool, bytes]]:
    """Any tree at all, made of the spans of two recordings. Four bytes give a span, its parent, start and length."""
    names = [recordings.NAMES[byte % len(recordings.NAMES)] for byte in plan[:2]]
    stock = [data for name in names for _, logs, data in recordings.singles(name) if not logs]
    pieces = []
    for number, start in enumerate(range(2, min(len(plan), 130) - 3, 4)):
        which, parent, began, length = plan[start : start + 4]
        request = ExportTraceServiceRequest.FromString(stock[which % len(stock)])
        span = _only_span(request)
        span.trace_id, span.span_id = b"t" * 16, (number + 1).to_bytes(8)
        span.parent_span_id = (parent % (number + 1) if parent < 224 else parent - 224).to_bytes(8)
        span.start_time_unix_nano, span.end_time_unix_nano = began * 10**6, (began + length) * 10**6
        pieces.append((span.trace_id, False, request.SerializeToString()))
    return pieces


def _only_span(request):
    return request.resource_spans[0].scope_spans[0].spans[0]


def _damage(span, chance, singles) -> None:
    donors = singles if chance.random() < 0.5 else recordings.singles(chance.choice(recordings.NAMES))
    other = _only_span(
        ExportTraceServiceRequest.FromString(chance.choice([s for s in donors if not s[1]] or [(0, 0, _ONE)])[2])
    )
    pairs = chance.choice([span, span, *span.events]).attributes
    pair = chance.choice(pairs) if pairs else pairs.add()
    text = pair.value.string_value
    match chance.randrange(12):
        case 0:
            span.parent_span_id = chance.choice([other.span_id, other.parent_span_id, b""])
        case 1:
            span.start_time_unix_nano, span.end_time_unix_nano = chance.choices(
                [0, 2**64 - 1, other.end_time_unix_nano], k=2
            )
        case 2:
            span.status.code, span.dropped_attributes_count = chance.choice([0, 2]), chance.randrange(2)
        case 3:
            pairs.extend(chance.sample(list(other.attributes), chance.randint(0, len(other.attributes))))
        case 4:
            pairs.remove(pair)
        case 5:
            pair.value.string_value = text[: chance.randint(0, len(text))]
        case 6:
            pair.value.Clear()
            chance.choice([pair.value.array_value.values.add, pair.value.kvlist_value.values.add, lambda: None])()
        case 7:
            pair.value.double_value = chance.choice([float("nan"), float("inf"), 1.5])
        case _:
            pair = chance.choice([one for one in pairs if one.value.string_value.startswith(("[", "{"))] or [pair])
            try:
                value = json.loads(pair.value.string_value)
            except ValueError:
                value = None
            pair.value.string_value = json.dumps(_with_junk(value, chance))


def _with_junk(value, chance):
    if not value or not isinstance(value, list | dict) or chance.random() < 0.15:
        return chance.choice(JUNK)
    key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if chance.random() < 0.15:
        del value[key]
    else:
        value[key] = _with_junk(value[key], chance)
    return value


_ONE = ExportTraceServiceRequest(resource_spans=[{"scope_spans": [{"spans": [{}]}]}]).SerializeToString()
