"""Rank 0's server on MASTER_PORT: it gathers the ranks, then passes their frames on.

Guaranteed: until all ranks are present they may come and go, and a connection that does not speak
the protocol, or is another job's, disturbs nobody. Every rank hears of the same first failure.
Frames from one rank to another keep their order. In a group that recovers, a lost rank only breaks
the attempt, and an incarnation that was dropped or displaced never gets back in.
Not guaranteed: that a rank is who it says it is.
"""

import contextlib
import socket
import threading
import time
from collections import Counter
from dataclasses import dataclass, field

from xgbctl.errors import XgbctlError
from xgbctl.protocol.reports import Missing
from xgbctl.runtime import failure as failures
from xgbctl.runtime import patience
from xgbctl.runtime.addresses import is_loopback, listen
from xgbctl.runtime.failure import Failure
from xgbctl.runtime.placement import Placement
from xgbctl.runtime.wire import (
    EVERYONE,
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

_HELLO_SECONDS = 10
_HELLO_BYTES = 1024
_ACCEPT_PAUSE_SECONDS = 0.05


@dataclass
class _Seat:
    hello: Hello
    link: Link
    known_records: set[str]
    beat: Beat = field(default_factory=Beat)

    @property
    def ticks_frozen(self) -> int:
        return patience.ticks_frozen(self.link.silent_ticks, self.beat)


class Hub:
    def __init__(self, placement: Placement, recovers: bool) -> None:
        self._placement = placement
        self.recovers = recovers
        try:
            self._listener = listen(placement.master_host, placement.master_port)
        except OSError as error:
            message = f"rank 0 cannot listen on MASTER_PORT {placement.master_port}: {error}"
            raise XgbctlError(message) from error
        self._changed = threading.Condition()
        self._seats: dict[int, _Seat] = {}
        self._absent_since = dict.fromkeys(range(placement.size), time.monotonic())
        self._memory = Memory()
        self._epoch = 0
        self._formed = False
        self._ending: Frame | None = None
        # A rank hangs up once it has heard of the ending. Until then, that may be unsent.
        self._hung_up: set[int] = set()
        self._leaving: list[int] = []
        self._done: set[int] = set()
        self._listening = True
        threading.Thread(target=self._accept, name="xgbctl-hub", daemon=True).start()

    def connect(self) -> Link:
        """Rank 0's own link, so that it never has to resolve its own name."""
        near, far = socket.socketpair()
        self._start_serving(far)
        return Link(near)

    def missing(self) -> list[Missing]:
        with self._changed:
            frozen = [
                Missing(rank, seat.link.silent_ticks, seat.hello.incarnation)
                for rank, seat in self._seats.items()
                if seat.ticks_frozen >= 0
            ]
            now = time.monotonic()
            return frozen + [Missing(r, int(now - t)) for r, t in self._absent_since.items()]

    def tick(self, own: Beat) -> None:
        with self._changed:
            own.fences = self._memory.fences
            self._tell_all(Frame(Kind.BEAT, encode(own)))
            for rank, seat in self._seats.items():
                seat.link.silent_ticks += 1
                if seat.ticks_frozen >= patience.UNHEEDED_TICKS:
                    self._fail(failures.frozen(rank))
            beats = {rank: seat.beat for rank, seat in self._seats.items()}
            if self._formed and all(one.idle >= patience.STALLED_TICKS for one in beats.values()):
                mute = next((rank for rank, one in beats.items() if one.mute), None)
                stall = failures.stalled(mute)
                self._break(Break(stall.message, stall.rank, stumble=True))

    def dismiss(self, seconds: float) -> None:
        """Tell the ranks that the work is done, and wait that long for those that are dialling."""
        with self._changed:
            self._end(Frame(Kind.DONE))
            self._changed.wait_for(lambda: len(self._hung_up) == self._placement.size, seconds)

    def close(self) -> None:
        with self._changed:
            self._stop_listening()
            seats, self._seats = self._seats, {}
            self._formed = False
        for seat in seats.values():
            seat.link.hang_up()
        for seat in seats.values():
            seat.link.close()

    def _accept(self) -> None:
        while self._listening:
            try:
                self._start_serving(self._listener.accept()[0])
            except (OSError, RuntimeError):
                # Strangers may have used up our files or threads, until they time out.
                time.sleep(_ACCEPT_PAUSE_SECONDS)

    def _start_serving(self, connection: socket.socket) -> None:
        threading.Thread(target=self._serve, args=[Link(connection)], daemon=True).start()

    def _serve(self, link: Link) -> None:
        with contextlib.closing(link), contextlib.suppress(OSError):
            link.socket.settimeout(_HELLO_SECONDS)
            hello = decode(link.receive(_HELLO_BYTES).payload, Hello)
            if hello.job_uid != self._placement.job_uid:
                return  # It may have an outdated address, and is free to try its master's name.
            memory = decode(link.receive().payload, Memory)
            link.socket.settimeout(None)
            if self.recovers:
                link.expect_beats()
            seat = _Seat(hello, link, set(memory.records))
            with self._changed:
                if not self._admit(seat, memory):
                    return
            try:
                while True:
                    frame = link.receive()
                    with self._changed:
                        if self._seats.get(hello.rank) is seat:
                            self._handle(seat, frame)
            finally:
                with self._changed:
                    if self._seats.get(hello.rank) is seat:
                        self._drop(hello.rank)
                    if self._ending:
                        self._hung_up.add(hello.rank)
                        self._changed.notify_all()

    def _admit(self, seat: _Seat, memory: Memory) -> bool:
        hello, size = seat.hello, self._placement.size
        if not self._listening:
            return False
        if memory.fences.get(0, 0) > self._placement.incarnation:
            self._fence(0, memory.fences[0])  # It has met our successor.
            return False
        if hello.incarnation < self._memory.fences.get(hello.rank, 0):
            _refuse(seat, failures.shut_out(hello.rank))
            return False
        if hello.size != size or not 0 <= hello.rank < size:
            _refuse(seat, Failure(f"WORLD_SIZE is {hello.size} here, but {size} on rank 0"))
            return False
        if hello.recovers != self.recovers:
            self._fail(failures.cannot_rejoin(hello.rank))
        if self._ending:
            seat.link.offer(self._ending)
            return True
        self._memory.records |= memory.records
        for rank, lowest in (memory.fences | {hello.rank: hello.incarnation}).items():
            self._fence(rank, lowest)
        if hello.rank in self._seats:
            self._evict(hello.rank, Failure(f"another process has joined as rank {hello.rank}"))
        self._seats[hello.rank] = seat
        del self._absent_since[hello.rank]
        self._form_if_complete()
        return True

    def _fence(self, rank: int, lowest: int) -> None:
        if lowest > self._memory.fences.get(rank, 0):
            self._memory.fences[rank] = lowest
            if rank in self._seats and self._seats[rank].hello.incarnation < lowest:
                self._evict(rank, failures.shut_out(rank))

    def _evict(self, rank: int, reason: Failure) -> None:
        _refuse(self._seats[rank], reason)
        self._vacate(rank)

    def _drop(self, rank: int) -> None:
        incarnation = self._seats[rank].hello.incarnation
        self._vacate(rank)
        if self.recovers:
            self._fence(rank, incarnation + 1)

    def _vacate(self, rank: int) -> None:
        del self._seats[rank]
        self._absent_since[rank] = time.monotonic()
        if self._formed and self.recovers:
            self._break(Break(failures.lost(rank).message, rank, stumble=False))
        elif self._formed:
            self._fail(failures.lost(rank))

    def _break(self, reason: Break) -> None:
        self._formed = False
        self._tell_all(Frame(Kind.BREAK, encode(reason)))
        self._form_if_complete()

    def _form_if_complete(self) -> None:
        if self._absent_since or self._ending:
            return
        self._formed = True
        self._epoch += 1
        if not self.recovers:
            self._stop_listening()
        # Where a worker reached us is the pod's own address, whatever it dialled.
        reached = (seat.link.socket.getsockname()[0] for r, seat in self._seats.items() if r)
        address = min((host.removeprefix("::ffff:") for host in reached), key=is_loopback)
        crowds = Counter(seat.hello.machine for seat in self._seats.values())
        self._share_records()
        for seat in self._seats.values():
            seat.beat.idle = 0
            welcome = Welcome(address, crowds[seat.hello.machine])
            seat.link.offer(Frame(Kind.WELCOME, encode(welcome), epoch=self._epoch))

    def _share_records(self) -> None:
        records = self._memory.records
        for seat in self._seats.values():
            if news := records.keys() - seat.known_records:
                seat.known_records |= news
                seat.link.offer(Frame(Kind.RECORDS, encode({key: records[key] for key in news})))

    def _handle(self, seat: _Seat, frame: Frame) -> None:
        sender = seat.hello.rank
        if frame.kind == Kind.BEAT:
            seat.beat = decode(frame.payload, Beat)
        elif frame.kind == Kind.RECORDS:
            self._memory.records |= decode(frame.payload, dict[str, bytes])
            self._share_records()
        elif frame.kind == Kind.FAILURE:
            failure = decode(frame.payload, Failure)
            # A rank that leaves closes XGBoost's sockets, which to the others is a loss.
            others = [rank for rank in self._leaving if rank != sender and not self.recovers]
            self._fail(failures.left_early(others[0]) if failure.lost and others else failure)
        elif frame.kind == Kind.DONE:
            self._done.add(sender)
            if len(self._done) == self._placement.size:
                self._end(Frame(Kind.DONE))
        elif self._formed and frame.epoch == self._epoch and not self._ending:
            self._pass_on(sender, frame)

    def _pass_on(self, sender: int, frame: Frame) -> None:
        if frame.kind == Kind.BREAK:
            self._break(decode(frame.payload, Break))
            return
        if frame.kind == Kind.LEAVING:
            self._leaving.append(sender)
        for rank in self._seats if frame.peer == EVERYONE else [frame.peer]:
            if rank != sender and rank in self._seats:
                self._seats[rank].link.offer(frame._replace(peer=sender))

    def _fail(self, failure: Failure) -> None:
        self._end(Frame(Kind.FAILURE, encode(failure)))

    def _end(self, ending: Frame) -> None:
        self._tell_all(ending)
        self._ending = self._ending or ending

    def _tell_all(self, frame: Frame) -> None:
        if not self._ending:
            for seat in self._seats.values():
                seat.link.offer(frame)

    def _stop_listening(self) -> None:
        self._listening = False
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()


def _refuse(seat: _Seat, reason: Failure) -> None:
    seat.link.offer(Frame(Kind.FAILURE, encode(reason)))
    seat.link.hang_up()
