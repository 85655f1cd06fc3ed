"""Workers that take keys from the queue, and run a pass (one call of `reconcile`) for each.

This is the one place that turns a pass's outcome into a retry, a metric and a log line.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Protocol

import structlog

from xgbctl.controller import metrics
from xgbctl.controller.cache import Key
from xgbctl.controller.tasks import race
from xgbctl.controller.workqueue import WorkQueue
from xgbctl.errors import XgbctlError

log = structlog.get_logger()

# Returns the seconds after which the key needs another pass even if nothing changes, or None.
Reconcile = Callable[[Key], Awaitable[float | None]]

# How long a pass may go on at shutdown. Cutting it short is safe, but the next leader would have to
# repeat its work.
_DRAIN_SECONDS = 1


class Enqueue(Protocol):
    def __call__(self, key: Key, delay: float = 0) -> None: ...


class Controller:
    def __init__(self, name: str, workers: int) -> None:
        self._name = name
        self._workers = workers
        self.queue = WorkQueue(name, share=max(1, workers // 2))
        self._running = False
        self._results = {
            result: metrics.RECONCILES.labels(name, result)
            for result in ("success", "requeue_after", "error")
        }
        self._errors = metrics.RECONCILE_ERRORS.labels(name)
        self._panics = metrics.RECONCILE_PANICS.labels(name)
        self._seconds = metrics.RECONCILE_SECONDS.labels(name)
        self._active = metrics.ACTIVE_WORKERS.labels(name)
        metrics.MAX_WORKERS.labels(name).set(workers)

    def enqueue(self, key: Key, delay: float = 0) -> None:
        """Does nothing on a standby, whose queue would otherwise grow with every job ever seen."""
        if self._running and delay:
            self.queue.add_after(key, delay)
        elif self._running:
            self.queue.add(key)

    async def run(self, reconcile: Reconcile, backlog: list[Key]) -> None:
        self._running = True
        for key in backlog:
            self.enqueue(key)
        try:
            await race(*(self._work(reconcile) for _ in range(self._workers)))
        finally:
            self._running = False

    async def _work(self, reconcile: Reconcile) -> None:
        while True:
            key = await self.queue.get()
            current = asyncio.create_task(self._pass(reconcile, key))
            try:
                await asyncio.shield(current)
            except asyncio.CancelledError:
                await asyncio.wait([current], timeout=_DRAIN_SECONDS)
                current.cancel()
                await asyncio.wait([current])
                raise

    async def _pass(self, reconcile: Reconcile, key: Key) -> None:
        structlog.contextvars.bind_contextvars(namespace=key.namespace, name=key.name)
        self.queue.cancel_timer(key)  # This pass will set a new timer if it needs one.
        try:
            with self._active.track_inprogress(), self._seconds.time():
                delay = await reconcile(key)
        except Exception as error:
            if isinstance(error, XgbctlError):
                log.warning("reconcile failed", error=str(error))
            else:
                log.exception("reconcile crashed")
                self._panics.inc()
            self._errors.inc()
            self._results["error"].inc()
            self.queue.add_rate_limited(key)
        else:
            self.queue.forget(key)
            self._results["success" if delay is None else "requeue_after"].inc()
            if delay is not None:
                self.queue.add_after(key, delay)
        finally:
            self.queue.done(key)
