"""Runs training attempts until one of them finishes on all ranks.

Guaranteed: an attempt is killed as soon as the group breaks, whatever state XGBoost is in, and the
next starts when the group is whole again. The wait for a lost rank has no limit.
"""

import contextlib
import functools
from collections.abc import Callable

from xgbctl.log import say
from xgbctl.runtime.group.failure import Failure, GroupFailedError
from xgbctl.runtime.group.formation import Formation
from xgbctl.runtime.group.replay import LastingWorld
from xgbctl.runtime.group.states import GroupState
from xgbctl.runtime.group.wire import Break
from xgbctl.runtime.member import Member
from xgbctl.runtime.recovery.attempt import Savepoint, TrainingAttempt, Work
from xgbctl.runtime.recovery.child import AttemptChild
from xgbctl.runtime.recovery.keeper import Keeper
from xgbctl.runtime.recovery.relay import Relay

# Attempts in a row that may fail with no rank lost and no round gained.
_MOST_STUMBLES = 3


class Supervisor:
    def __init__(
        self, member: Member, stored: Savepoint | None, write: Callable[[Savepoint], bool]
    ) -> None:
        """`stored` is a checkpoint to resume from, and `write` stores a new one."""
        self._member = member
        self._channel = member.channel
        self._keeper = Keeper(
            stored,
            write,
            member.placement.rank,
            member.missing,
            member.progress,
            member.channel.timeouts,
        )
        self._stumbles = 0
        self._own_result = b""

    def run(self, work: Work) -> bytes:
        """The result of `work`, which all ranks run together, as often as it takes."""
        with self._keeper.saving(self._member.shutdown):
            if not self._member.recovers:
                return work(self._attempt())
            with self._member.activity.in_own_code():
                return self._follow_the_group(work)

    def _follow_the_group(self, work: Work) -> bytes:
        """See `group.states`."""
        world, standing, channel = self._member.meet(), self._member.standing, self._channel
        assert isinstance(world, LastingWorld)
        assert standing
        step = world.next_step()
        # A replacement may find the result here at once, if the others have finished without it.
        while not self._is_finished(step):
            state, formation = standing.now()
            match state:
                case GroupState.WHOLE:
                    assert formation
                    self._train(work, step, formation)
                case GroupState.GATHERING | GroupState.BROKEN:
                    channel.wait(
                        lambda: standing.state is GroupState.WHOLE or self._is_finished(step)
                    )
                case GroupState.DONE | GroupState.FAILED if not self._is_finished(step):
                    channel.check_needed()
        return self._own_result or channel.records[_result_key(step)]

    def _train(self, work: Work, step: int, formation: Formation) -> None:
        """One attempt, until it finishes or the group is no longer whole."""
        member, channel, outer = self._member, self._channel, self._attempt()
        child = AttemptChild(work, outer.world, outer.savepoint, member.shutdown)
        finish = functools.partial(channel.record, _result_key(step))
        relay = Relay(child, formation, step, outer, member.activity, finish)
        with contextlib.closing(relay), formation.relaying(step, child.deliver):
            while not channel.wait(
                lambda: formation.ended_by or self._is_finished(step), channel.timeouts.tick_seconds
            ):
                relay.tick()
        self._own_result = relay.result or self._own_result
        if formation.ended_by and not self._is_finished(step):
            self._note_break(formation.ended_by)

    def _note_break(self, cause: Break) -> None:
        self._member.progress.note_recovery()
        self._stumbles += cause.stumble
        if self._stumbles >= _MOST_STUMBLES:
            message = f"{cause.message}, and {self._stumbles} attempts in a row gained no round"
            raise GroupFailedError(self._channel.fail(Failure(message, True, cause.rank)).message)
        speaker = 1 if cause.rank == 0 else 0
        if self._channel.rank == speaker:
            say(f"{cause.message}. Training goes on when the group has formed again")

    def _attempt(self) -> TrainingAttempt:
        return TrainingAttempt(
            self._member.meet(),
            self._keeper.latest,
            keep=self._keep,
            report=lambda fields: self._member.progress.update(**fields),
            user_code=contextlib.nullcontext,
        )

    def _keep(self, savepoint: Savepoint) -> None:
        self._keeper.keep(savepoint)
        self._stumbles = 0

    def _is_finished(self, step: int) -> bool:
        return _result_key(step) in self._channel.records


def _result_key(step: int) -> str:
    return f"result {step}"
