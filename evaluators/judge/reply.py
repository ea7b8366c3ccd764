"""From the judge's text to verdicts. Whatever is in doubt is left out, never guessed."""

import json
import re
from typing import Any

from evaluators.results import Verdict
from evaluators.rubric import Rubric

MAX_REASON_CHARACTERS = 2000
_SURROGATE_OR_NUL = re.compile("[\ud800-\udfff\0]")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise ValueError("a key is repeated")
    return fields


# Not strict: local models put raw line breaks in strings.
_DECODER = json.JSONDecoder(strict=False, object_pairs_hook=_without_repeats)


def read_reply(text: str, rubrics: tuple[Rubric, ...], turns: int | None, model: str) -> dict[str, Verdict]:
    """The valid verdicts, by dimension. `turns` is the conversation's length, or None at turn level."""
    reply = _sole_object(text)
    verdicts = {}
    for rubric in rubrics:
        fields = reply.get(rubric.name)
        if not isinstance(fields, dict) or "score" not in fields:
            continue
        score = fields["score"]
        if isinstance(score, str) and re.fullmatch(r"-?[0-9]{1,3}", score):
            score = int(score)
        if score is not None and (isinstance(score, bool) or score not in rubric.values):
            continue
        details = {}
        if turns is not None:
            turn = fields.get("failed_turn")
            details["failed_turn"] = turn if type(turn) is int and 0 <= turn < turns and score is not None else None
        reason = _SURROGATE_OR_NUL.sub("", str(fields.get("reason") or "").strip()[:MAX_REASON_CHARACTERS])
        verdicts[rubric.name] = Verdict(None if score is None else int(score), reason, details, model=model)
    return verdicts


def _sole_object(text: str) -> dict[str, Any]:
    """The reply's one JSON object, bare or in a fence, after any thinking.

    An object in the midst of prose is refused, since it may be a verdict quoted from the transcript.
    """
    text = text.strip()
    if not text.startswith(("{", "```")):
        text = text.rpartition("</think>")[2].strip()
    if not text.startswith("{"):
        before, _, rest = text.partition("```")
        fenced, _, after = rest.rpartition("```")
        if "{" in before or "{" in after:
            return {}
        text = fenced.removeprefix("json").removeprefix("JSON")
    try:
        reply = _DECODER.decode(text)
    except (ValueError, RecursionError):
        return {}
    return reply if isinstance(reply, dict) else {}
