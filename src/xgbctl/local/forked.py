"""Runs a rank as a fork of the launcher, which saves the time and memory of its imports."""

import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, Mapping

from xgbctl.runtime.process.forking import die_with_parent

Function = Callable[[], None]

# Outside Linux, the system's libraries do not survive a fork.
_CONTEXT = (
    multiprocessing.get_context("fork")
    if sys.platform == "linux"
    else multiprocessing.get_context("spawn")
)


class Forked:
    """The part of `subprocess.Popen` that `PodProcess` needs. The child leads a new session."""

    stdout = None

    def __init__(self, function: Function, environment: Mapping[str, str]) -> None:
        reader, writer = _CONTEXT.Pipe(duplex=False)
        self._process = _CONTEXT.Process(target=_run, args=[function, environment, writer.close])
        with reader:
            with writer:
                self._process.start()
            reader.poll(None)  # Wait for the child's `setsid`, or `killpg` would miss it.
        self.pid = self._process.pid or 0

    def poll(self) -> int | None:
        return self._process.exitcode

    def wait(self) -> None:
        self._process.join()


def _run(function: Function, environment: Mapping[str, str], ready: Callable[[], None]) -> None:
    signal.set_wakeup_fd(-1)
    for number in signal.valid_signals():
        if callable(signal.getsignal(number)):  # The launcher's handler.
            signal.signal(number, signal.SIG_DFL)
    os.setsid()
    die_with_parent()
    ready()
    os.environ.update(environment)
    function()
