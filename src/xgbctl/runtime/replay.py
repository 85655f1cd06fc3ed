"""A `World` that outlasts the loss of a rank, so that survivors never load their data again.

Loading is a conversation: ranks agree on files, columns and categories. A replacement must have
that conversation when the others are long past it. So each rank keeps what it has said, and says it
all again whenever the group forms. The listener skips what it has heard before, and checks that it
is the same. What rank 0 decided is not worked out again, but kept as a record by every rank.
"""

import hashlib
import itertools
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from xgbctl.runtime import failure as failures
from xgbctl.runtime.wire import Frame, Kind, decode, encode
from xgbctl.runtime.world import Post, World

T = TypeVar("T")


class LastingWorld(World):
    def __init__(self, rank: int, size: int, post: Post | None) -> None:
        super().__init__(rank, size, post)
        self.said: list[Frame] = []
        self.records: dict[str, bytes] = {}
        # Numbered alike on every rank, and on a replacement, since all run the same program.
        self.steps = itertools.count()
        self._digests: defaultdict[int, list[bytes]] = defaultdict(list)
        self._heard: Counter[int] = Counter()

    def decide(self, choose: Callable[[], T], type: Any = Any) -> T:
        key = f"decision {next(self.steps)}"
        if self.rank == 0 and key not in self.records:
            self.record(key, encode(choose()))
        self._await(lambda: key in self.records, sender=0)
        decided: T = msgspec.msgpack.decode(self.records[key], type=type)
        return decided

    def record(self, key: str, value: bytes) -> None:
        self._offer(Frame(Kind.RECORDS, encode({key: value})))

    def replay(self, post: Post) -> None:
        """The group has formed: every rank starts over, in what it says and what it hears."""
        self._heard.clear()
        for frame in self.said:
            post(frame)

    def deliver(self, frame: Frame) -> None:
        if frame.kind == Kind.RECORDS:
            with self._changed:
                self.records = decode(frame.payload, dict[str, bytes]) | self.records
                self._changed.notify_all()
        elif frame.kind != Kind.DATA or self._is_news(frame):
            super().deliver(frame)

    def _is_news(self, frame: Frame) -> bool:
        digests, place = self._digests[frame.peer], self._heard[frame.peer]
        digest = hashlib.sha256(frame.payload).digest()
        self._heard[frame.peer] += 1
        if place == len(digests):
            digests.append(digest)
            return True
        if digest != digests[place]:
            self._offer(Frame(Kind.FAILURE, encode(failures.other_data(frame.peer))))
        return False
