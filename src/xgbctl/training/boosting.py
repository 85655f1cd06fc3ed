"""`xgbctl.train`: `xgboost.train` for any number of ranks."""

import hashlib
import os
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from typing import Any, TypeAlias

import pyarrow as pa
import xgboost
from xgboost.callback import TrainingCallback

from xgbctl.errors import XgbctlError
from xgbctl.runtime.communicator import communicator
from xgbctl.runtime.failure import say
from xgbctl.runtime.membership import join
from xgbctl.runtime.world import World
from xgbctl.training import model
from xgbctl.training.evaluation import CustomMetric, Evaluation, whole_base_score
from xgbctl.training.features import Feature
from xgbctl.training.matrices import binned_matrix, can_be_binned, exact_matrix
from xgbctl.training.parameters import (
    QUANTILE_OBJECTIVES,
    Parameters,
    check_names,
    complete,
    objective_of,
    require_same,
)
from xgbctl.training.progress import LogLines
from xgbctl.training.rounds import EarlyStopping, Rounds
from xgbctl.training.shard import Shard, reconcile

Loader: TypeAlias = Callable[[World], Shard | tuple[Any, Any]]
EarlierModel: TypeAlias = str | os.PathLike[str] | xgboost.Booster | bytearray

_TRAINING = "training"


def train(
    params: Mapping[str, Any],
    load: Loader,
    num_boost_round: int = 10,
    *,
    evals: Sequence[tuple[Loader, str]] | None = None,
    obj: Callable[..., Any] | None = None,
    custom_metric: CustomMetric | None = None,
    maximize: bool | None = None,
    early_stopping_rounds: int | None = None,
    evals_result: MutableMapping[str, Any] | None = None,
    verbose_eval: bool | int | None = True,
    xgb_model: EarlierModel | None = None,
    callbacks: Sequence[TrainingCallback] | None = None,
) -> xgboost.Booster:
    """Train one model on all ranks' data, and return it on every rank.

    `load(world)` returns this rank's rows, as `(data, label)` or a `Shard`. `evals` pairs such
    functions with names, and may hold `load` itself. The other arguments are `xgboost.train`'s.
    After early stopping, the model is cut to its best round.
    """
    with join() as world:
        data_sets = _name_data_sets(load, evals or [])
        if early_stopping_rounds and not evals:
            raise XgbctlError("early stopping needs validation data")
        require_same(world, params)
        arguments = {
            "num_boost_round": num_boost_round,
            "evals": [(name, data_sets[loader]) for loader, name in evals or []],
            "obj": obj is not None,
            "custom_metric": custom_metric is not None,
            "maximize": maximize,
            "early_stopping_rounds": early_stopping_rounds,
        }
        require_same(world, arguments)
        earlier, earlier_features = _earlier_model(world, xgb_model)

        # Loading comes before XGBoost's group forms, so that no timeout of its applies.
        shards, features = reconcile(
            world, {name: loader(world) for loader, name in data_sets.items()}, earlier_features
        )
        # What reading has freed would stay with Arrow, where XGBoost cannot use it.
        pa.default_memory_pool().release_unused()
        if earlier and any(feature.categories for feature in earlier_features):
            if not features:
                raise XgbctlError("xgb_model has categories, so the data must be a table")
            model.strip_dictionaries(earlier)
        parameters = complete(world, params, shards[_TRAINING], features)
        check_names(parameters, shards[_TRAINING])
        if not (earlier or obj) and _misjudges_base_score(world, shards[_TRAINING], parameters):
            parameters["base_score"] = whole_base_score(world, shards[_TRAINING], parameters)

        with communicator(world):
            # The earlier model's splits need not fall on the edges of new bins.
            binned = can_be_binned(parameters) and not earlier
            matrices = {
                name: binned_matrix(world, shard, features, parameters)
                if binned and name == _TRAINING
                else exact_matrix(shard, features, parameters)
                for name, shard in shards.items()
            }
            evaluations = {}
            for loader, name in evals or []:
                key = data_sets[loader]
                evaluations[name] = Evaluation(
                    world, shards[key], matrices[key], parameters, custom_metric, obj is not None
                )
            # The matrices hold all that the rounds need.
            del shards
            pa.default_memory_pool().release_unused()

            logs = [LogLines(int(verbose_eval))] if verbose_eval and world.rank == 0 else []
            rounds = Rounds(
                world,
                parameters,
                matrices[_TRAINING],
                obj,
                evaluations,
                [*(callbacks or []), *logs],
                EarlyStopping(early_stopping_rounds, maximize) if early_stopping_rounds else None,
            )
            booster = xgboost.Booster(parameters, list(matrices.values()), model_file=earlier)
            # On a rank with no rows, the booster would not pick these up by itself.
            booster.feature_names = matrices[_TRAINING].feature_names
            booster.feature_types = matrices[_TRAINING].feature_types
            booster = rounds.run(booster, num_boost_round)

        _require_one_model(world, booster)
        _store_features(world, booster, features)
        if evals_result is not None:
            evals_result.update(rounds.history)
        return booster.reset()


def _name_data_sets(load: Loader, evals: Sequence[tuple[Loader, str]]) -> dict[Loader, str]:
    """Each function is called once, however often it appears."""
    names = {load: _TRAINING}
    for loader, name in [(load, _TRAINING), *evals]:
        if not callable(loader):
            raise XgbctlError(
                f"the {name} data must be given as a function that loads this rank's rows, "
                f"not as a {type(loader).__name__}"
            )
        names.setdefault(loader, repr(name))
    if len({name for _, name in evals}) < len(evals):
        raise XgbctlError("two of the evals have the same name")
    return names


def _earlier_model(
    world: World, source: EarlierModel | None
) -> tuple[xgboost.Booster | None, list[Feature]]:
    """Rank 0's, so that only it needs to reach the file."""

    def read() -> bytes:
        if isinstance(source, bytearray) and not source:
            raise XgbctlError("xgb_model is empty")  # XGBoost would abort the process
        return b"" if source is None else bytes(xgboost.Booster(model_file=source).save_raw())

    data = world.decide(read)
    if not data:
        return None, []
    booster = xgboost.Booster(model_file=bytearray(data))
    return booster, model.features_of(booster)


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


def _store_features(world: World, booster: xgboost.Booster, features: list[Feature]) -> None:
    model.store_features(booster, features)
    if world.rank != 0:
        return
    renamed = model.renamed_in(booster)
    for name, model_name in renamed.features.items():
        say(f"XGBoost does not allow the name {name!r}, so the model calls it {model_name!r}")
    for name in renamed.categories:
        say(
            f"XGBoost {xgboost.__version__} misreads non-ASCII categories, "
            f"so the model knows those of {name!r} by number"
        )
