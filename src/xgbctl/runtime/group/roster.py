"""The hub's list of who holds each rank, who is absent, and who may no longer join."""

import time
from dataclasses import dataclass, field

from xgbctl.protocol.reports import Missing
from xgbctl.runtime.group.activity import ticks_frozen
from xgbctl.runtime.group.wire import Beat, Hello, Link
from xgbctl.runtime.timeouts import Timeouts


@dataclass(eq=False)
class Seat:
    """A process that is connected to the hub."""

    hello: Hello
    link: Link
    known_records: set[str]
    beat: Beat = field(default_factory=Beat)

    @property
    def rank(self) -> int:
        return self.hello.rank


class Roster:
    def __init__(self, size: int) -> None:
        self.seats: dict[int, Seat] = {}
        # By rank, the lowest incarnation that may still join.
        self.fences: dict[int, int] = {}
        self._absent_since = dict.fromkeys(range(size), time.monotonic())

    @property
    def is_complete(self) -> bool:
        return not self._absent_since

    def holds(self, seat: Seat) -> bool:
        return self.seats.get(seat.rank) is seat

    def bars(self, hello: Hello) -> bool:
        return hello.incarnation < self.fences.get(hello.rank, 0)

    def add(self, seat: Seat) -> None:
        self.seats[seat.rank] = seat
        del self._absent_since[seat.rank]

    def remove(self, seat: Seat) -> None:
        del self.seats[seat.rank]
        self._absent_since[seat.rank] = time.monotonic()

    def raise_fences(self, fences: dict[int, int]) -> list[Seat]:
        """Returns the seats that are barred now."""
        for rank, lowest in fences.items():
            self.fences[rank] = max(lowest, self.fences.get(rank, 0))
        return [seat for rank in fences if (seat := self.seats.get(rank)) and self.bars(seat.hello)]

    def missing(self, timeouts: Timeouts) -> list[Missing]:
        frozen = [
            Missing(rank, seat.link.silent_ticks, seat.hello.incarnation)
            for rank, seat in self.seats.items()
            if ticks_frozen(seat.link, seat.beat, timeouts) >= 0
        ]
        now = time.monotonic()
        absent = [Missing(rank, int(now - since)) for rank, since in self._absent_since.items()]
        return frozen + absent
