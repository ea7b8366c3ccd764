"""Runs the queued jobs through the criteria, many at a time."""

import asyncio
import secrets
import time
from collections.abc import Sequence
from contextlib import suppress

from collector.pipeline import dispatch, verdicts
from collector.pipeline.dispatch import Task
from collector.pipeline.verdicts import Ending
from collector.runtime import Runtime
from collector.store import jobs, results
from collector.store.database import StoreUnavailable
from collector.trouble import report, report_bug
from evaluators.suite import JudgeCall, JudgeUnavailable

_POLL_SECONDS = 0.25
# Between rounds, so that replies that come close together share a transaction.
_GATHER_SECONDS = 0.02
_RENEW_SECONDS = jobs.LEASE_SECONDS / 3
_OUTAGE_SECONDS = 30
_LONGEST_RETRY_SECONDS = 300
# Failures while other calls succeed. By then the transcript is the cause, not the judge.
_GIVE_UP_AFTER = 10
_MOST_RUNNING = 2000


class Judging:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._suite = runtime.suite
        self._token = secrets.randbits(62)
        self._running: dict[asyncio.Task[None], Task] = {}
        self._endings: list[Ending] = []
        self._wake = asyncio.Event()
        self._renewed_at = self._answered_at = self._outage_until = 0.0

    async def run(self) -> None:
        """Until the service stops and the calls in flight have ended."""
        while not self._runtime.condition.stopping or self._running or self._endings:
            self._wake.clear()
            try:
                await self._round()
            except StoreUnavailable as error:
                report(str(error))
            except Exception as error:
                report_bug("judging", error)
            await asyncio.sleep(_GATHER_SECONDS)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._wake.wait(), _POLL_SECONDS)

    def abandon(self) -> None:
        """Hand back what is still running, so that another replica need not wait for the leases."""
        self._runtime.store.write(lambda connection: jobs.release(connection, self._token))

    async def _round(self) -> None:
        if endings := self._endings[:]:
            try:
                await asyncio.to_thread(self._write, endings)
            except StoreUnavailable:
                # Paid for, so kept until the store is back.
                endings = []
                raise
            finally:
                del self._endings[: len(endings)]
        if self._running and time.time() - self._renewed_at > _RENEW_SECONDS:
            await asyncio.to_thread(self._renew, [task.claim.job for task in self._running.values()])
        if self._runtime.condition.stopping or len(self._running) >= _MOST_RUNNING:
            return
        calling = sum(task.claim.job.judged for task in self._running.values())
        calls = max(0, min(self._suite.capacity, self._runtime.settings.judge.max_concurrency - calling))
        for task in await asyncio.to_thread(self._claim, calls):
            running = asyncio.create_task(self._evaluate(task))
            self._running[running] = task
            running.add_done_callback(self._running.pop)
            # One prompt a turn of the loop, or acknowledgements would wait for them all.
            await asyncio.sleep(0)

    def _write(self, endings: Sequence[Ending]) -> None:
        runtime = self._runtime
        runtime.metrics.apply(
            runtime.store.write(lambda c: verdicts.write(c, runtime, self._token, endings, time.time()))
        )

    def _renew(self, held: list[jobs.Job]) -> None:
        self._runtime.store.write(lambda connection: jobs.renew(connection, held, self._token, time.time()))
        self._renewed_at = time.time()

    def _claim(self, calls: int) -> list[Task]:
        runtime, now = self._runtime, time.time()
        outage = now < self._outage_until
        claims = runtime.store.write(
            lambda c: dispatch.claim(c, runtime, self._token, calls=calls, outage=outage, now=now)
        )
        if not claims:
            return []
        with runtime.store.read() as connection:
            return dispatch.load_tasks(connection, claims)

    async def _evaluate(self, task: Task) -> None:
        ending = Ending(task)
        # The settings may have changed since the job was queued.
        names = [criterion.name for criterion in self._suite.criteria if criterion.name in task.claim.job.criteria]
        try:
            evaluation = await self._suite.evaluate(task.subject, names)
            ending.results = evaluation.results
            self._account(ending, evaluation.calls)
            if evaluation.calls:
                self._answered_at, self._outage_until = time.time(), 0
        except JudgeUnavailable as error:
            self._account(ending, error.calls)
            self._hold_back(ending, names, error)
        except Exception as error:
            report_bug("evaluation", error)
            ending.results = self._suite.errors(task.subject, names, "The evaluator failed.", "evaluator_error")
        self._endings.append(ending)
        self._wake.set()

    def _hold_back(self, ending: Ending, names: list[str], error: JudgeUnavailable) -> None:
        job, now = ending.task.claim.job, time.time()
        self._runtime.metrics.judge_calls.labels("unavailable").inc()
        report(f"the judge is unavailable, so its work waits: {error}")
        self._outage_until = now + error.retry_after + _OUTAGE_SECONDS
        pause = min(2**job.failures, _LONGEST_RETRY_SECONDS)
        if now - self._answered_at < pause + _OUTAGE_SECONDS and not error.permanent:
            job.failures += 1
        if job.failures < _GIVE_UP_AFTER:
            ending.retry_at = now + max(pause, min(error.retry_after, _LONGEST_RETRY_SECONDS))
        else:
            reason = f"The judge failed on this transcript {job.failures} times while it answered others: {error}"
            ending.results = self._suite.errors(ending.task.subject, names, reason, "judge_unavailable")

    def _account(self, ending: Ending, calls: Sequence[JudgeCall]) -> None:
        metrics = self._runtime.metrics
        for call in calls:
            ending.packed_calls.append(results.pack_call(call))
            ending.tokens += call.input_tokens + call.output_tokens
            metrics.judge_calls.labels("ok" if call.valid else "invalid").inc()
            metrics.judge_tokens.labels("input").inc(call.input_tokens)
            metrics.judge_tokens.labels("output").inc(call.output_tokens)
            metrics.judge_cached_tokens.inc(call.cached_tokens)
            metrics.judge_duration.observe(call.seconds)
