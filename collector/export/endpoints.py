"""Where results and forwarded requests go."""

import os
import socket
from collections.abc import Collection, Mapping
from typing import NamedTuple
from urllib.parse import urlsplit

from pydantic import TypeAdapter, ValidationError

from collector.errors import UserError
from collector.settings.model import Export, HttpUrl


class Endpoint(NamedTuple):
    url: str
    grpc: bool


def _endpoint(base_url: str, signal: str, protocol: str) -> Endpoint:
    return Endpoint(base_url, True) if protocol == "grpc" else Endpoint(f"{base_url.rstrip('/')}/v1/{signal}", False)


def configured_endpoints(settings: Export) -> dict[str, Endpoint]:
    url = settings.endpoint
    return {signal: _endpoint(url, signal, settings.protocol) for signal in settings.signals} if url else {}


def export_endpoints(settings: Export, environ: Mapping[str, str] = os.environ) -> dict[str, Endpoint]:
    """By signal. Our own settings come first, then the standard variables; the SDK reads the rest of those."""
    endpoints: dict[str, Endpoint] = {}
    for signal in settings.signals:
        own, shared = f"OTEL_EXPORTER_OTLP_{signal.upper()}_", "OTEL_EXPORTER_OTLP_"
        variable = next((name for name in (own + "ENDPOINT", shared + "ENDPOINT") if environ.get(name)), None)
        url = settings.endpoint or (variable and environ[variable])
        if not url:
            continue
        protocol: str = settings.protocol
        if "protocol" not in settings.model_fields_set:
            protocol = environ.get(own + "PROTOCOL") or environ.get(shared + "PROTOCOL") or protocol
        if protocol not in ("grpc", "http/protobuf"):
            raise UserError(f"{shared}PROTOCOL: must be grpc or http/protobuf")
        if protocol != "grpc":
            try:
                TypeAdapter(HttpUrl).validate_python(url)
            except ValidationError:
                raise UserError(f"{variable}: must be a URL that starts with http:// or https://") from None
        is_whole_url = not settings.endpoint and variable == own + "ENDPOINT"
        endpoints[signal] = Endpoint(url, protocol == "grpc") if is_whole_url else _endpoint(url, signal, protocol)
    return endpoints


def is_own_listener(url: str, host: str, ports: Collection[int]) -> bool:
    parts = urlsplit(url)
    if (parts.port or (443 if parts.scheme == "https" else 80)) not in ports:
        return False
    try:
        targets = {(family, address[0]) for family, *_, address in socket.getaddrinfo(parts.hostname, None)}
        ours = {address[0] for *_, address in socket.getaddrinfo(host, None)}
    except socket.gaierror:
        return False
    everywhere = {"0.0.0.0", "::"}
    return any(
        address in ours | everywhere or (bool(ours & everywhere) and _is_local(family, str(address)))
        for family, address in targets
    )


def _is_local(family: int, address: str) -> bool:
    try:
        with socket.socket(family) as probe:
            probe.bind((address, 0))
    except OSError:
        return False
    return True
