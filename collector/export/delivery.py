"""Empties one queue of the outbox. An entry is deleted only once delivered, so it arrives at least once."""

import time
from collections.abc import Iterator, Sequence

from collector.export.endpoints import configured_endpoints
from collector.export.senders import Sender, Sent, forwarder, result_sender
from collector.runtime import Runtime
from collector.store import outbox
from collector.store.outbox import Destination, Entry

_POLL_SECONDS = 0.5
_LONGEST_PAUSE_SECONDS = 10
_LONGEST_RETRY_SECONDS = 60


class Delivery:
    def __init__(self, runtime: Runtime, destination: Destination, signal: str, send: Sender) -> None:
        self.name = f"{destination} of {signal}"
        self._runtime = runtime
        self._destination = destination
        self._signal = signal
        self._send = send
        self._pause = 0.0

    def step(self) -> float:
        entries = self._runtime.store.write(lambda c: outbox.claim(c, self._destination, self._signal, time.time()))
        if not entries:
            return _POLL_SECONDS
        went = self._deliver(entries)
        self._pause = 0 if went else min(2 * self._pause + _POLL_SECONDS, _LONGEST_PAUSE_SECONDS)
        return self._pause

    def _deliver(self, entries: Sequence[Entry]) -> bool:
        sent = self._send([entry.data for entry in entries])
        if sent is Sent.NEVER and len(entries) > 1:
            went = [self._deliver([entry]) for entry in entries]
            return all(went)
        if sent is Sent.NOT_NOW:
            wait = min(2 ** min(entry.attempts for entry in entries), _LONGEST_RETRY_SECONDS)
            self._runtime.store.write(lambda connection: outbox.put_back(connection, entries, time.time() + wait))
        else:
            self._runtime.store.write(lambda connection: outbox.remove(connection, entries))
        self._runtime.metrics.exports.labels(self._destination, self._signal, sent.value).inc(len(entries))
        return sent is not Sent.NOT_NOW


def deliveries(runtime: Runtime) -> Iterator[Delivery]:
    for signal, endpoint in runtime.exports.items():
        yield Delivery(runtime, "export", signal, result_sender(signal, endpoint))
    headers = {name: value.get_secret_value() for name, value in runtime.settings.forward.headers.items()}
    for signal, endpoint in configured_endpoints(runtime.settings.forward).items():
        yield Delivery(runtime, "forward", signal, forwarder(signal, endpoint, headers))
