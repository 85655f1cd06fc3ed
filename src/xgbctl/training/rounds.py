"""The boosting loop: callbacks, early stopping, and keeping the ranks in step."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import xgboost
from xgboost.callback import TrainingCallback

from xgbctl.errors import XgbctlError
from xgbctl.runtime.world import World
from xgbctl.training.evaluation import Scores
from xgbctl.training.parameters import Parameters
from xgbctl.training.state import History, Snapshots, State

_HIGHER_IS_BETTER = {"auc", "aucpr", "pre", "map", "ndcg", "ams", "interval-regression-accuracy"}
# Unlike anything that XGBoost itself sends.
_ROLL_CALL = 0x5847_4243_0000
_NEWS_SECONDS = 3
# Above any number of ranks, so that one sum holds two counts.
_SECOND_COUNT = 2**16


class _Vote(NamedTuple):
    stop: bool
    snapshot: bool


@dataclass(frozen=True)
class EarlyStopping:
    """It keeps no state: all follows from the history. The last metric of the last set decides."""

    patience: int
    maximize: bool | None

    def best(self, history: History) -> tuple[int, float]:
        """The index and the score of the best round so far."""
        name, metrics = list(history.items())[-1]
        if not metrics:
            raise XgbctlError("early stopping needs a metric")
        metric, scores = list(metrics.items())[-1]
        if math.isnan(scores[0]):
            raise XgbctlError(
                f"cannot stop early on {metric}: it is undefined on the {name} data, "
                "which may lack a class"
            )
        maximize = self.maximize
        if maximize is None:
            maximize = metric.partition("@")[0].rstrip("-") in _HIGHER_IS_BETTER
        index = int((np.nanargmax if maximize else np.nanargmin)(scores))
        return index, scores[index]


@dataclass
class Rounds:
    world: World
    parameters: Parameters
    matrix: xgboost.DMatrix
    objective: Callable[..., Any] | None
    evaluations: Mapping[str, Callable[[xgboost.Booster], Scores]]
    own_callbacks: Sequence[TrainingCallback]
    # These never stop the training.
    logs: Sequence[TrainingCallback]
    early_stopping: EarlyStopping | None
    state: State
    snapshots: Snapshots

    def __post_init__(self) -> None:
        self.history = self.state.history
        self.callbacks = [*self.own_callbacks, *self.logs]
        self._any_callbacks = any(self.world.allgather(bool(self.own_callbacks)))

    def run(self, booster: xgboost.Booster, count: int) -> xgboost.Booster:
        """Until `count` rounds are done. The result is cut to the best round, if one was chosen."""
        state = self.state
        if not state.done:
            booster.set_attr(best_iteration=None, best_score=None)
            state.first = booster.num_boosted_rounds()
        for callback in self.callbacks:
            booster = callback.before_training(booster)
        self.snapshots.start(state)
        for epoch in range(state.done, count):
            stop = self._stops("before_iteration", booster, epoch)
            if self._any_callbacks and self._vote(stop).stop:
                break
            booster.update(self.matrix, epoch, self.objective)
            state.done = epoch + 1
            self._evaluate(booster)
            stale = self._is_stale(booster, epoch)
            stop = self._stops("after_iteration", booster, epoch)
            # Each rank's pause is a pause for all, so they take their snapshots together.
            vote = self._vote(stop, self.snapshots.is_due())
            if vote.stop or stale:
                break
            if vote.snapshot:
                self.snapshots.take(state, booster)
        for callback in self.callbacks:
            booster = callback.after_training(booster)
        self._vote(stop=False)
        if state.best_model:
            booster.load_model(bytearray(state.best_model))
        return _cut_to_best(booster, self.parameters)

    def _is_stale(self, booster: xgboost.Booster, epoch: int) -> bool:
        if not self.early_stopping:
            return False
        best, score = self.early_stopping.best(self.history)
        booster.set_attr(best_iteration=str(self.state.first + best), best_score=str(score))
        if best == epoch and _rewrites_earlier_rounds(self.parameters):
            self.state.best_model = bytes(booster.save_raw())
        return epoch - best >= self.early_stopping.patience

    def _evaluate(self, booster: xgboost.Booster) -> None:
        for name, evaluate in self.evaluations.items():
            for metric, score in evaluate(booster).items():
                self.history.setdefault(name, {}).setdefault(metric, []).append(score)

    def _stops(self, hook: str, booster: xgboost.Booster, epoch: int) -> bool:
        stops = [
            getattr(callback, hook)(booster, epoch, self.history) for callback in self.callbacks
        ]
        return any(stops)

    def _vote(self, stop: bool, snapshot: bool = False) -> _Vote:
        """One rank's callback stops all of them.

        If a callback has made a collective call on some ranks only, this call pairs with that one,
        and the roll call comes out wrong.
        """
        if self.world.size == 1:
            return _Vote(stop, snapshot)
        total = xgboost.collective.allreduce(
            np.array([_ROLL_CALL + stop + snapshot * _SECOND_COUNT], np.uint64),
            xgboost.collective.Op.SUM,
        )
        snapshots, stops = divmod(int(total[0]) - _ROLL_CALL * self.world.size, _SECOND_COUNT)
        if not (0 <= snapshots <= self.world.size and stops <= self.world.size):
            # An allreduce that a peer's death cuts short can return a wrong sum and no error.
            # The news of that death must come first, because this error is never retried.
            time.sleep(_NEWS_SECONDS)
            raise XgbctlError(
                "the ranks are out of step: a callback must not create a DMatrix or call "
                "Booster.eval on only some of them"
            )
        return _Vote(stops > 0, snapshots > 0)


def _rewrites_earlier_rounds(parameters: Parameters) -> bool:
    return parameters.get("booster") in ("gblinear", "dart") or any(
        name in parameters for name in ("rate_drop", "one_drop")
    )


def _cut_to_best(booster: xgboost.Booster, parameters: Parameters) -> xgboost.Booster:
    """`Booster.predict` would otherwise use the rounds past the best too."""
    attributes = booster.attributes()
    best = attributes.get("best_iteration")
    if best is not None and parameters.get("booster") != "gblinear":
        booster = booster[: int(best) + 1]
        booster.set_attr(**attributes)
    return booster
