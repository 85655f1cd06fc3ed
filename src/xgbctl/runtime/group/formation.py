"""One period in which the group is whole: from a Welcome to the next Break."""

import contextlib
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator

from xgbctl.runtime.group.wire import Break, Frame, FrameKind, Link, encode

_STEP_BYTES = 4


class Formation:
    """Its frames carry its epoch, so the hub drops any that arrive after it has ended.

    It also carries messages between the ranks' training attempts. Those are marked with a step,
    because a program may train several models, and a rank may reach the next one before we do.
    """

    def __init__(self, link: Link, epoch: int) -> None:
        self.ended_by: Break | None = None
        self._link = link
        self._epoch = epoch
        self._lock = threading.Lock()
        self._receivers: dict[int, Callable[[int, bytes], None]] = {}
        self._early: defaultdict[int, list[tuple[int, bytes]]] = defaultdict(list)

    def post(self, frame: Frame) -> None:
        self._link.offer(frame._replace(epoch=self._epoch))

    def end(self, cause: Break) -> None:
        self.ended_by = cause

    def report_stumble(self, message: str, rank: int | None) -> None:
        self.post(Frame(FrameKind.BREAK, encode(Break(message, rank, stumble=True))))

    def send_to_attempt(self, step: int, rank: int, payload: bytes) -> None:
        self.post(Frame(FrameKind.ATTEMPT, step.to_bytes(_STEP_BYTES) + payload, rank))

    def deliver_to_attempt(self, frame: Frame) -> None:
        step, payload = int.from_bytes(frame.payload[:_STEP_BYTES]), frame.payload[_STEP_BYTES:]
        with self._lock:
            if receive := self._receivers.get(step):
                receive(frame.peer, payload)
            else:
                self._early[step].append((frame.peer, payload))

    @contextlib.contextmanager
    def relaying(self, step: int, receive: Callable[[int, bytes], None]) -> Iterator[None]:
        """`receive` gets the sender and the payload of each message, starting with earlier ones."""
        with self._lock:
            for message in self._early.pop(step, []):
                receive(*message)
            self._receivers[step] = receive
        try:
            yield
        finally:
            with self._lock:
                del self._receivers[step]
