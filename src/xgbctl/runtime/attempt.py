"""One try at training, and how it runs apart from its supervisor: as a child that can be killed."""

import contextlib
import os
import signal
import socket
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from types import FrameType
from typing import Any, NoReturn, TypeAlias

from xgbctl.runtime import patience, stopping
from xgbctl.runtime.failure import Failure, failure_from
from xgbctl.runtime.keeper import Snapshot
from xgbctl.runtime.wire import EVERYONE, Frame, Kind, Link, encode
from xgbctl.runtime.world import World

# A thread that sits in these and uses no CPU is waiting for a peer. Other code may be waiting for
# anything, such as an upload, and is left alone.
_LIBRARIES = frozenset({"xgbctl", "xgboost", "numpy", "pyarrow", "scipy", *sys.stdlib_module_names})


@dataclass(frozen=True)
class Attempt:
    world: World
    # This rank's own latest.
    snapshot: Snapshot | None
    keep: Callable[[Snapshot], None]
    # Takes fields of `reports.Progress`.
    report: Callable[[dict[str, Any]], None]

    def newest(self) -> Snapshot | None:
        """The latest that any rank has, on every rank. All ranks must call this."""
        rounds = self.world.allgather(self.snapshot.round if self.snapshot else -1)
        newest, holder = max(rounds), rounds.index(max(rounds))
        if min(rounds) == newest:
            return self.snapshot
        if self.snapshot and self.world.rank == holder:
            self.world.send(EVERYONE, self.snapshot.state)
        received = Snapshot(newest, self.world.receive(holder))
        own = self.snapshot if self.snapshot and self.snapshot.round == newest else received
        self.keep(own)
        return own


Work: TypeAlias = Callable[[Attempt], bytes]


class Runner:
    """Runs `work` in a forked child, or where forking is unsafe on a thread."""

    def __init__(self, work: Work, lasting: World, snapshot: Snapshot | None) -> None:
        near, far = socket.socketpair()
        self.pid = os.getpid()
        self._forked = _can_fork()
        if self._forked:
            _flush()
            # Python warns of our threads. The child touches nothing that they may have locked.
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                self.pid = os.fork()
            if self.pid == 0:
                near.close()
                _be_the_child(work, lasting, snapshot, far)
            far.close()
        else:
            arguments = [work, lasting, snapshot, far]
            threading.Thread(target=_run, args=arguments, daemon=True).start()
        self.link = Link(near)

    def cpu_seconds(self) -> float:
        if not self._forked:
            return time.process_time()
        user, system = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def ending(self) -> str:
        """How a child that has closed its link ended."""
        with contextlib.suppress(ChildProcessError):
            if self._forked and (end := os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOWAIT)):
                if end.si_code == os.CLD_EXITED:
                    return f"exited with {end.si_status}"
                return f"got {signal.Signals(end.si_status).name}"
        return "ended"

    def stop(self) -> None:
        if self._forked:
            with contextlib.suppress(ProcessLookupError, ChildProcessError):
                os.kill(self.pid, signal.SIGKILL)
                os.waitpid(self.pid, 0)
        self.link.close()


def _can_fork() -> bool:
    """macOS's libraries do not survive a fork, and nor does CUDA once it has been used."""
    return sys.platform == "linux" and "/dev/nvidia" not in Path("/proc/self/maps").read_text()


def _be_the_child(
    work: Work, lasting: World, snapshot: Snapshot | None, connection: socket.socket
) -> NoReturn:
    try:
        stopping.die_with_parent()
        # These reach the whole process group, and are the supervisor's to act on.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_IGN)
        signal.set_wakeup_fd(-1)
        _run(work, lasting, snapshot, connection)
    finally:
        os._exit(1)


def _run(work: Work, lasting: World, snapshot: Snapshot | None, connection: socket.socket) -> None:
    link = Link(connection)

    def post(frame: Frame) -> None:
        # The user's exception cannot leave this process, which is killed once it is reported.
        error = sys.exception()
        if frame.kind == Kind.FAILURE and error and _passed_through_user_code(error):
            traceback.print_exception(error)
            _flush()
        link.offer(frame)

    world = World(lasting.rank, lasting.size, post)
    world.threads, world.master_address = lasting.threads, lasting.master_address
    attempt = Attempt(
        world,
        snapshot,
        keep=lambda kept: link.offer(Frame(Kind.SNAPSHOT, kept.state, epoch=kept.round)),
        report=lambda fields: link.offer(Frame(Kind.PROGRESS, encode(fields))),
    )
    # OpenMP hangs on the thread that forked, if that had used it before.
    worker = threading.Thread(target=_work, args=[work, attempt, link], daemon=True)
    worker.start()
    threading.Thread(target=_pulse, args=[worker, link], daemon=True).start()
    with contextlib.closing(link), contextlib.suppress(OSError):
        while True:
            world.deliver(link.receive())
    world.deliver(Frame(Kind.FAILURE, encode(Failure("an attempt did not stop", lost=True))))
    world.end_if_stuck()


def _work(work: Work, attempt: Attempt, link: Link) -> None:
    with contextlib.closing(attempt.world) as world:
        try:
            result = work(attempt)
            _flush()
            link.offer(Frame(Kind.RESULT, result))
            # So every supervisor has its own rank's result before rank 0's calls the attempt done.
            world.gather(None)
            link.offer(Frame(Kind.DONE))
        except BaseException as error:
            world.fail(failure_from(error, world.rank))


def _pulse(worker: threading.Thread, link: Link) -> None:
    while worker.is_alive():
        stack = traceback.walk_stack(sys._current_frames().get(worker.ident or 0))
        link.offer(Frame(Kind.BEAT, encode(_has_user_code(stack))))
        worker.join(patience.TICK_SECONDS)


def _passed_through_user_code(error: BaseException) -> bool:
    return _has_user_code(traceback.walk_tb(error.__traceback__))


def _has_user_code(stack: Iterable[tuple[FrameType, int]]) -> bool:
    modules = (frame.f_globals.get("__name__", "") for frame, _ in stack)
    return any(name.partition(".")[0] not in _LIBRARIES for name in modules)


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError):
            stream.flush()
