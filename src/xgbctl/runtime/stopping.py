"""SIGTERM: save what can be saved, and exit with 143. A status of 0 would look like success."""

import contextlib
import ctypes
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator

_PR_SET_PDEATHSIG = 1

_last_acts: list[Callable[[], object]] = []


def obey_sigterm() -> None:
    """A container's first process ignores SIGTERM unless it has a handler."""
    if os.getpid() == 1 and _may_handle_sigterm():
        signal.signal(signal.SIGTERM, _on_sigterm)


def exit_now(status: int) -> None:
    try:
        for act in _last_acts:
            act()
    finally:
        os._exit(status)


@contextlib.contextmanager
def before_exit(act: Callable[[], object]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        _last_acts.append(act)
        stack.callback(_last_acts.remove, act)
        if _may_handle_sigterm():
            stack.callback(
                signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, _on_sigterm)
            )
            # Python's handlers wait for the main thread, which may be in a long round.
            reader, writer = socket.socketpair()
            stack.enter_context(writer).setblocking(False)
            threading.Thread(target=_watch, args=[reader], daemon=True).start()
            stack.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(writer.fileno()))
        yield


def _may_handle_sigterm() -> bool:
    """The user's own handler stays."""
    on_main_thread = threading.current_thread() is threading.main_thread()
    return on_main_thread and signal.getsignal(signal.SIGTERM) in (signal.SIG_DFL, _on_sigterm)


def _on_sigterm(*_: object) -> None:
    exit_now(128 + signal.SIGTERM)


def _watch(signals: socket.socket) -> None:
    with signals:
        while numbers := signals.recv(64):
            if signal.SIGTERM in numbers:
                _on_sigterm()


def die_with_parent() -> None:
    """So that not even SIGKILL to the parent leaves this process running. Only Linux can."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


# They are the parent's to do.
os.register_at_fork(after_in_child=_last_acts.clear)
