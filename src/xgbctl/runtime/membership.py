"""Joining the group, and leaving it with the right message and exit status."""

import contextlib
from collections.abc import Iterator

from xgbctl.errors import XgbctlError
from xgbctl.log import say
from xgbctl.protocol.reports import Ending
from xgbctl.runtime.group.failure import Failure, GroupFailedError, failure_from, is_success
from xgbctl.runtime.member import Member, NeverMetError
from xgbctl.runtime.process.placement import read_placement
from xgbctl.runtime.process.stopping import leave_ending, obey_sigterm
from xgbctl.runtime.timeouts import DEFAULT_TIMEOUTS, Timeouts


@contextlib.contextmanager
def join(can_rejoin: bool = False, timeouts: Timeouts = DEFAULT_TIMEOUTS) -> Iterator[Member]:
    """Be a rank for the length of the block. With `can_rejoin`, a runtime job recovers in place."""
    member = enrol(can_rejoin, timeouts)
    with taking_part(member, then_leave=True):
        yield member


def enrol(can_rejoin: bool, timeouts: Timeouts) -> Member:
    obey_sigterm()
    try:
        placement = read_placement()
        return Member(placement, can_rejoin and bool(placement.job_uid), timeouts)
    except XgbctlError as error:
        leave_ending(Ending(str(error)))
        raise


@contextlib.contextmanager
def taking_part(member: Member, then_leave: bool) -> Iterator[None]:
    """An error in the block ends the whole group, and every rank reports the same cause."""
    with _one_outcome(member):
        try:
            yield
        except SystemExit as error:
            if is_success(error) and then_leave:
                leave(member)
            raise
        if then_leave:
            leave(member)


def leave(member: Member) -> None:
    member.finish()
    if member.placement.rank == 0 and member.progress.now.rounds:
        member.progress.update(phase="Done", seconds_left=None)
        leave_ending(Ending(progress=member.progress.now))
    member.close()


def leave_after(member: Member, error: BaseException) -> Failure:
    """Returns the group's first failure, which may be another rank's."""
    first = member.channel.fail(failure_from(error, member.placement.rank))
    leave_ending(first.ending)
    member.close()
    return first


@contextlib.contextmanager
def _one_outcome(member: Member) -> Iterator[None]:
    try:
        yield
    except NeverMetError as error:
        leave_ending(Ending(str(error)))
        member.close()
        raise
    except BaseException as error:
        if is_success(error):
            raise
        first = leave_after(member, error)
        if not isinstance(error, XgbctlError):
            raise  # The user's own exception keeps its type and its traceback.
        if first.lost:
            say(first.message)
            raise SystemExit(first.exit_status) from None
        if str(error) == first.message:
            raise
        raise GroupFailedError(first.message) from None
