"""The boosting loop: callbacks, early stopping, and keeping the ranks in step."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import xgboost
from xgboost.callback import TrainingCallback

from xgbctl.errors import XgbctlError
from xgbctl.runtime.world import World
from xgbctl.training.evaluation import Scores
from xgbctl.training.parameters import Parameters

# By data set, then by metric, a value for each round.
History: TypeAlias = dict[str, dict[str, list[float]]]

_HIGHER_IS_BETTER = {"auc", "aucpr", "pre", "map", "ndcg", "ams", "interval-regression-accuracy"}
# Unlike anything that XGBoost itself sends.
_ROLL_CALL = 0x5847_4243_0000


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
    callbacks: Sequence[TrainingCallback]
    early_stopping: EarlyStopping | None

    def __post_init__(self) -> None:
        self.history: History = {}
        self._any_callbacks = any(self.world.allgather(bool(self.callbacks)))

    def run(self, booster: xgboost.Booster, count: int) -> xgboost.Booster:
        """Up to `count` more rounds. The result is cut to the best round, if one was chosen."""
        booster.set_attr(best_iteration=None, best_score=None)
        first = booster.num_boosted_rounds()
        snapshot = None
        for callback in self.callbacks:
            booster = callback.before_training(booster)
        for epoch in range(count):
            if self._any_stops("before_iteration", booster, epoch):
                break
            booster.update(self.matrix, epoch, self.objective)
            self._evaluate(booster)
            stale = False
            if self.early_stopping:
                best, score = self.early_stopping.best(self.history)
                booster.set_attr(best_iteration=str(first + best), best_score=str(score))
                stale = epoch - best >= self.early_stopping.patience
                if best == epoch and _rewrites_earlier_rounds(self.parameters):
                    snapshot = booster.save_raw()
            if self._any_stops("after_iteration", booster, epoch) or stale:
                break
        for callback in self.callbacks:
            booster = callback.after_training(booster)
        self._vote(stop=False)
        if snapshot:
            booster.load_model(snapshot)
        return _cut_to_best(booster, self.parameters)

    def _evaluate(self, booster: xgboost.Booster) -> None:
        for name, evaluate in self.evaluations.items():
            for metric, score in evaluate(booster).items():
                self.history.setdefault(name, {}).setdefault(metric, []).append(score)

    def _any_stops(self, hook: str, booster: xgboost.Booster, epoch: int) -> bool:
        stops = [
            getattr(callback, hook)(booster, epoch, self.history) for callback in self.callbacks
        ]
        return self._vote(any(stops))

    def _vote(self, stop: bool) -> bool:
        """One rank's callback stops all of them.

        If a callback has made a collective call on some ranks only, this call pairs with that one,
        and the roll call comes out wrong.
        """
        if not self._any_callbacks or self.world.size == 1:
            return stop
        total = xgboost.collective.allreduce(
            np.array([_ROLL_CALL + stop], np.uint64), xgboost.collective.Op.SUM
        )
        stops = int(total[0]) - _ROLL_CALL * self.world.size
        if not 0 <= stops <= self.world.size:
            raise XgbctlError(
                "the ranks are out of step: a callback must not create a DMatrix or call "
                "Booster.eval on only some of them"
            )
        return stops > 0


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
