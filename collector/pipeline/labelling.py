"""Gives each turn its metric labels, within the cap that all replicas share."""

from collections.abc import Collection

from collector.store import agents
from collector.store.agents import AgentLabels
from collector.store.database import Store

_RECHECK_SECONDS = 600


class Labeller:
    def __init__(self, store: Store, cap: int) -> None:
        self._store = store
        self._cap = cap
        self._admitted: set[AgentLabels] = set()
        self._since = 0.0

    def capped(self, wanted: Collection[AgentLabels], now: float) -> dict[AgentLabels, AgentLabels]:
        if now - self._since > _RECHECK_SECONDS:
            self._admitted, self._since = set(), now
        if unknown := [labels for labels in wanted if labels not in self._admitted]:
            listed = self._store.write(lambda connection: agents.admit(connection, unknown, cap=self._cap, now=now))
            self._admitted |= listed.intersection(unknown)
        return {labels: labels if labels in self._admitted else labels.overflow() for labels in wanted}
