"""Commits concurrent requests together, so that they share one sync of the disk."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection

from collector.store import outbox, pieces
from collector.store.database import Store


@dataclass(slots=True)
class Rows:
    pieces: list[dict[str, Any]]
    forwards: list[dict[str, Any]]


class Writer:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._thread = ThreadPoolExecutor(1, "ingest")
        self._waiting: dict[asyncio.Future[None], Rows] = {}
        self._flusher: asyncio.Task[None] | None = None

    async def commit(self, rows: Rows) -> None:
        done = asyncio.get_running_loop().create_future()
        self._waiting[done] = rows
        if self._flusher is None or self._flusher.done():
            self._flusher = asyncio.create_task(self._flush())
        try:
            await done
        finally:
            self._waiting.pop(done, None)

    async def _flush(self) -> None:
        while self._waiting:
            group, self._waiting = self._waiting, {}
            error = None
            try:
                await asyncio.get_running_loop().run_in_executor(self._thread, self._write, list(group.values()))
            except Exception as caught:
                error = caught
            for done in group:
                if done.cancelled():
                    continue
                if error:
                    done.set_exception(error)
                else:
                    done.set_result(None)

    def _write(self, group: list[Rows]) -> None:
        def add(connection: Connection) -> None:
            pieces.add(connection, [row for rows in group for row in rows.pieces])
            outbox.add(connection, [row for rows in group for row in rows.forwards])

        self._store.write(add)
