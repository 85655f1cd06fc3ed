"""An event loop that never waits: it jumps to the next timer."""

import asyncio
import selectors
from datetime import UTC, datetime, timedelta

_EPOCH = datetime(2030, 1, 1, tzinfo=UTC)


class _Jumper(selectors.SelectSelector):
    time = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "every task is blocked"
        self.time += timeout
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._jumper = _Jumper()
        super().__init__(self._jumper)

    def time(self):
        return self._jumper.time


def seconds():
    return asyncio.get_running_loop().time()


def now():
    return _EPOCH + timedelta(seconds=seconds())
