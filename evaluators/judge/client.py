"""One Chat Completions call: what is sent, what the server turned out not to take, and whose trouble a failure is."""

import asyncio
import re
import time
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import parse_qsl

import aiohttp
import httpx2
import openai
import orjson

from evaluators.criteria import CriteriaError
from evaluators.judge.calls import Completion, JudgeCall, Rejected, TooLong
from evaluators.judge.endpoint import find_endpoint
from evaluators.judge.limiter import Limiter, Trouble
from evaluators.judge.prompt import BYTES_PER_TOKEN, Prompt
from evaluators.judge.settings import JudgeSettings

_NO_QUOTA = re.compile(r"insufficient_quota|billing_not_active|credit_balance_exhausted|_spend_limit_exceeded")
_FILTERED = re.compile(r"content_filter|content_policy|ResponsibleAIPolicyViolation|invalid_prompt")
_TOO_LONG = re.compile(
    r"context[ _](length|size|window)|maximum model length|(prompt|input) is too long|too many tokens|"
    r"string_above_max_length",
    re.IGNORECASE,
)
_STATED_CONTEXT = re.compile(r"(?:n_ctx\W+|context (?:length|size) (?:is |of |\()|model length (?:is |of ))(\d{3,})")
# How a refusal of each optional parameter reads, most particular first.
_REFUSALS = {
    "max_completion_tokens": r"max_completion_tokens",
    "max_tokens": r"max_tokens",
    "temperature": r"temperature",
    "reasoning_effort": r"reasoning[_. ]effort|support thinking",
    "store": r"\bstore\b",
    "response_format": r"response[_ ]format|json[_ ]schema|json_object|structured output|grammar",
}
_ADVICE = {
    401: "check the key",
    402: "check the account's credit",
    403: "check the key's permissions",
    404: "check judge.base_url, judge.model and any deployment_name",
}


@dataclass(slots=True)
class _Learned:
    """The parameters that one model still gets, and those it has refused."""

    parameters: dict[str, Any]
    refused: set[str] = field(default_factory=set)


class Client:
    def __init__(self, settings: JudgeSettings, limiter: Limiter) -> None:
        self._settings = settings
        self._limiter = limiter
        self._endpoint = endpoint = find_endpoint(settings)
        self._models: dict[str, _Learned] = {}
        url, _, query = endpoint.url.partition("?")
        self._openai = openai.AsyncOpenAI(
            base_url=url,
            default_query=dict(parse_qsl(query)),
            api_key=endpoint.key,
            max_retries=0,
            timeout=openai.Timeout(None, connect=10),
            http_client=openai.DefaultAioHttpClient(
                limits=httpx2.Limits(max_connections=settings.max_concurrency, keepalive_expiry=4),
                # A redirect or a proxy would take the transcript somewhere that nobody named.
                follow_redirects=False,
                trust_env=not endpoint.loopback,
            ),
        )
        if not endpoint.owns_environment:
            self._openai = self._without_environment(self._openai)

    @staticmethod
    def _without_environment(client: openai.AsyncOpenAI) -> openai.AsyncOpenAI:
        """The client picks up OPENAI_* variables whatever the server, and has no switch for that."""
        client.organization = client.project = client.admin_api_key = None
        client._custom_headers = {}
        return client

    async def aclose(self) -> None:
        await self._openai.close()

    async def complete(self, model: str, prompt: Prompt, messages: list[dict[str, str]]) -> Completion:
        """Raises JudgeUnavailable for the judge's trouble, and Rejected or TooLong for this request's."""
        learned = self._models.get(model) or self._models.setdefault(model, _Learned(self._first_parameters()))
        while True:
            started = await self._limiter.acquire()
            sent = dict(learned.parameters)
            body = {"model": model, "messages": messages, **sent}
            if "response_format" in sent:
                strict = sent["response_format"] == "json_schema"
                body["response_format"] = prompt.response_format if strict else {"type": "json_object"}
            began = time.perf_counter()
            try:
                async with asyncio.timeout(self._settings.timeout_seconds):
                    # Bytes in and out: the typed interface costs more CPU than everything else we do for a call.
                    response = await self._openai.post(
                        "/chat/completions", cast_to=httpx2.Response, content=orjson.dumps(body)
                    )
            except openai.APIStatusError as error:
                self._refused(error, started, learned, sent)
            except TimeoutError:
                what = f"gave no answer within {self._settings.timeout_seconds:g} s"
                raise self._unavailable(started, "overloaded", what) from None
            except (openai.APIError, httpx2.HTTPError, aiohttp.ClientError, OSError):
                raise self._unavailable(started, "down", "cannot be reached") from None
            except CriteriaError as error:
                raise self._unavailable(started, "permanent", f"was not called: {error}") from None
            else:
                self._limiter.succeeded()
                return _completion(response.content, JudgeCall(model, messages, ""), time.perf_counter() - began)
            finally:
                self._limiter.release()

    def _first_parameters(self) -> dict[str, Any]:
        settings = self._settings
        parameters = {
            "temperature": 0,
            "store": False,
            "response_format": None if settings.response_format == "text" else settings.response_format,
            "reasoning_effort": settings.reasoning_effort,
            # Ollama ignores the newer name.
            "max_completion_tokens" if self._endpoint.hosted else "max_tokens": settings.max_output_tokens,
        }
        return {name: value for name, value in parameters.items() if value is not None}

    def _refused(self, error: openai.APIStatusError, started: int, learned: _Learned, sent: dict[str, Any]) -> None:
        """Returns only if the request is worth sending again at once, without a parameter."""
        status, text = error.status_code, error.response.text[:4000]
        wait = _retry_after(error.response.headers)
        fields = error.body if isinstance(error.body, dict) else {}
        codes = f"{fields.get('code')} {fields.get('type')} {fields.get('innererror')}"
        if _NO_QUOTA.search(codes):
            raise self._unavailable(started, "permanent", "says that the quota is spent")
        # OpenAI answers 429 to a request that exceeds a whole minute's tokens. Waiting would never help it.
        oversized = status == 413 or (status == 429 and "Request too large" in text)
        if oversized or (status in (400, 422, 500) and _TOO_LONG.search(text)):
            stated = _STATED_CONTEXT.search(text)
            raise TooLong(int(stated[1]) if stated else None)
        if status == 429:
            raise self._unavailable(started, "overloaded", "is limiting our rate (429)", wait)
        if status in (408, 409, 425) or status >= 500:
            raise self._unavailable(started, "down", f"answered {status}", wait)
        if status not in (400, 422):
            advice = _ADVICE.get(status, "check judge.base_url")
            raise self._unavailable(started, "permanent", f"answered {status}; {advice}")
        if _FILTERED.search(codes):
            raise Rejected("content_filter", "The provider's content filter blocked the transcript.")
        if fields.get("code") in ("model_not_found", "invalid_api_key", "unknown_model"):
            raise self._unavailable(started, "permanent", f"answered {fields['code']}")
        named = fields.get("param")
        refusals = (name for name, words in _REFUSALS.items() if name in sent and re.search(words, text, re.IGNORECASE))
        name = named if isinstance(named, str) and named in sent else next(refusals, None)
        if name is None:
            message = str(fields.get("message") or text)[:200]
            raise Rejected("rejected_request", f"The judge rejected the request ({status}): {message}")
        if learned.parameters.get(name) == sent[name]:  # or another call has learned this already
            _do_without(name, learned)

    def _unavailable(self, started: int, trouble: Trouble, what: str, wait: float | None = None) -> Exception:
        return self._limiter.failed(started, trouble, f"The judge at {self._endpoint.host} {what}.", wait)


