"""A rank's view of its group, and messages between ranks.

Guaranteed: once any rank has failed or is lost, every call here raises with that first cause, and a
process that does not then leave the group is ended. Not guaranteed: that a frozen rank is noticed.
"""

import contextlib
import os
import threading
from collections import defaultdict, deque
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from xgbctl.runtime.failure import (
    Failure,
    GroupFailedError,
    leave_termination_message,
    left_early,
    lost,
    say,
)
from xgbctl.runtime.wire import EVERYONE, Kind, Link

T = TypeVar("T")

# After a peer dies, XGBoost sometimes deadlocks where no Python exception can reach it.
GRACE_SECONDS = 10


class World:
    """The group. `gather`, `broadcast` and `allgather` must be called by every rank, in one order.

    Values are what JSON can hold, and bytes. Give `type` to get dataclasses and the like back.
    """

    def __init__(
        self, rank: int, size: int, threads: int, link: Link | None = None, master_address: str = ""
    ) -> None:
        self.rank = rank
        self.size = size
        self.threads = threads  # this rank's share of the CPUs
        self.master_address = master_address
        self.resources = contextlib.ExitStack()  # closed once all ranks have finished
        self._link = link
        self._changed = threading.Condition()
        self._inboxes: defaultdict[int, deque[bytes]] = defaultdict(deque)
        self._leaving: set[int] = set()
        self._failure: Failure | None = None
        self._done = False
        self._closed = threading.Event()
        if link:
            threading.Thread(target=self._listen, args=[link], daemon=True).start()

    def __repr__(self) -> str:
        return f"World(rank={self.rank}, size={self.size})"

    def gather(self, value: T, type: Any = Any) -> list[T]:
        """Every rank's value, in rank order, on rank 0. The other ranks get an empty list."""
        self.send(0, msgspec.msgpack.encode(value))
        senders = range(self.size if self.rank == 0 else 0)
        return [msgspec.msgpack.decode(self.receive(rank), type=type) for rank in senders]

    def broadcast(self, value: T | None, type: Any = Any) -> T:
        """Rank 0's value, on every rank."""
        if self.rank == 0:
            self.send(EVERYONE, msgspec.msgpack.encode(value))
        received: T = msgspec.msgpack.decode(self.receive(0), type=type)
        return received

    def allgather(self, value: T, type: Any = Any) -> list[T]:
        """Every rank's value, in rank order, on every rank."""
        return self.broadcast(self.gather(value, type), list[type])

    def decide(self, choose: Callable[[], T], type: Any = Any) -> T:
        """Call `choose` on rank 0 alone, and give every rank its result."""
        return self.broadcast(choose() if self.rank == 0 else None, type)

    def send(self, rank: int, payload: bytes) -> None:
        self.check()
        if rank in (self.rank, EVERYONE):
            self._inboxes[self.rank].append(payload)
        if self._link and rank != self.rank:
            self._link.offer(Kind.DATA, payload, rank)

    def receive(self, rank: int) -> bytes:
        with self._changed:
            inbox = self._inboxes[rank]
            self._changed.wait_for(lambda: inbox or self._failure or rank in self._leaving)
        self.check()
        if not inbox:
            raise GroupFailedError(self.fail(left_early(rank)).message)
        return inbox.popleft()

    def check(self) -> None:
        """Raise if the group has failed. Long work without messages calls this now and then."""
        if self._failure:
            raise GroupFailedError(self._failure.message)

    def fail(self, failure: Failure, patience: float = 0) -> Failure:
        """Report a failure, and return the group's first, which may be another rank's.

        A failure that may be a mere symptom waits `patience` seconds for the cause to come in.
        """
        if self._link is None:
            self._failure = self._failure or failure
        elif not self._wait(patience):
            self._link.offer(Kind.FAILURE, msgspec.json.encode(failure))
            self._wait(GRACE_SECONDS)
        return self._failure or failure

    def announce_leaving(self) -> None:
        if self._link:
            # Workers only ever wait for rank 0, and rank 0 for them.
            self._link.offer(Kind.LEAVING, peer=EVERYONE if self.rank == 0 else 0)

    def finish(self) -> None:
        """Wait for the other ranks, so that success on one means success on all."""
        if self._link:
            self.announce_leaving()
            self._link.offer(Kind.DONE)
            self._wait(None)
        self.check()

    def close(self) -> None:
        self._closed.set()
        if self._link:
            self._link.close()
        self.resources.close()

    def _wait(self, seconds: float | None) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: self._done or bool(self._failure), seconds)

    def _listen(self, link: Link) -> None:
        while not (self._done or self._failure):
            try:
                kind, sender, payload = link.receive()
            except OSError:
                kind, sender, payload = Kind.FAILURE, 0, msgspec.json.encode(lost(0))
            with self._changed:
                if kind == Kind.DATA:
                    self._inboxes[sender].append(payload)
                elif kind == Kind.LEAVING:
                    self._leaving.add(sender)
                elif kind == Kind.FAILURE:
                    self._failure = msgspec.json.decode(payload, type=Failure)
                else:
                    self._done = True
                self._changed.notify_all()
        if self._failure and not self._closed.wait(GRACE_SECONDS):
            say(self._failure.message)
            leave_termination_message(self._failure.message)
            os._exit(self._failure.exit_status)
