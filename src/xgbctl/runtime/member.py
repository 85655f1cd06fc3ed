"""A rank's place in its group: the link to the hub, kept up by threads of its own.

Whatever the main thread is busy with, the rank keeps in touch, finds a new master, and says again
to a replacement what it said to the rank before it.
"""

import contextlib
import queue
import threading
import time
from dataclasses import dataclass

from xgbctl.errors import XgbctlError
from xgbctl.protocol.reports import Missing
from xgbctl.runtime import addresses, cpus, patience
from xgbctl.runtime import failure as failures
from xgbctl.runtime.failure import Failure, say
from xgbctl.runtime.hub import Hub
from xgbctl.runtime.placement import Placement
from xgbctl.runtime.replay import LastingWorld
from xgbctl.runtime.status import Status
from xgbctl.runtime.wire import (
    Beat,
    Break,
    Frame,
    Hello,
    Kind,
    Link,
    Memory,
    Welcome,
    decode,
    encode,
)
from xgbctl.runtime.world import World

_REMINDER_SECONDS = 15


class NeverMetError(XgbctlError):
    """There is no group to tell, and a retry may well find one."""


@dataclass(frozen=True, eq=False)
class Formation:
    """The group, from one Welcome to the next Break."""

    link: Link
    epoch: int
    master_address: str

    def post(self, frame: Frame) -> None:
        self.link.offer(frame._replace(epoch=self.epoch))


