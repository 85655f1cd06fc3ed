"""Waiting for a child's exit, an interrupt or a deadline, and passing on logs in the meantime."""

import contextlib
import os
import selectors
import signal
import socket
import sys
import time
from dataclasses import dataclass
from typing import IO, Self

_INTERRUPTS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
_PIPE_BYTES = 2**16
_LONGEST_SELECT_SECONDS = 3600


@dataclass
class _Log:
    pipe: IO[bytes]
    prefix: bytes
    unfinished: bytes = b""


class Waiter:
    def __init__(self) -> None:
        self.interrupts: list[int] = []
        self._stack = contextlib.ExitStack()
        self._selector = self._stack.enter_context(selectors.DefaultSelector())
        self._woken = False

    def __enter__(self) -> Self:
        self._signals, writer = map(self._stack.enter_context, socket.socketpair())
        writer.setblocking(False)
        self._selector.register(self._signals, selectors.EVENT_READ)
        self._stack.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(writer.fileno()))
        # If SIGHUP is ignored, as under nohup, leave it ignored.
        heeded = [
            n for n in _INTERRUPTS if (n, signal.getsignal(n)) != (signal.SIGHUP, signal.SIG_IGN)
        ]
        for number in (signal.SIGCHLD, *heeded):
            self._stack.callback(signal.signal, number, signal.signal(number, self._on_signal))
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def relay(self, pipe: IO[bytes], prefix: str) -> None:
        self._selector.register(pipe, selectors.EVENT_READ, _Log(pipe, prefix.encode()))

    def wait(self, seconds: float) -> None:
        """Return at the first signal since the last call, or after that long."""
        deadline = time.monotonic() + seconds
        while not self._woken and (left := deadline - time.monotonic()) > 0:
            self._poll(min(left, _LONGEST_SELECT_SECONDS))
        self._woken = False

    def relay_pending(self) -> None:
        # Poll once for the data in each pipe, and once more to see whether it has closed.
        self._poll(0)
        self._poll(0)

    def _on_signal(self, number: int, _: object) -> None:
        self._woken = True
        if number != signal.SIGCHLD:
            self.interrupts.append(number)

    def _poll(self, seconds: float) -> None:
        for key, _ in self._selector.select(seconds):
            if key.data is None:
                self._signals.recv(_PIPE_BYTES)
            else:
                self._copy(key.data)

    def _copy(self, log: _Log) -> None:
        """Passes on whole lines only, so that the output of two ranks never mixes in one line."""
        data = os.read(log.pipe.fileno(), _PIPE_BYTES)
        *lines, log.unfinished = (log.unfinished + data).split(b"\n")
        if log.unfinished and (not data or len(log.unfinished) >= _PIPE_BYTES):
            lines.append(log.unfinished)
            log.unfinished = b""
        sys.stdout.buffer.writelines(log.prefix + line + b"\n" for line in lines)
        sys.stdout.buffer.flush()
        if not data:
            self._selector.unregister(log.pipe)
            log.pipe.close()
