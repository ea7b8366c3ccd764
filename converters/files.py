"""Turns and conversations from OTLP files, by the same steps as the collector takes."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from converters.assembly import Note, Options, Run, assemble, notebook_of, resolve
from converters.conversation import join, needs_previous, with_history
from converters.otlp.files import OnProblem, Skipped, read_pieces
from converters.schema import Conversation, Turn

_EXPLANATIONS = {
    "too_large": "it is past the limit on a trace's size",
    "parent_cycle": "its spans are each other's parents",
    "conversion_error": "some of its spans could not be converted",
    "unfinished": "it has tool spans that belong to no model call or agent",
}


def read_turns(paths: Iterable[Path], options: Options, on_problem: OnProblem) -> Iterator[Turn]:
    """In the order of their start, each top-level turn followed by its sub-agents' turns."""
    traces: dict[bytes, list[tuple[bool, bytes]]] = {}
    for piece in read_pieces(paths, on_problem):
        traces.setdefault(piece.trace_id, []).append((piece.logs, piece.data))
    return turns_of(traces, options, on_problem)


def turns_of(traces: dict[bytes, list[tuple[bool, bytes]]], options: Options, on_problem: OnProblem) -> Iterator[Turn]:
    """Empties `traces` as it goes."""
    runs: list[Run] = []
    notes: list[Note] = []
    trace_ids = list(traces)
    assemblies = assemble(((traces.pop(trace_id), ()) for trace_id in trace_ids), options)
    for trace_id, assembly in zip(trace_ids, assemblies, strict=True):
        if assembly.refusal:
            on_problem(_skipped(trace_id, assembly.refusal))
            continue
        notes += assembly.notes
        for run in assembly.runs:
            if run.turns:
                runs.append(run)
            elif run.skip in _EXPLANATIONS:
                on_problem(_skipped(trace_id, run.skip))

    notebook = notebook_of(notes)
    runs = [resolve(run, notebook) for run in runs]
    families = sorted((run.turns for run in runs if run.turns), key=lambda f: (f[0].start_time_unix_nano, f[0].id))
    latest: dict[tuple[str | None, ...], Turn] = {}
    for turn, *sub_agents in families:
        if needs_previous(turn) and (previous := latest.get(_conversation_of(turn))):
            turn = with_history(turn, previous)
        latest[_conversation_of(turn)] = turn
        yield turn
        yield from sub_agents


def read_conversations(paths: Iterable[Path], options: Options, on_problem: OnProblem) -> Iterator[Conversation]:
    grouped: dict[tuple[str | None, ...], list[Turn]] = {}
    for turn in read_turns(paths, options, on_problem):
        if turn.parent_turn is None:
            grouped.setdefault(_conversation_of(turn), []).append(turn)
    return map(join, grouped.values())


def _skipped(trace_id: bytes, reason: str) -> Skipped:
    return Skipped(f"trace {trace_id.hex()}: {reason}: {_EXPLANATIONS[reason]}")


def _conversation_of(turn: Turn) -> tuple[str | None, ...]:
    return (turn.service, turn.environment, turn.conversation_id) if turn.conversation_id else (turn.id,)
