"""Holds back an owner's next pass until the caches show the writes of its last one.

Otherwise a pass that follows a pod's creation might not see that pod yet, and create it again.
Record a write before sending it, since its watch event may arrive before its response. Some events
never come, such as those of a pod that was created and deleted during a gap in the watch, so
expectations expire.
"""

import asyncio
from collections.abc import Hashable, Iterable

# client-go waits 5 minutes because its names are generated and a repeat makes a second pod.
# Our writes are all safe to repeat.
EXPIRY_SECONDS = 30


class Expectations:
    """Owners are UIDs, so that a new object inherits nothing from an old one of the same name."""

    def __init__(self, expiry: float = EXPIRY_SECONDS) -> None:
        self._expiry = expiry
        self._clock = asyncio.get_running_loop().time
        self._pending: dict[str, tuple[set[Hashable], float]] = {}

    def expect(self, owner: str, writes: Iterable[Hashable]) -> None:
        if expected := set(writes):
            self._pending[owner] = expected, self._clock() + self._expiry

    def settle(self, owner: str, writes: Iterable[Hashable]) -> None:
        """Stops waiting for these writes: a cache has shown them, or never will."""
        if entry := self._pending.get(owner):
            entry[0].difference_update(writes)
            if not entry[0]:
                self.forget(owner)

    def forget(self, owner: str) -> None:
        self._pending.pop(owner, None)

    def unmet_for(self, owner: str) -> float | None:
        """Seconds until what is still expected expires; None if the pass may go ahead."""
        entry = self._pending.get(owner)
        if entry and (remaining := entry[1] - self._clock()) > 0:
            return remaining
        self.forget(owner)
        return None
