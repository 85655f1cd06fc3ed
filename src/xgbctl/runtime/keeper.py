"""A rank's latest model, in memory, and when it is written to storage.

Rank 0 writes it: at intervals, when the group has to wait, and on its way out. A worker does so
only while there is no rank 0. Writing has a thread of its own, and a failure stops nothing.
"""

import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from xgbctl.errors import XgbctlError
from xgbctl.protocol.variables import CHECKPOINT_SECONDS
from xgbctl.runtime import patience, stopping
from xgbctl.runtime.failure import describe, say
from xgbctl.runtime.member import Member

_DEFAULT_SECONDS = 30.0
# An ordinary replacement is back sooner.
_LONG_WAIT_SECONDS = 5
# Well inside a pod's default grace period of 30 s.
_LAST_WRITE_SECONDS = 20


class Snapshot(NamedTuple):
    round: int
    state: bytes


class Keeper:
    def __init__(
        self, member: Member, stored: Snapshot | None, write: Callable[[Snapshot], bool] | None
    ) -> None:
        """`write` says whether the snapshot is in storage now."""
        self.latest = stored
        self._member = member
        self._write = write
        self._interval = _interval()
        self._saved_round = stored.round if stored else 0
        self._writing = threading.Lock()
        if stored:
            member.status.update(checkpoint_round=stored.round)

    @contextlib.contextmanager
    def saving(self) -> Iterator[None]:
        over = threading.Event()
        threading.Thread(target=self._save_now_and_then, args=[over], daemon=True).start()
        try:
            with stopping.before_exit(self.save_in_haste):
                yield
        except BaseException:
            self.save_in_haste()
            raise
        finally:
            over.set()
        # Or a write that is under way could land after the checkpoints have been cleared away.
        with self._writing:
            self._write = None

    def save_in_haste(self) -> None:
        if self._member.placement.rank == 0 or self._member.missing():
            writer = threading.Thread(target=self._save, daemon=True)
            writer.start()
            writer.join(_LAST_WRITE_SECONDS)

    def _save_now_and_then(self, over: threading.Event) -> None:
        due = time.monotonic() + self._interval
        tried = self.latest
        while not over.wait(min(patience.TICK_SECONDS, self._interval)):
            waiting = any(one.seconds >= _LONG_WAIT_SECONDS for one in self._member.missing())
            is_due = time.monotonic() >= due and (self._member.placement.rank == 0 or waiting)
            if is_due or (waiting and self.latest is not tried):
                tried = self.latest
                self._save()
                due = time.monotonic() + self._interval

    def _save(self) -> None:
        with self._writing:
            snapshot = self.latest
            if not (self._write and snapshot and snapshot.round > self._saved_round):
                return
            try:
                if self._write(snapshot):
                    self._saved_round = snapshot.round
                    self._member.status.update(checkpoint_round=snapshot.round, checkpoint_error="")
            except XgbctlError as error:
                say(f"going on without a checkpoint of round {snapshot.round}: {describe(error)}")
                self._member.status.update(checkpoint_error=describe(error))


def _interval() -> float:
    text = os.environ.get(CHECKPOINT_SECONDS) or str(_DEFAULT_SECONDS)
    with contextlib.suppress(ValueError):
        if float(text) > 0:
            return float(text)
    raise XgbctlError(f"{CHECKPOINT_SECONDS} is {text!r}, but must be a number of seconds above 0")
