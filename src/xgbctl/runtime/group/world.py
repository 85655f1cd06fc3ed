"""The group as a program sees it: this rank's number, and exchanges with the other ranks."""

from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from xgbctl.runtime.group.channel import Channel
from xgbctl.runtime.group.wire import EVERYONE, encode
from xgbctl.runtime.timeouts import DEFAULT_TIMEOUTS

T = TypeVar("T")


class World:
    """The group. `gather`, `broadcast` and `allgather` must be called by every rank, in one order.

    Values are what JSON can hold, and bytes. Give `type` to get dataclasses and the like back.
    """

    def __init__(self, channel: Channel, threads: int) -> None:
        self.channel = channel
        self.rank = channel.rank
        self.size = channel.size
        self.threads = threads  # this rank's share of the CPUs

    @staticmethod
    def alone(threads: int = 1) -> "World":
        return World(Channel(0, 1, None, DEFAULT_TIMEOUTS), threads)

    def __repr__(self) -> str:
        return f"World(rank={self.rank}, size={self.size})"

    def gather(self, value: T, type: Any = Any) -> list[T]:
        """Every rank's value, in rank order, on rank 0. The other ranks get an empty list."""
        self.send(0, encode(value))
        senders = range(self.size if self.rank == 0 else 0)
        return [msgspec.msgpack.decode(self.receive(rank), type=type) for rank in senders]

    def broadcast(self, value: T | None, type: Any = Any) -> T:
        """Rank 0's value, on every rank."""
        if self.rank == 0:
            self.send(EVERYONE, encode(value))
        received: T = msgspec.msgpack.decode(self.receive(0), type=type)
        return received

    def allgather(self, value: T, type: Any = Any) -> list[T]:
        """Every rank's value, in rank order, on every rank."""
        return self.broadcast(self.gather(value, type), list[type])

    def decide(self, choose: Callable[[], T], type: Any = Any) -> T:
        """Call `choose` on rank 0 alone, and give every rank its result."""
        return self.broadcast(choose() if self.rank == 0 else None, type)

    def send(self, rank: int, payload: bytes) -> None:
        self.channel.send(rank, payload)

    def receive(self, rank: int) -> bytes:
        return self.channel.receive(rank)

    def check(self) -> None:
        """Raise if the group has failed. Long work without messages calls this now and then."""
        self.channel.check()
