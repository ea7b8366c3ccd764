"""Starts the parts that a role needs, and stops them in order."""

import asyncio
import gc
import signal
import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from sqlalchemy import Connection

from collector.chores import Chores
from collector.listeners import Listeners
from collector.pipeline.assembler import Assembler
from collector.pipeline.housekeeping import Housekeeping
from collector.pipeline.judging import Judging
from collector.runtime import Runtime
from collector.settings import Settings
from collector.store import jobs, leases, outbox
from collector.store.database import StoreUnavailable
from collector.store.opening import migrate, serve_alone
from collector.trouble import report
from collector.watch import Watch

# Replicas and their database often start together.
_STORE_PATIENCE_SECONDS = 20


@dataclass
class Service:
    runtime: Runtime
    listeners: Listeners
    # Set by SIGINT and SIGTERM.
    stop: asyncio.Event


@asynccontextmanager
async def running(settings: Settings) -> AsyncIterator[Service]:
    listeners = Listeners(settings)
    runtime = Runtime.create(settings)
    _open_store(runtime)
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    chores, judging = Chores(), Judging(runtime)
    watch = Watch(runtime)
    watch.step()
    chores.start("watch", watch.step)
    judge_loop = None
    if settings.role != "receiver":
        _start_worker(runtime, chores)
        judge_loop = asyncio.create_task(judging.run())
    await listeners.start(runtime)
    _tune_interpreter()
    try:
        yield Service(runtime, listeners, stop)
    finally:
        runtime.condition.stopping = True
        deadline = time.monotonic() + settings.shutdown_seconds
        await listeners.stop(settings.shutdown_seconds / 2)
        if judge_loop:
            # The last tenth is for handing back what did not finish.
            await asyncio.wait([judge_loop], timeout=deadline - settings.shutdown_seconds / 10 - time.monotonic())
            if judge_loop.cancel():
                with suppress(StoreUnavailable):
                    judging.abandon()
        await asyncio.to_thread(chores.stop, deadline)
        await runtime.suite.aclose()
        runtime.store.close()


def _open_store(runtime: Runtime) -> None:
    store, deadline = runtime.store, time.monotonic() + _STORE_PATIENCE_SECONDS
    serve_alone(store)
    while True:
        try:
            migrate(store)
            break
        except StoreUnavailable as error:
            if store.path or time.monotonic() > deadline or "authentication" in str(error):
                raise
            report(f"{error}; waiting for it")
            time.sleep(1)
    if store.path:
        store.write(_take_over)


def _take_over(connection: Connection) -> None:
    """We are this file's only server, so whoever holds a lease is dead."""
    leases.expire_all(connection)
    jobs.release(connection)
    outbox.release_all(connection, time.time())


def _start_worker(runtime: Runtime, chores: Chores) -> None:
    housekeeping = Housekeeping(runtime)
    chores.start("assembly", Assembler(runtime).step)
    chores.start("conversations", housekeeping.queue_conversations)
    chores.start("retention", housekeeping.sweep)
    if runtime.exports or runtime.settings.forward.endpoint:
        from collector.export.delivery import deliveries

        for delivery in deliveries(runtime):
            chores.start(delivery.name, delivery.step)


def _tune_interpreter() -> None:
    # An acknowledgement waits for the interpreter several times, by default 5 ms each while a batch is converted.
    sys.setswitchinterval(0.001)
    # A batch's objects are freed by their counts; the default threshold would scan them many times over.
    gc.freeze()
    gc.set_threshold(50_000)
