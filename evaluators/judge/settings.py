"""The judge's settings."""

import re
from pathlib import Path
from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, SecretStr, ValidationInfo, field_validator, model_validator

from evaluators.criteria import resolve_path


class RedactionSettings(BaseModel):
    model_config = ConfigDict(extra="forbid")

    secrets: bool = True
    cards: bool = True
    emails: bool = False
    phones: bool = False
    patterns: list[str] = []

    @field_validator("patterns")
    @classmethod
    def _compile(cls, patterns: list[str]) -> list[str]:
        for pattern in patterns:
            try:
                re.compile(pattern)
            except re.error as error:
                raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None
        return patterns


class JudgeSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True, coerce_numbers_to_str=True)

    # Unset: no conversation leaves the machine.
    model: str | None = None
    base_url: str | None = None
    api_key: SecretStr | None = None
    api_key_file: Path | None = None
    entra: bool = False
    entra_scope: str = "https://ai.azure.com/.default"
    # Whether a criterion's `deployment_name` replaces `model` for that criterion.
    use_deployment_names: bool = True

    tokens_per_hour: int | None = Field(default=1_000_000, gt=0)
    max_concurrency: int = Field(default=200, ge=1, le=10_000)
    timeout_seconds: float = Field(default=120, gt=0, allow_inf_nan=False)
    context_tokens: int = Field(default=128_000, ge=1024)
    max_dimensions_per_call: int = Field(default=24, ge=1)
    max_output_tokens: int | None = Field(default=None, ge=1)
    response_format: Literal["json_schema", "json_object", "text"] = "json_schema"
    reasoning_effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None = None
    redact: RedactionSettings = RedactionSettings()

    @field_validator("model", "base_url", "api_key", "api_key_file", mode="before")
    @classmethod
    def _blank_is_unset(cls, value: object) -> object:
        return (value.strip() or None) if isinstance(value, str) else value

    @field_validator("base_url")
    @classmethod
    def _check_url(cls, url: str | None) -> str | None:
        if url is not None:
            parts = urlsplit(url)
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
                raise ValueError("must be an http or https URL, such as http://localhost:11434/v1")
        return url

    @field_validator("api_key_file")
    @classmethod
    def _resolve(cls, path: Path | None, info: ValidationInfo) -> Path | None:
        return path and resolve_path(path, info)

    @model_validator(mode="after")
    def _one_credential(self) -> Self:
        if (self.api_key is not None) + (self.api_key_file is not None) + self.entra > 1:
            raise ValueError("set only one of api_key, api_key_file and entra")
        return self