class Member:
    def __init__(self, placement: Placement, recovers: bool) -> None:
        self.placement = placement
        self.recovers = recovers and placement.size > 1
        self.status = Status(placement, self.missing)
        self.beat = Beat(placement.incarnation)
        self.formation: Formation | None = None
        # What a supervisor follows, each with the formation that it belongs to.
        self.events: queue.SimpleQueue[tuple[Formation | None, Frame]] = queue.SimpleQueue()
        self.hub = (
            Hub(placement, self.recovers) if placement.rank == 0 < placement.size - 1 else None
        )
        kind = LastingWorld if self.recovers else World
        self.world = kind(
            placement.rank, placement.size, self._post if placement.size > 1 else None
        )
        self._lock = threading.RLock()
        self._link: Link | None = None
        self._master = Beat()
        self._fences: dict[int, int] = {}
        self._alone_since: float | None = time.monotonic()
        self._obstacle = "rank 0 has not answered"
        self._met = threading.Event()
        self._closed = threading.Event()
        self.status.serve()
        if placement.size == 1:
            self.world.threads = cpus.thread_count(ranks_on_machine=1)
            self._met.set()
            return
        threading.Thread(target=self._stay_in_touch, name="xgbctl-link", daemon=True).start()
        if self.recovers:
            threading.Thread(target=self._tick, name="xgbctl-beat", daemon=True).start()

    def meet(self, timeout: float | None = None) -> World:
        """Wait until all ranks have been present once."""
        start = time.monotonic()
        limit = float("inf") if timeout is None else timeout
        while not self._met.wait(min(_REMINDER_SECONDS, start + limit - time.monotonic())):
            waited = time.monotonic() - start
            if waited >= limit:
                message = f"the group did not form in {limit:g} s: {self._waiting_for()}"
                raise NeverMetError(message)
            say(f"still waiting after {waited:.0f} s: {self._waiting_for()}")
        if not self.world.master_address:
            self.world.check_needed()  # We were turned away, or came too late.
        return self.world

    def missing(self) -> list[Missing]:
        if self.hub:
            return self.hub.missing()
        link, since = self._link, self._alone_since
        if link and patience.ticks_frozen(link.silent_ticks, self._master) >= 0:
            return [Missing(0, link.silent_ticks, self._master.incarnation or None)]
        return [Missing(0, int(time.monotonic() - since))] if since and self.placement.rank else []

    def close(self) -> None:
        self._closed.set()
        self.world.close()
        if self.hub:
            self.hub.close()
        if link := self._link:
            link.close()
        self.status.close()

    def _waiting_for(self) -> str:
        if not self._link:
            return self._obstacle
        ranks = ", ".join(str(one.rank) for one in self.hub.missing()) if self.hub else ""
        return f"some ranks have not joined ({ranks or 'the log of rank 0 says which'})"

    def _post(self, frame: Frame) -> None:
        with self._lock:
            if frame.kind not in (Kind.DATA, Kind.LEAVING):
                if self._link:
                    self._link.offer(frame)
                elif frame.kind == Kind.FAILURE:
                    self._take(frame)  # There is no hub to say which failure came first.
                return
            if isinstance(self.world, LastingWorld):
                self.world.said.append(frame)
            if self.formation:
                self.formation.post(frame)

    def _stay_in_touch(self) -> None:
        tries = addresses.dial(self.placement)
        while not (self.world.is_over or self._closed.is_set()):
            with contextlib.suppress(OSError):
                if self.hub:
                    self._converse(self.hub.connect())
                elif isinstance(connection := next(tries), str):
                    self._obstacle = connection
                else:
                    self._converse(Link(connection))
            if self.formation and not self._closed.is_set():
                tries = addresses.dial(self.placement)
                cause = Break(failures.lost(0).message, 0, stumble=False)
                self._take(Frame(Kind.BREAK, encode(cause)))
        self._met.set()
        self.world.end_if_stuck()

    def _converse(self, link: Link) -> None:
        place = self.placement
        machine = cpus.machine_id()
        hello = Hello(
            place.job_uid, place.rank, place.size, place.incarnation, machine, self.recovers
        )
        records = self.world.records if isinstance(self.world, LastingWorld) else {}
        with contextlib.closing(link):
            link.offer(Frame(Kind.HELLO, encode(hello)))
            link.offer(Frame(Kind.MEMORY, encode(Memory(self._fences, records))))
            if self.recovers:
                link.expect_beats()
                link.offer(Frame(Kind.BEAT, encode(self.beat)))
            self._link, self._master = link, Beat()
            try:
                while not self.world.is_over:
                    frame = link.receive()
                    self._alone_since = None
                    self._take(frame)
            finally:
                self._link = None
                self._alone_since = self._alone_since or time.monotonic()

    def _take(self, frame: Frame) -> None:
        formation = self.formation
        if frame.kind == Kind.BEAT:
            self._master = decode(frame.payload, Beat)
            for rank, lowest in self._master.fences.items():
                self._fences[rank] = max(lowest, self._fences.get(rank, 0))
            return
        if frame.kind == Kind.WELCOME:
            formation = self._form(decode(frame.payload, Welcome), frame.epoch)
        elif frame.kind == Kind.BREAK:
            self.formation = None
            if not (self.recovers or self.world.is_over):
                cause = decode(frame.payload, Break)
                self._give_up(Failure(cause.message, lost=True, rank=cause.rank))
        elif frame.kind != Kind.ATTEMPT:
            self.world.deliver(frame)
        if self.recovers and frame.kind != Kind.DATA:
            self.events.put((formation, frame))

    def _form(self, welcome: Welcome, epoch: int) -> Formation:
        assert self._link
        formation = Formation(self._link, epoch, welcome.master_address)
        self.world.master_address = welcome.master_address
        if not self._met.is_set():
            self.world.threads = cpus.thread_count(welcome.ranks_on_machine)
        with self._lock:
            self.formation = formation
            if isinstance(self.world, LastingWorld):
                self.world.replay(formation.post)
        self._met.set()
        return formation

    def _tick(self) -> None:
        while not self._closed.wait(patience.TICK_SECONDS):
            self._post(Frame(Kind.BEAT, encode(self.beat)))
            if self.hub:
                self.hub.tick(Beat(self.beat.incarnation, self.beat.in_user_code))
            elif link := self._link:
                link.silent_ticks += 1
                frozen_for = patience.ticks_frozen(link.silent_ticks, self._master)
                if frozen_for >= patience.UNHEEDED_TICKS:
                    self._give_up(failures.frozen(0))
                    link.close()

    def _give_up(self, failure: Failure) -> None:
        self._take(Frame(Kind.FAILURE, encode(failure)))
