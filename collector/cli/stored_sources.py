"""Stored turns, in the place of the files of a run."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from collector.cli.sources import Sources
from collector.store import browsing, turns
from collector.store.browsing import Filter
from collector.store.database import Store
from converters.assembly import Options
from converters.conversation import join
from converters.rows.files import FileRow


class StoredSources(Sources):
    """They are telemetry, so criteria meet them at the level, and under the filters, that they would online."""

    def __init__(self, store: Store, wanted: Filter, limit: int | None) -> None:
        super().__init__((), (), Options())
        self.telemetry = [store.path or Path()]
        self._store = store
        self._wanted = wanted
        self._limit = limit

    @property
    def files(self) -> list[Path]:
        return [Path(f"{self._store.path}{suffix}") for suffix in ("", "-wal", "-shm") if self._store.path]

    def rows(self, *, conversations: bool) -> Iterator[FileRow]:
        return self.records(conversations=conversations)

    def records(self, *, conversations: bool) -> Iterator[FileRow]:
        batches = browsing.walk(self._store, self._wanted, conversations=conversations)
        for stored in islice((stored for batch in batches for stored in batch), self._limit):
            if not conversations:
                yield FileRow("the store", stored.turn)
                continue
            with self._store.read() as connection:
                spoken = turns.of_conversation(connection, stored.conversation_seq)
            if spoken:
                yield FileRow("the store", join([each.turn for each in spoken]))
