"""One attempt at training: from loaded shards, and the latest snapshot if any, to the model.

All that touches XGBoost's collective or a GPU is here, since this may run in a child process.
"""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import xgboost
from xgboost.callback import TrainingCallback

from xgbctl.errors import XgbctlError
from xgbctl.runtime.attempt import Attempt
from xgbctl.runtime.communicator import adopt_thread, communicator
from xgbctl.runtime.world import World
from xgbctl.training.evaluation import CustomMetric, Evaluation, whole_base_score
from xgbctl.training.features import Feature
from xgbctl.training.matrices import Binned, exact_matrix
from xgbctl.training.parameters import (
    QUANTILE_OBJECTIVES,
    Parameters,
    check_names,
    complete,
    objective_of,
)
from xgbctl.training.rounds import EarlyStopping, Rounds
from xgbctl.training.shard import Shard
from xgbctl.training.state import CallbackStates, Snapshots, State

TRAINING = "training"


@dataclass
class Fit:
    given: Mapping[str, Any]
    shards: dict[str, Shard]
    # In place of the training shard, unless the booster needs its values.
    binned: Binned | None
    features: list[Feature]
    # From each name in the history to that of its shard.
    evaluated: dict[str, str]
    rounds: int
    earlier: xgboost.Booster | None
    objective: Callable[..., Any] | None
    custom_metric: CustomMetric | None
    early_stopping: EarlyStopping | None
    own_callbacks: CallbackStates
    logs: Sequence[TrainingCallback]
    # If there will be no second attempt, the matrices hold all that is needed.
    frees_shards: bool
    config: dict[str, Any] = field(default_factory=xgboost.get_config)

    def __call__(self, attempt: Attempt) -> bytes:
        """The final `State`."""
        adopt_thread(self.config)
        world = attempt.world
        snapshot = attempt.newest()
        state = State.decode(snapshot.state) if snapshot else State(binned_on=None)
        if state.kept is not None:
            return state.encode()
        state.binned_on = world.size if self.binned else None
        parameters = self._parameters(world, state)
        if self.binned:
            self.binned.build_ahead()

        with communicator(world):
            matrices = {TRAINING: self.binned.matrix()} if self.binned else {}
            matrices |= {
                name: exact_matrix(shard, self.features, parameters["nthread"])
                for name, shard in self.shards.items()
            }
            evaluations = {
                name: Evaluation(
                    world,
                    self._shard(key),
                    matrices[key],
                    parameters,
                    self.custom_metric,
                    self.objective is not None,
                )
                for name, key in self.evaluated.items()
            }
            if self.frees_shards:
                self.shards.clear()
                if self.binned:
                    self.binned.let_values_go()
                pa.default_memory_pool().release_unused()
            snapshots = Snapshots(attempt, self.own_callbacks, self.rounds)
            rounds = Rounds(
                world,
                parameters,
                matrices[TRAINING],
                self.objective,
                evaluations,
                self.own_callbacks.callbacks,
                self.logs,
                self.early_stopping,
                state,
                snapshots,
            )
            booster = rounds.run(self._booster(state, parameters, matrices), self.rounds)

        _require_one_model(world, booster)
        best = booster.attr("best_iteration")
        state.kept = state.done if best is None else int(best) + 1 - state.first
        state.best_model = b""
        return snapshots.encode(state, booster)

    def _shard(self, name: str) -> Shard:
        return self.binned.shard if self.binned and name == TRAINING else self.shards[name]

    def _parameters(self, world: World, state: State) -> Parameters:
        shard = self._shard(TRAINING)
        parameters = complete(world, self.given, shard, self.features)
        check_names(parameters, shard)
        if not (self.earlier or self.objective or state.done) and _misjudges_base_score(
            world, shard, parameters
        ):
            state.base_score = whole_base_score(world, shard, parameters)
        return parameters | ({"base_score": state.base_score} if state.base_score else {})

    def _booster(
        self, state: State, parameters: Parameters, matrices: dict[str, xgboost.DMatrix]
    ) -> xgboost.Booster:
        model = bytearray(state.model) or self.earlier
        booster = xgboost.Booster(parameters, list(matrices.values()), model_file=model)
        if state.config and self.own_callbacks.callbacks:
            # A callback may have set parameters, as a schedule of learning rates does.
            booster.load_config(state.config)
            booster.set_param({name: parameters[name] for name in ("nthread", "device")})
        # On a rank with no rows, the booster would not pick these up by itself.
        booster.feature_names = matrices[TRAINING].feature_names
        booster.feature_types = matrices[TRAINING].feature_types
        return booster


def _misjudges_base_score(world: World, shard: Shard, parameters: Parameters) -> bool:
    if world.size == 1 or "base_score" in parameters or shard.base_margin is not None:
        return False
    # A rank with no rows has no weights either, and sums its part up in a different way.
    return objective_of(parameters) in QUANTILE_OBJECTIVES or 0 in world.allgather(shard.rows)


def _require_one_model(world: World, booster: xgboost.Booster) -> None:
    digests = world.allgather(hashlib.sha256(booster.save_raw()).hexdigest())
    for rank, digest in enumerate(digests):
        if digest != digests[0]:
            raise XgbctlError(
                f"ranks 0 and {rank} ended with different models. "
                "Does a callback change the model or its parameters on only some ranks?"
            )
