"""When a fit hands its state to the supervisor, and tells it how far training has come."""

import time

import xgboost

from xgbctl.runtime.recovery.attempt import Savepoint, TrainingAttempt
from xgbctl.training.boost.callbacks import CallbackStates
from xgbctl.training.boost.state import FitState


class Savepoints:
    def __init__(self, attempt: TrainingAttempt, callbacks: CallbackStates, rounds: int) -> None:
        self._attempt = attempt
        self._callbacks = callbacks
        self._rounds = rounds
        self._due = 0.0
        self._round_ended = 0.0
        # The pace is measured from the first savepoint, since a resumed first round is slow.
        self._origin: tuple[float, int] | None = None

    def start(self, state: FitState) -> None:
        self._callbacks.restore(state.callbacks)
        self._round_ended = time.monotonic()

    def is_due(self) -> bool:
        """Ask after each round. True if another round as long would end after the due time."""
        before, self._round_ended = self._round_ended, time.monotonic()
        return 2 * self._round_ended - before >= self._due

    def take(self, state: FitState, booster: xgboost.Booster) -> None:
        now, cpu_before = time.monotonic(), time.thread_time()
        self._attempt.keep(Savepoint(state.done, self.encode(state, booster)))
        timeouts, cost = self._attempt.world.channel.timeouts, time.thread_time() - cpu_before
        self._due = now + max(timeouts.savepoint_seconds, cost / timeouts.savepoint_share)
        then, done_then = self._origin = self._origin or (now, state.done)
        left = None
        if state.done > done_then:
            pace = (now - then) / (state.done - done_then)
            left = round(pace * (self._rounds - state.done))
        self._attempt.report(state.progress() | {"phase": "Training", "seconds_left": left})

    def encode(self, state: FitState, booster: xgboost.Booster) -> bytes:
        state.model, state.config = bytes(booster.save_raw()), booster.save_config()
        state.callbacks = self._callbacks.changes()
        return state.encode()
