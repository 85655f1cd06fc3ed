"""A rank's view of its group, and messages between ranks.

Guaranteed: once any rank has failed or is lost, every call here raises with that first cause, and a
process that does not then leave the group is ended.
"""

import contextlib
import threading
from collections import defaultdict, deque
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import msgspec

from xgbctl.runtime import stopping
from xgbctl.runtime.failure import Failure, GroupFailedError, leave_ending, left_early, say
from xgbctl.runtime.wire import EVERYONE, Frame, Kind, decode, encode

T = TypeVar("T")
Post: TypeAlias = Callable[[Frame], None]

# After a peer dies, XGBoost sometimes deadlocks where no Python exception can reach it.
GRACE_SECONDS = 10


class World:
    """The group. `gather`, `broadcast` and `allgather` must be called by every rank, in one order.

    Values are what JSON can hold, and bytes. Give `type` to get dataclasses and the like back.
    """

    def __init__(self, rank: int, size: int, post: Post | None = None) -> None:
        self.rank = rank
        self.size = size
        self.threads = 1  # this rank's share of the CPUs
        self.master_address = ""
        self.resources = contextlib.ExitStack()  # closed once all ranks have finished
        self._post = post
        self._changed = threading.Condition()
        self._inboxes: defaultdict[int, deque[bytes]] = defaultdict(deque)
        self._leaving: set[int] = set()
        self._failure: Failure | None = None
        self._done = False
        self._closed = threading.Event()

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
        if rank != self.rank:
            self._offer(Frame(Kind.DATA, payload, rank))

    def receive(self, rank: int) -> bytes:
        inbox = self._inboxes[rank]
        self._await(lambda: bool(inbox), rank)
        return inbox.popleft()

    def check(self) -> None:
        """Raise if the group has failed. Long work without messages calls this now and then."""
        if self._failure:
            raise GroupFailedError(self._failure.message)

    def check_needed(self) -> None:
        """As `check`. And a replacement that comes after the job's work is done exits with 0."""
        self.check()
        if self._done:
            raise SystemExit(0)

    @property
    def is_over(self) -> bool:
        return self._done or bool(self._failure)

    def fail(self, failure: Failure, patience: float = 0) -> Failure:
        """Report a failure, and return the group's first, which may be another rank's.

        A failure that may be a mere symptom waits `patience` seconds for the cause to come in.
        """
        if self._post is None:
            self._failure = self._failure or failure
        elif not self._wait(patience):
            self._post(Frame(Kind.FAILURE, encode(failure)))
            self._wait(GRACE_SECONDS)
        return self._failure or failure

    def announce_leaving(self) -> None:
        # Workers only ever wait for rank 0, and rank 0 for them.
        self._offer(Frame(Kind.LEAVING, peer=EVERYONE if self.rank == 0 else 0))

    def finish(self) -> None:
        """Wait for the other ranks, so that success on one means success on all."""
        if self._post:
            self.announce_leaving()
            self._post(Frame(Kind.DONE))
            self._wait(None)
        self.check()

    def deliver(self, frame: Frame) -> None:
        with self._changed:
            if frame.kind == Kind.DATA:
                self._inboxes[frame.peer].append(frame.payload)
            elif frame.kind == Kind.LEAVING:
                self._leaving.add(frame.peer)
            elif frame.kind == Kind.FAILURE:
                self._failure = self._failure or decode(frame.payload, Failure)
            elif frame.kind == Kind.DONE:
                self._done = True
            self._changed.notify_all()

    def end_if_stuck(self) -> None:
        """After a failure, end the process unless it leaves the group in time."""
        if self._failure and not self._closed.wait(GRACE_SECONDS):
            say(self._failure.message)
            leave_ending(self._failure.ending)
            stopping.exit_now(self._failure.exit_status)

    def close(self) -> None:
        self._closed.set()
        self.resources.close()

    def _offer(self, frame: Frame) -> None:
        if self._post:
            self._post(frame)

    def _await(self, arrived: Callable[[], bool], sender: int) -> None:
        with self._changed:
            self._changed.wait_for(lambda: arrived() or self.is_over or sender in self._leaving)
        self.check()
        if not arrived():
            self.check_needed()
            raise GroupFailedError(self.fail(left_early(sender)).message)

    def _wait(self, seconds: float | None) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: self.is_over, seconds)
