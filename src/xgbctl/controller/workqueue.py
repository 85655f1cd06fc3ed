"""A rate-limited queue of keys.

- Adds of a key that is waiting merge into one.
- A key is with one worker at a time. Adds meanwhile cause exactly one more pass.
- Of two delayed adds, the earlier wins.
- Each failure of a key doubles its delay, until a success resets it.
- No namespace has more than its share of keys ready or with a worker, so none can starve another.
"""

import asyncio
from collections import Counter, deque

from xgbctl.controller import metrics
from xgbctl.controller.cache import Key

FIRST_RETRY_SECONDS = 0.005
# client-go goes up to 1,000 s, which leaves jobs unattended long after an outage has ended.
MAX_RETRY_SECONDS = 60
# Longer delays are cut to this. They are computed from the wall clock, which may drift from the
# loop's clock or be set.
_MAX_DELAY_SECONDS = 3600


class WorkQueue:
    def __init__(self, name: str, share: int) -> None:
        self._share = share
        self._loop = asyncio.get_running_loop()
        self._ready: asyncio.Queue[Key] = asyncio.Queue()
        self._admitted: Counter[str] = Counter()
        self._over_share: dict[str, deque[Key]] = {}
        # When each key that needs a pass was added, and when each key in a pass was taken.
        self._dirty: dict[Key, float] = {}
        self._processing: dict[Key, float] = {}
        self._timers: dict[Key, tuple[float, asyncio.TimerHandle]] = {}
        self._retry_delays: dict[Key, float] = {}

        self._adds = metrics.ADDS.labels(name, name)
        self._retries = metrics.RETRIES.labels(name, name)
        self._queue_seconds = metrics.QUEUE_SECONDS.labels(name, name)
        self._work_seconds = metrics.WORK_SECONDS.labels(name, name)
        metrics.DEPTH.labels(name, name).set_function(lambda: len(self._dirty))
        metrics.UNFINISHED_SECONDS.labels(name, name).set_function(lambda: sum(self._ages()))
        metrics.LONGEST_SECONDS.labels(name, name).set_function(lambda: max([0, *self._ages()]))

    def add(self, key: Key) -> None:
        if key not in self._dirty:
            self._adds.inc()
            self._dirty[key] = self._loop.time()
            if key not in self._processing:
                self._admit(key)

    def add_after(self, key: Key, delay: float) -> None:
        # Add a millisecond: some loops round timers down, and the pass would come too soon.
        delay = min(delay, _MAX_DELAY_SECONDS) + 0.001
        due = self._loop.time() + delay
        if key not in self._timers or due < self._timers[key][0]:
            self.cancel_timer(key)
            self._timers[key] = due, self._loop.call_later(delay, self._fire, key)

    def add_rate_limited(self, key: Key) -> None:
        delay = self._retry_delays.get(key, FIRST_RETRY_SECONDS)
        self._retry_delays[key] = min(2 * delay, MAX_RETRY_SECONDS)
        self._retries.inc()
        self.add_after(key, delay)

    def forget(self, key: Key) -> None:
        self._retry_delays.pop(key, None)

    def cancel_timer(self, key: Key) -> None:
        if timer := self._timers.pop(key, None):
            timer[1].cancel()

    async def get(self) -> Key:
        key = await self._ready.get()
        self._processing[key] = now = self._loop.time()
        self._queue_seconds.observe(now - self._dirty.pop(key))
        return key

    def done(self, key: Key) -> None:
        self._work_seconds.observe(self._loop.time() - self._processing.pop(key))
        namespace = key.namespace
        if waiting := self._over_share.get(namespace):
            self._ready.put_nowait(waiting.popleft())
        else:
            self._over_share.pop(namespace, None)
            self._admitted[namespace] -= 1
            if not self._admitted[namespace]:
                del self._admitted[namespace]
        if key in self._dirty:
            self._admit(key)

    def _admit(self, key: Key) -> None:
        if self._admitted[key.namespace] < self._share:
            self._admitted[key.namespace] += 1
            self._ready.put_nowait(key)
        else:
            self._over_share.setdefault(key.namespace, deque()).append(key)

    def _fire(self, key: Key) -> None:
        del self._timers[key]
        self.add(key)

    def _ages(self) -> list[float]:
        return [self._loop.time() - taken for taken in self._processing.values()]
