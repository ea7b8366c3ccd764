"""Every setting with its default. docs/settings.md describes them."""

import os
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, SecretStr, ValidationInfo, model_validator

from converters.assembly import Options
from evaluators.criteria import Criterion, default_criteria, resolve_path
from evaluators.judge.settings import JudgeSettings

Signal = Literal["traces", "logs"]
Protocol = Literal["http/protobuf", "grpc"]


def _http_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("must be a URL that starts with http:// or https://")
    return url


def _base_url(url: str) -> str:
    if urlsplit(url).username:
        raise ValueError("must not hold credentials; send them in a header")
    if url.rstrip("/").endswith(("/v1/traces", "/v1/logs")):
        raise ValueError("must be the base URL, without /v1/traces or /v1/logs")
    return url.rstrip("/")


def _existing_file(path: Path, info: ValidationInfo) -> Path:
    path = resolve_path(path, info)
    if not (path.is_file() and os.access(path, os.R_OK)):
        raise ValueError(f"{path} is not a readable file")
    return path


HttpUrl = Annotated[str, AfterValidator(_http_url)]
BaseUrl = Annotated[HttpUrl, AfterValidator(_base_url)]
File = Annotated[Path, AfterValidator(_existing_file)]
Port = Annotated[int, Field(ge=0, le=65535)]
Positive = Annotated[float, Field(gt=0)]
Count = Annotated[int, Field(gt=0)]


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _read_secret(path: Path) -> SecretStr:
    secret = path.read_text(encoding="utf-8-sig").strip()
    if not secret:
        raise ValueError(f"{path} is empty")
    return SecretStr(secret)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)


class Guarded(Section):
    token: Annotated[SecretStr, Field(min_length=1)] | None = None
    token_file: File | None = None

    @model_validator(mode="after")
    def _load_token(self) -> Self:
        if self.token_file:
            self.token = _read_secret(self.token_file)
        return self


class Ingest(Guarded):
    allow_unauthenticated: bool = False
    tls_cert_file: File | None = None
    tls_key_file: File | None = None
    max_request_mib: Annotated[int, Field(gt=0, lt=2048)] = 64
    max_backlog_spans: Count | None = None

    @model_validator(mode="after")
    def _whole_key_pair(self) -> Self:
        if (self.tls_cert_file is None) != (self.tls_key_file is None):
            raise ValueError("tls_cert_file and tls_key_file go together")
        return self


class Web(Guarded):
    trace_url: HttpUrl | None = None


class Assembly(Section):
    settle_seconds: Annotated[float, Field(ge=0)] = 6
    idle_seconds: Positive = 30
    max_wait_seconds: Positive = 900
    conversation_idle_seconds: Positive = 600
    conversation_max_turns: Count = 200
    conversation_max_hours: Positive = 24
    conversation_id_attributes: list[str] = []
    late_after_seconds: Positive = 300


class Sampling(Section):
    rate: Annotated[float, Field(ge=0, le=1)] = 1.0
    salt: str = ""
    failed_checks: bool = False


class Export(Section):
    endpoint: BaseUrl | None = None
    protocol: Protocol = "http/protobuf"
    signals: Annotated[list[Signal], Field(min_length=1)] = ["traces", "logs"]


class Forward(Export):
    headers: dict[str, SecretStr] = {}


class Retention(Section):
    days: Positive = 14
    max_store_gb: Positive = 5
    backlog_hours: Positive = 24
    max_outbox_mb: Positive = 500


class Metrics(Section):
    max_agents: Count = 100


class Settings(Section):
    host: Annotated[str, Field(min_length=1)] = "127.0.0.1"
    grpc_port: Port = 4317
    http_port: Port = 4318
    web_port: Port = 9464
    role: Literal["all", "receiver", "worker"] = "all"
    store: SecretStr = SecretStr("sqlite:///spanjudge.db")
    store_file: File | None = None
    shutdown_seconds: Positive = 20
    ingest: Ingest = Field(default_factory=Ingest)
    web: Web = Field(default_factory=Web)
    assembly: Assembly = Field(default_factory=Assembly)
    sampling: Sampling = Field(default_factory=Sampling)
    judge: JudgeSettings = Field(default_factory=JudgeSettings)
    export: Export = Field(default_factory=Export)
    forward: Forward = Field(default_factory=Forward)
    retention: Retention = Field(default_factory=Retention)
    metrics: Metrics = Field(default_factory=Metrics)
    testing_criteria: list[Criterion] | None = None

    @model_validator(mode="after")
    def _load_store_url(self) -> Self:
        if self.store_file:
            self.store = _read_secret(self.store_file)
        return self

    def criteria(self) -> list[Criterion]:
        if self.testing_criteria is not None:
            return self.testing_criteria
        return list(default_criteria()) if self.judge.model else []

    def conversion_options(self, keep_attributes: tuple[str, ...] = ()) -> Options:
        return Options(
            conversation_id_attributes=tuple(self.assembly.conversation_id_attributes), keep_attributes=keep_attributes
        )
