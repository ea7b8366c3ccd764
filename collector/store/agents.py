"""The capped list of label sets that metrics may use, shared by all replicas."""

from collections.abc import Collection
from functools import lru_cache
from typing import NamedTuple

from sqlalchemy import Connection, delete, insert, select, update

from collector.store.packing import clipped
from collector.store.schema import agents
from converters.schema import Turn

OTHER = "(other)"
LABEL_LENGTH = 64
# So that a flood of names does not keep real agents out for ever.
UNSEEN_SECONDS = 24 * 3600


class AgentLabels(NamedTuple):
    service: str
    environment: str
    agent: str
    sub_agent: bool

    @classmethod
    def of(cls, turn: Turn) -> "AgentLabels":
        return _clipped(turn.service, turn.environment, turn.agent_name, turn.parent_turn is not None)

    def overflow(self) -> "AgentLabels":
        return AgentLabels(OTHER, OTHER, OTHER, self.sub_agent)


@lru_cache(maxsize=1024)
def _clipped(service: str | None, environment: str | None, agent: str | None, sub_agent: bool) -> AgentLabels:
    service = clipped(service or "unknown_service", LABEL_LENGTH)
    agent = clipped(agent, LABEL_LENGTH) if agent else service
    return AgentLabels(service, clipped(environment or "", LABEL_LENGTH), agent, sub_agent)


def listed(connection: Connection) -> dict[AgentLabels, int]:
    """Each label set with its slot."""
    query = select(agents.c.slot, *(agents.c[name] for name in AgentLabels._fields))
    return {AgentLabels(*labels): slot for slot, *labels in connection.execute(query)}


def admit(connection: Connection, wanted: Collection[AgentLabels], *, cap: int, now: float) -> set[AgentLabels]:
    """Give free slots to new label sets, keep those of known ones, and return all that have one."""
    slots = listed(connection)
    if known := [slots[labels] for labels in wanted if labels in slots]:
        connection.execute(update(agents).where(agents.c.slot.in_(known)).values(seen_at=now))
    free = sorted(set(range(cap)) - set(slots.values()))
    new = dict(zip((labels for labels in wanted if labels not in slots), free, strict=False))
    if new:
        rows = [{**labels._asdict(), "slot": slot, "seen_at": now} for labels, slot in new.items()]
        connection.execute(insert(agents), rows)
    return {*slots, *new}


def forget_unseen(connection: Connection, now: float) -> None:
    connection.execute(delete(agents).where(agents.c.seen_at < now - UNSEEN_SECONDS))
