"""All that training needs in order to go on as if it had never stopped, and when that is noted."""

import time
from collections import Counter
from collections.abc import Sequence
from typing import Any, Self, TypeAlias

import msgspec
import xgboost
from xgboost.callback import TrainingCallback

from xgbctl.runtime.attempt import Attempt
from xgbctl.runtime.keeper import Snapshot
from xgbctl.training.progress import scores_at, summary

# By data set, then by metric, a value for each round.
History: TypeAlias = dict[str, dict[str, list[float]]]
Attributes: TypeAlias = dict[str, dict[str, Any]]

# A failure loses the rounds since the last snapshot.
_SNAPSHOT_SECONDS = 0.8
# A very large model gets fewer snapshots, so that they take no more than this share of the time.
_MOST_OF_THE_TIME = 0.02


class State(msgspec.Struct):
    # The number of ranks whose bins all splits lie on, if there is one.
    binned_on: int | None
    # Rounds of this training, and of the model that it began with.
    done: int = 0
    first: int = 0
    # How many of `done` the final model has. None until then.
    kept: int | None = None
    base_score: str = ""
    model: bytes = b""
    config: str = ""
    # Only for a booster whose later rounds change the earlier ones.
    best_model: bytes = b""
    history: History = msgspec.field(default_factory=dict)
    callbacks: Attributes = msgspec.field(default_factory=dict)

    @classmethod
    def decode(cls, data: bytes) -> Self:
        return msgspec.msgpack.decode(data, type=cls)

    def encode(self) -> bytes:
        return msgspec.msgpack.encode(self)

    def booster(self) -> xgboost.Booster:
        booster = xgboost.Booster(model_file=bytearray(self.model))
        booster.load_config(self.config)
        return booster

    def progress(self) -> dict[str, Any]:
        return summary(self.done, scores_at(self.history, (self.kept or self.done) - 1))


class CallbackStates:
    """Carries the user's callbacks over: those attributes that hold plain data and have changed."""

    def __init__(self, callbacks: Sequence[TrainingCallback]) -> None:
        self.callbacks = callbacks
        # Not by place in the list, since one rank may have callbacks that the others lack.
        seen: Counter[str] = Counter()
        self._attributes = {}
        for callback in callbacks:
            seen[kind := type(callback).__qualname__] += 1
            self._attributes[f"{kind} {seen[kind]}"] = getattr(callback, "__dict__", {})
        self._at_first = {
            (key, name): msgspec.msgpack.encode(value) for key, name, value in self._plain()
        }

    def changes(self) -> Attributes:
        changed: Attributes = {}
        for key, name, value in self._plain():
            if msgspec.msgpack.encode(value) != self._at_first.get((key, name)):
                changed.setdefault(key, {})[name] = value
        return changed

    def restore(self, changes: Attributes) -> None:
        for key, attributes in self._attributes.items():
            for name, value in changes.get(key, {}).items():
                # In place, since the user may hold the same list or dictionary.
                old = attributes.get(name)
                if type(old) is type(value) is list:
                    old[:] = value
                elif type(old) is type(value) is dict:
                    old.clear()
                    old.update(value)
                else:
                    attributes[name] = value

    def _plain(self) -> list[tuple[str, str, Any]]:
        return [
            (key, name, value)
            for key, attributes in self._attributes.items()
            for name, value in attributes.items()
            if _is_plain(value)
        ]


def _is_plain(value: object, depth: int = 16) -> bool:
    if depth and type(value) is list:
        return all(_is_plain(item, depth - 1) for item in value)
    if depth and type(value) is dict:
        return all(_is_plain(item, depth - 1) for item in (*value, *value.values()))
    if type(value) is int:
        return abs(value) < 2**63
    return value is None or type(value) in (bool, float, bytes) or _is_text(value)


def _is_text(value: object) -> bool:
    return type(value) is str and value.encode(errors="replace").decode() == value


class Snapshots:
    """Hands the state to the supervisor, and tells it how far training has come."""

    def __init__(self, attempt: Attempt, callbacks: CallbackStates, rounds: int) -> None:
        self._attempt = attempt
        self._callbacks = callbacks
        self._rounds = rounds
        self._due = 0.0
        self._round_ended = 0.0
        # The first round replays the trees so far, and says nothing of the pace.
        self._origin: tuple[float, int] | None = None

    def start(self, state: State) -> None:
        self._callbacks.restore(state.callbacks)
        self._round_ended = time.monotonic()

    def is_due(self) -> bool:
        """After each round: whether one more like it would take us past the time."""
        before, self._round_ended = self._round_ended, time.monotonic()
        return 2 * self._round_ended - before >= self._due

    def take(self, state: State, booster: xgboost.Booster) -> None:
        now, cpu_before = time.monotonic(), time.thread_time()
        self._attempt.keep(Snapshot(state.done, self.encode(state, booster)))
        self._due = now + max(
            _SNAPSHOT_SECONDS, (time.thread_time() - cpu_before) / _MOST_OF_THE_TIME
        )
        then, done_then = self._origin = self._origin or (now, state.done)
        left = None
        if state.done > done_then:
            pace = (now - then) / (state.done - done_then)
            left = round(pace * (self._rounds - state.done))
        self._attempt.report(state.progress() | {"phase": "Training", "seconds_left": left})

    def encode(self, state: State, booster: xgboost.Booster) -> bytes:
        state.model, state.config = bytes(booster.save_raw()), booster.save_config()
        state.callbacks = self._callbacks.changes()
        return state.encode()
