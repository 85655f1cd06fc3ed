"""Joining the group, and leaving it with the right message and exit status."""

import atexit
import contextlib
import os
import sys
from collections.abc import Iterator
from contextvars import ContextVar

from xgbctl.errors import XgbctlError
from xgbctl.protocol.reports import Ending
from xgbctl.runtime import stopping
from xgbctl.runtime.failure import GroupFailedError, failure_from, leave_ending, say
from xgbctl.runtime.member import Member, NeverMetError
from xgbctl.runtime.placement import read_placement

# A worker that has lost its master dials four times a second.
_DISMISSAL_SECONDS = 2

_current: ContextVar[Member | None] = ContextVar("member", default=None)
# The member that stays until the process ends, if there is one.
_staying: list[Member] = []
os.register_at_fork(after_in_child=_staying.clear)


@contextlib.contextmanager
def join(can_rejoin: bool = False, until_exit: bool = False) -> Iterator[Member]:
    """Start looking for the other ranks. Inside another `join`, this is the same member.

    With `can_rejoin`, a job that asks for it recovers in place. With `until_exit`, the member of
    such a job stays after the block, since a replacement may yet need what it remembers.
    """
    outer = _current.get()
    member = outer or (_staying[0] if _staying else _enrol(can_rejoin, until_exit))
    # A block that cannot be entered again ends the recovering, for good.
    member.recovers &= can_rejoin
    if outer:
        yield member
        return
    token = _current.set(member)
    try:
        with _one_outcome(member):
            try:
                yield member
            except SystemExit as error:
                if is_success(error) and member not in _staying:
                    _leave(member)
                raise
            if member not in _staying:
                _leave(member)
    finally:
        _current.reset(token)


def is_success(error: BaseException) -> bool:
    return isinstance(error, SystemExit) and not error.code


def _enrol(can_rejoin: bool, until_exit: bool) -> Member:
    stopping.obey_sigterm()
    try:
        placement = read_placement()
        member = Member(placement, can_rejoin and bool(placement.job_uid))
    except XgbctlError as error:
        leave_ending(Ending(str(error)))
        raise
    if until_exit and placement.job_uid:
        _staying.append(member)
        atexit.register(_leave_at_exit, member)
    return member


def _leave(member: Member) -> None:
    if member.hub and member.hub.recovers:
        # The work is done when rank 0 says so, whoever may be missing.
        member.hub.dismiss(_DISMISSAL_SECONDS)
    else:
        member.world.finish()
    if member.placement.rank == 0 and member.status.progress.rounds:
        member.status.update(phase="Done", seconds_left=None)
        leave_ending(Ending(progress=member.status.progress))
    _close(member)


def _leave_at_exit(member: Member) -> None:
    if member not in _staying:
        return
    if uncaught := getattr(sys, "last_value", None):
        failure = member.world.fail(failure_from(uncaught, member.placement.rank))
    else:
        try:
            _leave(member)
            return
        except GroupFailedError as error:
            failure = member.world.fail(failure_from(error, member.placement.rank))
            say(failure.message)
    leave_ending(failure.ending)
    _close(member)
    if not uncaught:
        sys.stdout.flush()
        os._exit(failure.exit_status)


def _close(member: Member) -> None:
    _staying.clear()
    member.close()


@contextlib.contextmanager
def _one_outcome(member: Member) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        if is_success(error):
            raise
        if isinstance(error, NeverMetError):
            leave_ending(Ending(str(error)))
            _close(member)
            raise
        first = member.world.fail(failure_from(error, member.placement.rank))
        leave_ending(first.ending)
        _close(member)
        if not isinstance(error, XgbctlError):
            raise  # The user's own exception keeps its type and its traceback.
        if first.lost:
            say(first.message)
            raise SystemExit(first.exit_status) from None
        if str(error) == first.message:
            raise
        raise GroupFailedError(first.message) from None
