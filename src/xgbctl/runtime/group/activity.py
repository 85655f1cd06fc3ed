"""What a rank says of itself in each beat, so that the hub can tell slow from frozen or stalled."""

import contextlib
from collections.abc import Iterator

from xgbctl.runtime.group.wire import Beat, Link
from xgbctl.runtime.timeouts import Timeouts


class Activity:
    def __init__(self, incarnation: int) -> None:
        self._incarnation = incarnation
        self._in_user_code = True
        self._idle_ticks = 0
        self._is_mute = False

    def beat(self) -> Beat:
        return Beat(self._incarnation, self._in_user_code, self._idle_ticks, self._is_mute)

    @contextlib.contextmanager
    def in_own_code(self) -> Iterator[None]:
        """Inside this block only xgbctl's code runs, so a short silence already means frozen."""
        before, self._in_user_code = self._in_user_code, False
        try:
            yield
        finally:
            self._in_user_code = before

    def note_work(self) -> None:
        self._idle_ticks = 0

    def note_tick(self, is_busy: bool, is_mute: bool) -> None:
        """How the training attempt spent the last tick."""
        self._idle_ticks = 0 if is_busy else self._idle_ticks + 1
        self._is_mute = is_mute


def ticks_frozen(link: Link, last: Beat, timeouts: Timeouts) -> int:
    """For how long the rank at the other end has counted as frozen. Negative if it does not."""
    allowed = timeouts.frozen_in_user_code_ticks if last.in_user_code else timeouts.frozen_ticks
    return link.silent_ticks - allowed
