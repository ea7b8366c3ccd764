"""Where the judge is, and which key may go there."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from evaluators.criteria import CriteriaError
from evaluators.judge.settings import JudgeSettings

OPENAI_URL = "https://api.openai.com/v1"
_AZURE_HOSTS = (
    ".openai.azure.com",
    ".services.ai.azure.com",
    ".cognitiveservices.azure.com",
    ".openai.azure.us",
    ".openai.azure.cn",
)


@dataclass(frozen=True, slots=True, repr=False)
class Endpoint:
    url: str
    key: str | Callable[[], Awaitable[str]]
    # Whether the OPENAI_* variables (key, organisation, headers) were meant for this server.
    owns_environment: bool
    # OpenAI or Azure, as against a server that imitates them.
    hosted: bool
    loopback: bool

    @property
    def host(self) -> str:
        return urlsplit(self.url).netloc.rpartition("@")[2]


def find_endpoint(settings: JudgeSettings) -> Endpoint:
    """A key in the settings goes to the URL in the settings. A key in the environment goes only to its own service."""
    ambient_url = os.environ.get("OPENAI_BASE_URL") or OPENAI_URL
    parts = urlsplit(settings.base_url or ambient_url)
    host = parts.hostname or ""
    if parts.scheme not in ("http", "https") or not host:
        raise CriteriaError("OPENAI_BASE_URL is not an http or https URL")
    azure = host.endswith(_AZURE_HOSTS)
    hosted = azure or host == "api.openai.com"
    loopback = host in ("localhost", "::1") or (host.startswith("127.") and host.replace(".", "").isdigit())
    path = parts.path.rstrip("/").removesuffix("/chat/completions") or ("/openai/v1" if azure else "/v1")
    owns_environment = parts[:2] == urlsplit(ambient_url)[:2]
    ambient_key = os.environ.get("OPENAI_API_KEY") if owns_environment else None
    if azure and parts.scheme == "https":
        ambient_key = ambient_key or os.environ.get("AZURE_OPENAI_API_KEY")
    key: str | Callable[[], Awaitable[str]] | None = None
    if settings.entra:
        if parts.scheme != "https" and not loopback:
            raise CriteriaError("judge.entra needs an https judge.base_url")
        if host == "api.openai.com":
            raise CriteriaError("judge.entra needs judge.base_url, the address of the Azure resource")
        key = _entra(settings.entra_scope)
    elif settings.api_key_file:
        key = _key_file(settings.api_key_file)
    elif settings.api_key:
        key = _checked(settings.api_key.get_secret_value())
    elif ambient_key:
        key = _checked(ambient_key)
    elif hosted:
        variable = "AZURE_OPENAI_API_KEY" if azure else "OPENAI_API_KEY"
        raise CriteriaError(f"the judge at {host} needs a key: set judge.api_key, judge.api_key_file or {variable}")
    # The client insists on a key, even for a server that wants none.
    return Endpoint(parts._replace(path=path).geturl(), key or "none", owns_environment, hosted, loopback)


def _checked(key: str) -> str:
    key = key.strip()
    if not (key and key.isascii() and key.isprintable()):
        raise CriteriaError("the judge's key must be one line of ASCII")
    return key


def _key_file(path: Path) -> Callable[[], Awaitable[str]]:
    def read() -> str:
        try:
            return _checked(path.read_text(encoding="utf-8-sig", errors="replace"))
        except OSError as error:
            raise CriteriaError(f"judge.api_key_file {path}: {error.strerror}") from None

    async def current() -> str:
        """Read for each call, so that a rotated key takes effect."""
        return read()

    read()
    return current


def _entra(scope: str) -> Callable[[], Awaitable[str]]:
    try:
        from azure.identity import DefaultAzureCredential, get_bearer_token_provider
    except ImportError:
        raise CriteriaError("judge.entra needs the azure-identity package: install spanjudge[entra]") from None
    provider = get_bearer_token_provider(DefaultAzureCredential(), scope)
    # One at a time, so that calls in flight share one sign-in.
    lock = asyncio.Lock()

    async def token() -> str:
        async with lock:
            try:
                return await asyncio.to_thread(provider)
            except Exception as error:
                raise CriteriaError(f"Entra gave no token ({type(error).__name__})") from None

    return token
