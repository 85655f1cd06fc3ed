"""Runs attempts until one of them finishes on all ranks.

Guaranteed: an attempt is killed as soon as the group breaks, whatever state XGBoost is in, and the
next starts when the group has formed again. Waiting for a rank has no limit, and is no attempt.
"""

import contextlib
import queue
import threading
import time
from typing import Any

from xgbctl.runtime import patience
from xgbctl.runtime.attempt import Attempt, Runner, Work
from xgbctl.runtime.failure import Failure, GroupFailedError, say
from xgbctl.runtime.keeper import Keeper, Snapshot
from xgbctl.runtime.member import Formation, Member
from xgbctl.runtime.replay import LastingWorld
from xgbctl.runtime.wire import Break, Frame, Kind, decode, encode

# In one tick. More than a process is charged that only sends its pulse.
_BUSY_CPU_SECONDS = 0.015
_MUTE_TICKS = 3


def supervise(member: Member, keeper: Keeper, work: Work) -> bytes:
    """The result of `work`, which all ranks run together, as often as it takes."""
    with keeper.saving():
        if member.recovers:
            return _Supervisor(member, keeper, work).run()

        def keep(snapshot: Snapshot) -> None:
            keeper.latest = snapshot

        def report(fields: dict[str, Any]) -> None:
            member.status.update(**fields)

        return work(Attempt(member.world, keeper.latest, keep, report))


class _Supervisor:
    def __init__(self, member: Member, keeper: Keeper, work: Work) -> None:
        assert isinstance(member.world, LastingWorld)
        self._member = member
        self._world = member.world
        self._keeper = keeper
        self._work = work
        self._key = f"result {next(member.world.steps)}"
        # A program may train several models, and their frames must not mix.
        self._label = f"{self._key}:".encode()
        self._formation: Formation | None = None
        self._runner: Runner | None = None
        self._result = b""
        self._stumbles = 0
        self._cpu_seconds = 0.0
        self._mute_ticks = 0

    def run(self) -> bytes:
        beat = self._member.beat
        was_in_user_code, beat.in_user_code = beat.in_user_code, False
        due = time.monotonic()
        try:
            # A replacement finds here the result of a training that is already over.
            while self._key not in self._world.records:
                self._world.check_needed()
                self._catch_up()
                with contextlib.suppress(queue.Empty):
                    self._handle(*self._member.events.get(timeout=max(0, due - time.monotonic())))
                if time.monotonic() >= due:
                    due = time.monotonic() + patience.TICK_SECONDS
                    self._watch()
            return self._result or self._world.records[self._key]
        finally:
            self._stop()
            beat.in_user_code = was_in_user_code

    def _catch_up(self) -> None:
        """Start an attempt in the present formation, once the last has been seen to break."""
        formation = self._member.formation
        if formation and formation is not self._formation and not self._runner:
            self._formation = formation
            self._runner = Runner(self._work, self._world, self._keeper.latest)
            self._cpu_seconds, self._mute_ticks = 0, 0
            arguments = [self._runner, formation]
            self._listener = threading.Thread(target=self._listen, args=arguments, daemon=True)
            self._listener.start()

    def _handle(self, formation: Formation | None, frame: Frame) -> None:
        self._catch_up()
        if not self._runner or formation is not self._formation:
            return
        if frame.kind == Kind.ATTEMPT and frame.payload.startswith(self._label):
            data = frame.payload[len(self._label) :]
            self._runner.link.offer(Frame(Kind.DATA, data, frame.peer))
        elif frame.kind == Kind.BREAK:
            self._stop()
            self._count(decode(frame.payload, Break))

    def _count(self, cause: Break) -> None:
        self._member.status.recoveries += 1
        self._member.status.update(phase="Waiting", seconds_left=None)
        self._stumbles += cause.stumble
        if self._stumbles >= patience.MOST_STUMBLES:
            message = f"{cause.message}, and {self._stumbles} attempts in a row gained no round"
            raise GroupFailedError(self._world.fail(Failure(message, True, cause.rank)).message)
        if self._world.rank == int(cause.rank == 0):
            say(f"{cause.message}. Training goes on when the group has formed again")

    def _listen(self, runner: Runner, formation: Formation) -> None:
        """On a thread of its own, to all that the attempt says."""
        rank = self._world.rank
        with contextlib.suppress(OSError):
            while True:
                self._hear(runner.link.receive(), formation)
        # If we stopped it ourselves, the hub has moved on, or the result is in.
        if self._runner is runner:
            cause = Break(f"the training process of rank {rank} {runner.ending()}", rank, True)
            formation.post(Frame(Kind.BREAK, encode(cause)))

    def _hear(self, frame: Frame, formation: Formation) -> None:
        self._mute_ticks = 0
        if frame.kind == Kind.DATA:
            formation.post(Frame(Kind.ATTEMPT, self._label + frame.payload, frame.peer))
        elif frame.kind == Kind.SNAPSHOT:
            self._keeper.latest = Snapshot(frame.epoch, frame.payload)
            self._stumbles = self._member.beat.idle = 0
        elif frame.kind == Kind.PROGRESS:
            self._member.status.update(**decode(frame.payload, dict[str, Any]))
        elif frame.kind == Kind.BEAT and decode(frame.payload, bool):
            self._member.beat.idle = 0
        elif frame.kind == Kind.RESULT:
            self._result = frame.payload
        elif frame.kind == Kind.DONE and self._world.rank == 0:
            self._world.record(self._key, self._result)
        elif frame.kind == Kind.FAILURE:
            failure = decode(frame.payload, Failure)
            if failure.lost:
                frame = Frame(Kind.BREAK, encode(Break(failure.message, failure.rank, True)))
            formation.post(frame)

    def _watch(self) -> None:
        """The hub gives up an attempt in which all ranks are idle."""
        if self._runner:
            before, self._cpu_seconds = self._cpu_seconds, self._runner.cpu_seconds()
            busy = self._cpu_seconds - before > _BUSY_CPU_SECONDS
            self._mute_ticks += 1
            beat = self._member.beat
            beat.idle, beat.mute = 0 if busy else beat.idle + 1, self._mute_ticks > _MUTE_TICKS

    def _stop(self) -> None:
        runner, self._runner = self._runner, None
        if runner:
            runner.stop()
            self._listener.join()
        self._member.beat.idle = 0
