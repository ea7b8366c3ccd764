"""Commits concurrent requests together, so that they share one sync of the disk."""

import asyncio
import threading
from contextlib import suppress
from dataclasses import dataclass
from queue import SimpleQueue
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
        self._queue: SimpleQueue[asyncio.Future[None]] = SimpleQueue()
        # Apart from the queue, so that a request that gives up takes its rows with it.
        self._waiting: dict[asyncio.Future[None], Rows] = {}
        threading.Thread(target=self._run, name="ingest", daemon=True).start()

    async def commit(self, rows: Rows) -> None:
        done = asyncio.get_running_loop().create_future()
        self._waiting[done] = rows
        self._queue.put(done)
        try:
            await done
        finally:
            self._waiting.pop(done, None)

    def _run(self) -> None:
        while True:
            group = [self._queue.get()]
            group += [self._queue.get() for _ in range(self._queue.qsize())]
            error = None
            try:
                self._write([rows for done in group if (rows := self._waiting.pop(done, None))])
            except Exception as caught:
                error = caught
            with suppress(RuntimeError):  # the loop has closed
                group[0].get_loop().call_soon_threadsafe(_answer, group, error)

    def _write(self, group: list[Rows]) -> None:
        def add(connection: Connection) -> None:
            pieces.add(connection, [row for rows in group for row in rows.pieces])
            outbox.add(connection, [row for rows in group for row in rows.forwards])

        self._store.write(add)


def _answer(group: list[asyncio.Future[None]], error: Exception | None) -> None:
    for done in group:
        if done.cancelled():
            continue
        if error:
            done.set_exception(error)
        else:
            done.set_result(None)
