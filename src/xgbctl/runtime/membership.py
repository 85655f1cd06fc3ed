"""Joining the group, and leaving it with the right message and exit status."""

import contextlib
import os
import selectors
import signal
import socket
import threading
import time
from collections.abc import Iterator
from contextvars import ContextVar

import msgspec

from xgbctl.errors import XgbctlError
from xgbctl.runtime import cpus
from xgbctl.runtime.failure import (
    Failure,
    GroupFailedError,
    failure_from,
    leave_termination_message,
    say,
)
from xgbctl.runtime.hub import Hub
from xgbctl.runtime.placement import Placement, read_placement
from xgbctl.runtime.wire import Hello, Kind, Link, Welcome
from xgbctl.runtime.world import World

# Each try has a fresh socket: connection tracking can pin a pending one to a dead master.
_CONNECT_SECONDS = 1.0
_FIRST_PAUSE_SECONDS = 0.02
_LONGEST_PAUSE_SECONDS = 0.25
_REMINDER_SECONDS = 15

_current: ContextVar[World | None] = ContextVar("world", default=None)


@contextlib.contextmanager
def join(timeout: float | None = None) -> Iterator[World]:
    """Meet the other ranks. Inside another `join`, this is the same group."""
    if world := _current.get():
        yield world
        return
    with contextlib.ExitStack() as stack:
        _obey_sigterm()
        try:
            world = _meet(read_placement(), _Wait(timeout), stack)
        except XgbctlError as error:
            leave_termination_message(str(error))
            raise
        stack.callback(_current.reset, _current.set(world))
        with _one_outcome(world):
            yield world


def is_success(error: BaseException) -> bool:
    return isinstance(error, SystemExit) and not error.code


@contextlib.contextmanager
def _one_outcome(world: World) -> Iterator[None]:
    try:
        try:
            yield
        except SystemExit as error:
            if is_success(error):
                world.finish()
            raise
        world.finish()
    except BaseException as error:
        if is_success(error):
            raise
        first = world.fail(failure_from(error, world.rank))
        leave_termination_message(first.message)
        if not isinstance(error, XgbctlError):
            raise  # The user's own exception keeps its type and its traceback.
        if first.lost:
            say(first.message)
            raise SystemExit(first.exit_status) from None
        if str(error) == first.message:
            raise
        raise GroupFailedError(first.message) from None


class _Wait:
    """Says now and then what a rank is waiting for, and gives up at the deadline."""

    def __init__(self, timeout: float | None) -> None:
        self._timeout = timeout
        self._start = time.monotonic()
        self._reminders = 0

    def still(self, reason: str) -> None:
        waited = time.monotonic() - self._start
        if self._timeout is not None and waited > self._timeout:
            raise XgbctlError(f"the group did not form in {self._timeout:g} s: {reason}")
        if waited // _REMINDER_SECONDS > self._reminders:
            self._reminders += 1
            say(f"still waiting after {waited:.0f} s: {reason}")


def _meet(placement: Placement, wait: _Wait, stack: contextlib.ExitStack) -> World:
    if placement.size == 1:
        return World(0, 1, cpus.thread_count(ranks_on_machine=1))
    hub = None
    if placement.rank == 0:
        hub = stack.enter_context(contextlib.closing(Hub(placement)))
    link, welcome = _dial(placement, hub, wait)
    threads = cpus.thread_count(welcome.ranks_on_machine)
    world = World(placement.rank, placement.size, threads, link, welcome.master_address)
    return stack.enter_context(contextlib.closing(world))


def _dial(placement: Placement, hub: Hub | None, wait: _Wait) -> tuple[Link, Welcome]:
    master = (placement.master_host, placement.master_port)
    hello = Hello(placement.rank, placement.size, cpus.machine_id())
    pause = _FIRST_PAUSE_SECONDS
    while True:
        try:
            with contextlib.ExitStack() as unless_welcomed:
                link = (
                    hub.connect()
                    if hub
                    else Link(socket.create_connection(master, _CONNECT_SECONDS))
                )
                unless_welcomed.callback(link.close)
                welcome = _greet(link, hello, hub, wait)
                unless_welcomed.pop_all()
                return link, welcome
        except OSError as error:
            wait.still(f"cannot reach rank 0 at {master[0]}:{master[1]} ({error})")
            time.sleep(pause)
            pause = min(pause + _FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS)


def _greet(link: Link, hello: Hello, hub: Hub | None, wait: _Wait) -> Welcome:
    link.socket.settimeout(None)
    link.send(Kind.HELLO, msgspec.json.encode(hello))
    with selectors.DefaultSelector() as selector:
        selector.register(link.socket, selectors.EVENT_READ)
        while not selector.select(_LONGEST_PAUSE_SECONDS):
            absent = ", ".join(map(str, hub.absent())) if hub else "rank 0's log says which"
            wait.still(f"some ranks have not joined ({absent})")
    kind, _, payload = link.receive()
    if kind == Kind.FAILURE:
        raise XgbctlError(msgspec.json.decode(payload, type=Failure).message)
    if kind != Kind.WELCOME:
        raise ConnectionError("the other end is not rank 0")
    return msgspec.json.decode(payload, type=Welcome)


def _obey_sigterm() -> None:
    """A container's first process ignores SIGTERM unless it has a handler."""
    if (
        os.getpid() == 1
        and threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    ):
        signal.signal(signal.SIGTERM, lambda number, _: os._exit(128 + number))
