"""Records core Events. They are best effort: `record` never waits, and never fails a pass."""

import asyncio
import contextlib
import uuid
from collections.abc import AsyncIterator, Hashable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

import structlog

from xgbctl.errors import XgbctlError
from xgbctl.kube.client import Client
from xgbctl.kube.errors import AlreadyExistsError, NotFoundError, UnreachableError
from xgbctl.kube.resources import EVENTS
from xgbctl.kube.token_bucket import TokenBucket

log = structlog.get_logger()

BURST = 25
_REFILL_SECONDS = 300
_REMEMBERED = 4096
_QUEUED = 1000
# A single sender falls ever further behind while the workers keep the API server busy.
_SENDERS = 8
_TRIES = 4
_FLUSH_SECONDS = 0.5


class Subject(NamedTuple):
    api_version: str
    kind: str
    namespace: str
    name: str
    uid: str


@dataclass(slots=True)
class _Series:
    """The Events of one reason on one object. Each reason has its own budget, so that a flood of
    warnings cannot crowd out the Event that tells how the job ended."""

    budget: TokenBucket = field(default_factory=lambda: TokenBucket(1 / _REFILL_SECONDS, BURST))
    message: str = ""
    name: str = ""
    first_time: str = ""
    count: int = 0


class _Pending(NamedTuple):
    namespace: str
    name: str
    repeat: bool
    body: dict[str, object]


class Recorder:
    def __init__(self, client: Client, component: str) -> None:
        self._client = client
        self._component = component
        self._series: dict[Hashable, _Series] = {}
        # An object's Events all go through one queue, which keeps them in order.
        self._queues: list[asyncio.Queue[_Pending]] = [
            asyncio.Queue(_QUEUED) for _ in range(_SENDERS)
        ]

    def record(self, subject: Subject, type_: str, reason: str, message: str) -> None:
        """A repeat of the last message raises its Event's `count`."""
        key = (subject.uid, type_, reason)
        # Move the series to the end of the dict, so that the first is the least recently used.
        series = self._series[key] = self._series.pop(key, _Series())
        if len(self._series) > _REMEMBERED:
            del self._series[next(iter(self._series))]
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        if message != series.message:
            series.message, series.first_time, series.count = message, now, 0
            series.name = f"{subject.name[:200].rstrip('.-')}.{uuid.uuid4().hex[:16]}"
        series.count += 1
        if not series.budget.try_take(asyncio.get_running_loop().time()):
            return
        body: dict[str, object] = {
            "metadata": {"name": series.name},
            "involvedObject": {
                "apiVersion": subject.api_version,
                "kind": subject.kind,
                "namespace": subject.namespace,
                "name": subject.name,
                "uid": subject.uid,
            },
            "source": {"component": self._component},
            "reportingComponent": self._component,
            "type": type_,
            "reason": reason,
            "message": message,
            "count": series.count,
            "firstTimestamp": series.first_time,
            "lastTimestamp": now,
        }
        try:
            self._queues[hash(subject.uid) % _SENDERS].put_nowait(
                _Pending(subject.namespace, series.name, series.count > 1, body)
            )
        except asyncio.QueueFull:
            log.warning("event dropped", reason=reason, error="too many are queued")

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with asyncio.TaskGroup() as tasks:
            senders = [tasks.create_task(self._send_all(queue)) for queue in self._queues]
            try:
                yield
            finally:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_FLUSH_SECONDS):
                        for queue in self._queues:
                            await queue.join()
                for sender in senders:
                    sender.cancel()

    async def _send_all(self, queue: asyncio.Queue[_Pending]) -> None:
        while True:
            event = await queue.get()
            try:
                await self._send_patiently(event)
            except XgbctlError as error:
                log.warning("event dropped", reason=event.body["reason"], error=str(error))
            finally:
                queue.task_done()

    async def _send_patiently(self, event: _Pending) -> None:
        for attempt in range(_TRIES - 1):
            try:
                return await self._send(event)
            except UnreachableError:
                await asyncio.sleep(2**attempt)
        return await self._send(event)

    async def _send(self, event: _Pending) -> None:
        if event.repeat:
            with contextlib.suppress(NotFoundError):  # The server keeps an Event for an hour.
                await self._client.merge_patch(EVENTS.path(event.namespace, event.name), event.body)
                return
        # An earlier try worked, and its reply was lost.
        with contextlib.suppress(AlreadyExistsError):
            await self._client.post(EVENTS.path(event.namespace), event.body)