def _do_without(name: str, learned: _Learned) -> None:
    value = learned.parameters.pop(name)
    learned.refused.add(name)
    other = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}.get(name)
    if other and other not in learned.refused:
        learned.parameters[other] = value
    elif value == "json_schema":
        learned.parameters[name] = "json_object"


def _retry_after(headers: httpx2.Headers) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(ValueError):
            if (seconds := float(headers.get(name, "")) * unit) >= 0:
                return seconds
    with suppress(ValueError):
        return max(0.0, parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time())
    return None


def _at(value: Any, *path: str | int) -> Any:
    try:
        for step in path:
            value = value[step]
    except (LookupError, TypeError):
        return None
    return value


def _count(usage: Any, *path: str) -> int:
    count = _at(usage, *path)
    return count if type(count) is int and 0 < count < 2**31 else 0


def _completion(body: bytes, call: JudgeCall, seconds: float) -> Completion:
    try:
        reply = orjson.loads(body)
    except orjson.JSONDecodeError:
        reply = None
    choice, usage = _at(reply, "choices", 0), _at(reply, "usage")
    content, refusal = _at(choice, "message", "content"), _at(choice, "message", "refusal")
    if isinstance(content, list):
        content = "".join(str(_at(part, "text") or "") for part in content)
    call.seconds = seconds
    if not isinstance(choice, dict):
        call.reply = body[:2000].decode(errors="replace")
        return Completion(call, 0, Rejected("invalid_reply", "The server's answer is not a chat completion."))
    call.reply = content if isinstance(content, str) and content else str(refusal or "")
    counted = _count(usage, "prompt_tokens")
    call.input_tokens = counted or sum(len(message["content"]) for message in call.messages) // BYTES_PER_TOKEN
    call.output_tokens = _count(usage, "completion_tokens") or len(call.reply) // BYTES_PER_TOKEN
    call.cached_tokens = _count(usage, "prompt_tokens_details", "cached_tokens")
    trouble = None
    if refusal:
        trouble = Rejected("refusal", "The judge refused to grade this transcript.")
    elif choice.get("finish_reason") == "content_filter":
        trouble = Rejected("content_filter", "The provider's content filter blocked the judge's reply.")
    elif choice.get("finish_reason") == "length":
        trouble = Rejected("invalid_reply", "The judge's reply was cut off at its length limit.")
    return Completion(call, counted, trouble)
