"""Placeholders for secrets and personal data. Within a transcript one value always gets the same placeholder."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from evaluators.judge.settings import RedactionSettings

# A secret that was recognised by its label is also replaced where it stands bare, up to this many a transcript.
MAX_LABELLED = 100


@dataclass(frozen=True, slots=True)
class Rule:
    kind: str
    pattern: re.Pattern[str]
    # It is tried only on text that, in lower case, holds one of these, since scanning for them is far cheaper.
    hints: tuple[bytes, ...] = (b"",)
    accepts: Callable[[str], object] = bool
    # Recognised by what stands before it. Only the pattern's last matching group is replaced.
    labelled: bool = False


def _is_card(text: str) -> bool:
    digits = [int(digit) for digit in text if digit.isdigit()]
    return (sum(digits[-1::-2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[-2::-2])) % 10 == 0


def _is_no_word(text: str) -> bool:
    """Tells a credential from prose, as in "password: must be long"."""
    return len(text) >= 4 and not re.fullmatch(r"[A-Z]?[a-z-]+", text) and _is_a_value(text)


def _is_a_value(text: str) -> bool:
    return not _PLAIN_WORDS.fullmatch(text)


def _token(pattern: str, *hints: bytes) -> Rule:
    return Rule("SECRET", re.compile(rf"(?<![A-Za-z0-9])(?:{pattern})"), hints)


def _labelled(pattern: str, hints: tuple[bytes, ...], accepts: Callable[[str], object] = _is_a_value) -> Rule:
    return Rule("SECRET", re.compile(pattern, re.IGNORECASE), hints, accepts, labelled=True)


_LABEL = (
    r"pass(?:word|wd|phrase|code)|pwd|secret(?:[_ -]?(?:access[_ -]?)?key)?|"
    r"(?:api|access|private|account|subscription)[_ -]?key|(?:api|access|auth|refresh|session|bearer|id|bot)[_ -]?token"
)
_LABEL_HINTS = (b"passw", b"passphrase", b"passcode", b"pwd", b"secret", b"key", b"token")
_FIELD_HINTS = (*_LABEL_HINTS, b"authorization", b"cvv", b"cvc", b"cookie")
_SECRET_FIELD = re.compile(rf"(?:{_LABEL}|cv[vc]2?)$", re.IGNORECASE)
# These also name a currency, a decision and a biscuit, so the value has to look the part.
_MAYBE_SECRET_FIELD = re.compile(r"(?:^token|authorization|cookie)$", re.IGNORECASE)
_LOOKS_SECRET = re.compile(r"Bearer |Basic |(?=\S*[0-9=])\S{12}")
# What stands after "password:" in prose and in forms.
_PLAIN_WORDS = re.compile(
    r"required|optional|string|password|secret|invalid|missing|changed|updated|expired|(?:in)?correct|hidden|redacted|"
    r"none|null|true|false|\W*|\[[A-Z]+_\d+.*",
    re.IGNORECASE,
)
_BARE = r"""[^\s"'`,;&<>]*[^\s"'`,;&<>.)\]}]"""
_BY_LABEL = _labelled(
    rf"""(?:{_LABEL})\\?["']?(?:[ ]?[:=][ ]?\\?"([^"\\\n]{{1,200}})|[ ]?[:=][ ]?'([^'\n]{{1,200}})|=({_BARE}))""",
    _FIELD_HINTS,
)
_SECRETS = (
    Rule(
        "SECRET",
        re.compile(r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----.*?(?:-----END [A-Z ]{1,50}-----|\Z)", re.S),
        (b"private key",),
    ),
    _token(r"sk-(?=[\w-]{0,60}[0-9A-Z])[\w-]{16,}|[sr]k_(?:live|test)_\w{10,}", b"sk-", b"k_live_", b"k_test_"),
    _token(r"gh[pousr]_\w{20,}|github_pat_\w{20,}", b"ghp_", b"gho_", b"ghu_", b"ghs_", b"ghr_", b"github_pat_"),
    _token(r"(?:hf|gsk|npm|whsec)_[A-Za-z0-9]{24,}|glpat-[\w-]{20,}", b"hf_", b"gsk_", b"npm_", b"whsec_", b"glpat-"),
    _token(r"A[KS]IA[A-Z0-9]{16}|AIza[\w-]{30,}|ya29\.[\w.-]{20,}", b"akia", b"asia", b"aiza", b"ya29."),
    _token(r"xox[abeprs]-[\w-]{10,}|hooks\.slack\.com/services/[\w/]{20,}", b"xox", b"hooks.slack"),
    _token(r"(?<![_-])eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*", b"eyj"),
    _labelled(r"\b(?:bearer|authorization\W{1,4}basic) ([\w.~+/=-]{8,})", (b"bearer ", b"authorization"), _is_no_word),
    _labelled(r"://[^\s/:@]{0,200}:([^\s/@]{1,200})@", (b"://",)),
    _labelled(
        r"[?&](?:sig|signature|x-amz-signature|token|key)=([\w%.~+/=-]{12,})",
        (b"sig=", b"signature=", b"token=", b"key="),
    ),
    _BY_LABEL,
    _labelled(rf"""(?:{_LABEL}|\btoken)\**(?: ?[:=]| is:?)[ *]{{0,4}}["'`]?({_BARE})""", _LABEL_HINTS, _is_no_word),
    _labelled(r"pass(?:word|wd|phrase|code) ?: ?([a-z]{4,64}) ?(?:[\r\n]|\Z)", (b"passw", b"passphrase", b"passcode")),
    _labelled(r"\bcv[vc]2?\W{1,4}(?:is )?([0-9]{3,4})\b", (b"cvv", b"cvc")),
)
_CARD_HINT = b"\0"
_CARDS = tuple(
    Rule(
        "CARD", re.compile(rf"(?<![0-9A-Za-z])(?<![0-9]\.)(?=[2-6]){shape}(?![0-9])", re.ASCII), (_CARD_HINT,), _is_card
    )
    for shape in (
        r"\d{13,19}",
        r"\d{4}(?:[ .\xa0-]\d{4}){3}",
        r"\d{4}(?:[ .\xa0-]\d{4}){3}[ .\xa0-]\d{3}",
        r"\d{4}[ .\xa0-]\d{6}[ .\xa0-]\d{4,5}",
    )
)
# With every digit turned to 0, a card's shape is found at the speed of a substring search.
_ZEROED = bytes.maketrans(b"123456789", b"0" * 9)
_CARD_SHAPE = re.compile(rb"0000(?:0{9}|[^0]{1,2}0000(?:00)?[^0]{1,2}0000)")
_EMAIL = Rule("EMAIL", re.compile(r"(?<![\w.+%-])[\w.+%-]{1,64}@(?:[\w-]{1,63}\.){1,8}[^\W\d_]{2,24}"), (b"@",))
_PHONE = Rule(
    "PHONE",
    re.compile(
        r"(?<![\w+.-])(?:\+[0-9](?:[ .()-]{0,2}[0-9]){7,14}"
        r"|(?:1[ .-])?(?:\([0-9]{3}\) ?|[0-9]{3}[ .-])[0-9]{3}[ .-][0-9]{4}"
        r"|0[1-9](?:[ /]?[0-9]){8,10})(?![\w-])"
    ),
)


def rules_for(settings: RedactionSettings) -> list[Rule]:
    return [
        *(Rule("REDACTED", re.compile(pattern)) for pattern in settings.patterns),
        *(_SECRETS if settings.secrets else ()),
        *(_CARDS if settings.cards else ()),
        *([_EMAIL] if settings.emails else []),
        *([_PHONE] if settings.phones else []),
    ]


def redact(values: list[Any], encoded: list[bytes], rules: list[Rule]) -> list[Any] | None:
    """One transcript's JSON values with placeholders in them, or None if there was nothing to replace."""
    searchable = [_searchable(text) for text in encoded]
    whole = b"\n".join(searchable)
    present = {hint for hint in {hint for rule in rules for hint in rule.hints} if hint in whole}
    if not present:
        return None
    redactor = _Redactor([(rule, hints) for rule in rules if (hints := present.intersection(rule.hints))])
    return redactor.run(values, [any(hint in text for hint in present) for text in searchable])


def _searchable(text: bytes) -> bytes:
    lower = text.lower()
    return lower + _CARD_HINT if _CARD_SHAPE.search(text.translate(_ZEROED)) else lower


class _Redactor:
    """Placeholders are numbered, not hashed, because a card's hash is easily reversed."""

    def __init__(self, rules: list[tuple[Rule, set[bytes]]]) -> None:
        self._rules = rules
        self._fields = any(rule is _BY_LABEL for rule, _ in rules)
        self._placeholders: dict[str, str] = {}
        self._counts: Counter[str] = Counter()
        self._labelled: dict[str, str] = {}

    def run(self, values: list[Any], suspects: list[bool]) -> list[Any] | None:
        values = [
            _walk(value, self._text, self._field) if suspect else value
            for value, suspect in zip(values, suspects, strict=True)
        ]
        if self._labelled:
            longest_first = "|".join(map(re.escape, sorted(self._labelled, key=len, reverse=True)))
            bare = re.compile(rf"(?<![A-Za-z0-9])(?:{longest_first})(?![A-Za-z0-9])")
            values = _walk(values, lambda text: bare.sub(lambda match: self._labelled[match[0]], text), None)
        return values if self._placeholders else None

    def _text(self, text: str) -> str:
        searchable = _searchable(text.encode(errors="replace"))
        for rule, hints in self._rules:
            for hint in hints:
                if hint in searchable:
                    text = self._apply(rule, text)
                    break
        return text

    def _field(self, name: str, value: str) -> str | None:
        if not self._fields:
            return None
        name = name[-40:]
        if (_SECRET_FIELD.search(name) and _is_a_value(value)) or (
            _MAYBE_SECRET_FIELD.search(name) and _LOOKS_SECRET.match(value)
        ):
            scheme = "Bearer " if value.startswith("Bearer ") else ""
            return scheme + self._placeholder("SECRET", value.removeprefix(scheme), labelled=True)
        return None

    def _apply(self, rule: Rule, text: str) -> str:
        pieces: list[str] = []
        copied = position = 0
        while position < len(text) and (match := rule.pattern.search(text, position)):
            group = (match.lastindex or 0) if rule.labelled else 0
            position = max(match.end(), match.start() + 1)
            if rule.accepts(match[group]):
                pieces += text[copied : match.start(group)], self._placeholder(rule.kind, match[group], rule.labelled)
                copied = match.end(group)
            elif rule.kind == "CARD":  # the number may start at the next group of digits
                position = match.start() + 1
        return "".join([*pieces, text[copied:]])

    def _placeholder(self, kind: str, value: str, labelled: bool) -> str:
        same = re.sub(r"\D", "", value) if kind in ("CARD", "PHONE") else value.lower() if kind == "EMAIL" else value
        if same not in self._placeholders:
            self._counts[kind] += 1
            # Agents rightly quote a card's last four digits, and the judge must be able to check them.
            ending = f" ending {same[-4:]}" if kind == "CARD" else ""
            self._placeholders[same] = f"[{kind}_{self._counts[kind]}{ending}]"
        if labelled and len(self._labelled) < MAX_LABELLED and 6 <= len(value) <= 500:
            self._labelled[value] = self._placeholders[same]
        return self._placeholders[same]


def _walk(value: Any, text: Callable[[str], str], field: Callable[[str, str], str | None] | None) -> Any:
    if isinstance(value, str):
        return text(value)
    if isinstance(value, list | tuple):
        return [_walk(item, text, field) for item in value]
    if isinstance(value, dict):
        return {
            text(str(name)): (field(str(name), str(item)) if field and type(item) in (str, int) else None)
            or _walk(item, text, field)
            for name, item in value.items()
        }
    if type(value) is int and (replaced := text(str(value))) != str(value):
        return replaced
    return value
