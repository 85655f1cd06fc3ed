"""Ending this process: on SIGTERM, and with a termination message that says why.

SIGTERM gives exit status 143. A status of 0 would look like success.
"""

import contextlib
import os
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from xgbctl.protocol import termination
from xgbctl.protocol.reports import Ending, write_ending

STOPPED = 128 + signal.SIGTERM


def obey_sigterm() -> None:
    """A container's first process ignores SIGTERM unless it has a handler."""
    if os.getpid() == 1 and _may_handle_sigterm():
        signal.signal(signal.SIGTERM, _exit_at_once)


def leave_ending(ending: Ending) -> None:
    """Write the termination message, which the kubelet copies into the pod's status."""
    path = Path(os.environ.get(termination.LOCAL_MESSAGE_PATH, termination.MESSAGE_PATH))
    # "r+" creates nothing: outside a pod there is no such file, and no reader.
    with contextlib.suppress(OSError), path.open("r+b") as file:
        file.write(write_ending(ending))
        file.truncate()


class Shutdown:
    """Ends the process from any thread, after a last act such as writing a checkpoint."""

    def __init__(self) -> None:
        self._pid = os.getpid()
        self._last_acts: list[Callable[[], object]] = []

    def exit_now(self, status: int) -> None:
        try:
            # A forked child inherits this object, but the acts are its parent's to do.
            for act in self._last_acts if os.getpid() == self._pid else []:
                act()
        finally:
            os._exit(status)

    @contextlib.contextmanager
    def preceded_by(self, act: Callable[[], object]) -> Iterator[None]:
        """Inside this block, `exit_now` and SIGTERM call `act` before the process ends."""
        with contextlib.ExitStack() as stack:
            self._last_acts.append(act)
            stack.callback(self._last_acts.remove, act)
            if _may_handle_sigterm():
                before = signal.signal(signal.SIGTERM, lambda *_: self.exit_now(STOPPED))
                stack.callback(signal.signal, signal.SIGTERM, before)
                # Python's handlers wait for the main thread, which may be in a long round.
                reader, writer = socket.socketpair()
                stack.enter_context(writer).setblocking(False)
                threading.Thread(target=self._watch, args=[reader], daemon=True).start()
                stack.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(writer.fileno()))
            yield

    def _watch(self, signals: socket.socket) -> None:
        with signals:
            while numbers := signals.recv(64):
                if signal.SIGTERM in numbers:
                    self.exit_now(STOPPED)


def _may_handle_sigterm() -> bool:
    """A handler that the user has set is left in place."""
    on_main_thread = threading.current_thread() is threading.main_thread()
    return on_main_thread and signal.getsignal(signal.SIGTERM) in (signal.SIG_DFL, _exit_at_once)


def _exit_at_once(*_: object) -> None:
    os._exit(STOPPED)
