"""`xgbctl.train`: `xgboost.train` for any number of ranks."""

import hashlib
import os
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from typing import Any, TypeAlias

import pyarrow as pa
import xgboost
from xgboost.callback import TrainingCallback

from xgbctl.errors import XgbctlError
from xgbctl.runtime.failure import say
from xgbctl.runtime.keeper import Keeper, Snapshot
from xgbctl.runtime.membership import join
from xgbctl.runtime.supervisor import supervise
from xgbctl.runtime.world import World
from xgbctl.training import model
from xgbctl.training.checkpoints import Checkpoints
from xgbctl.training.devices import has_gpu_driver
from xgbctl.training.evaluation import CustomMetric
from xgbctl.training.features import Feature
from xgbctl.training.fingerprint import fingerprint
from xgbctl.training.fit import TRAINING, Fit
from xgbctl.training.matrices import Binned, can_be_binned
from xgbctl.training.parameters import comparable, require_same
from xgbctl.training.progress import LogLines
from xgbctl.training.rounds import EarlyStopping
from xgbctl.training.shard import Shard, reconcile
from xgbctl.training.state import CallbackStates, State

Loader: TypeAlias = Callable[[World], Shard | tuple[Any, Any]]
EarlierModel: TypeAlias = str | os.PathLike[str] | xgboost.Booster | bytearray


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
    checkpoints: str | os.PathLike[str] | Checkpoints | None = None,
) -> xgboost.Booster:
    """Train one model on all ranks' data, and return it on every rank.

    `load(world)` returns this rank's rows, as `(data, label)` or a `Shard`. `evals` pairs such
    functions with names, and may hold `load` itself. `checkpoints` is a folder, on a disk or in a
    bucket, to resume from after the loss of all ranks. The other arguments are `xgboost.train`'s.
    After early stopping, the model is cut to its best round.
    """
    with join(can_rejoin=True, until_exit=True) as member:
        world = member.meet()
        data_sets = _name_data_sets(load, evals or [])
        if early_stopping_rounds and not evals:
            raise XgbctlError("early stopping needs validation data")
        require_same(world, params)
        evaluated = {name: data_sets[loader] for loader, name in evals or []}
        arguments = {
            "num_boost_round": num_boost_round,
            "evals": list(evaluated.items()),
            "obj": obj is not None,
            "custom_metric": custom_metric is not None,
            "maximize": maximize,
            "early_stopping_rounds": early_stopping_rounds,
        }
        require_same(world, arguments)
        member.status.update(phase="Loading", rounds=num_boost_round)
        earlier_bytes = world.decide(lambda: _read_earlier_model(xgb_model), bytes)
        store = checkpoints
        if not isinstance(store, Checkpoints):
            origin = {"xgb_model": hashlib.sha256(earlier_bytes).hexdigest()}
            store = Checkpoints(os.fspath(store) if store else None, member)
            store.open(comparable({**params, **arguments, **origin}))
        earlier = xgboost.Booster(model_file=bytearray(earlier_bytes)) if earlier_bytes else None
        earlier_features = model.features_of(earlier) if earlier else []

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
        keeper = Keeper(member, store.resume(fingerprint(world, shards, features)), store.write)
        binned = None
        # The splits so far need not fall on the edges of new bins.
        if can_be_binned(params) and not earlier and _has_same_bins(world, keeper.latest):
            binned = Binned(world, shards.pop(TRAINING), features, params)
            if member.recovers and not has_gpu_driver():
                binned.build_ahead()  # Here, it outlives the attempts.

        own_callbacks = CallbackStates(callbacks or [])
        logs = [LogLines(int(verbose_eval))] if verbose_eval and world.rank == 0 else []
        fit = Fit(
            params,
            shards,
            binned,
            features,
            evaluated,
            num_boost_round,
            earlier,
            obj,
            custom_metric,
            EarlyStopping(early_stopping_rounds, maximize) if early_stopping_rounds else None,
            own_callbacks,
            logs,
            frees_shards=not member.recovers,
        )
        result = supervise(member, keeper, fit)
        state = State.decode(result)
        if store is not checkpoints:
            store.finish(Snapshot(state.done, result))

        own_callbacks.restore(state.callbacks)
        member.status.update(**state.progress())
        booster = state.booster()
        _store_features(world, booster, features)
        if evals_result is not None:
            evals_result.update(state.history)
        return booster.reset()


def _has_same_bins(world: World, stored: Snapshot | None) -> bool:
    return world.decide(lambda: not stored or State.decode(stored.state).binned_on == world.size)


def _name_data_sets(load: Loader, evals: Sequence[tuple[Loader, str]]) -> dict[Loader, str]:
    """Each function is called once, however often it appears."""
    names = {load: TRAINING}
    for loader, name in [(load, TRAINING), *evals]:
        if not callable(loader):
            raise XgbctlError(
                f"the {name} data must be given as a function that loads this rank's rows, "
                f"not as a {type(loader).__name__}"
            )
        names.setdefault(loader, repr(name))
    if len({name for _, name in evals}) < len(evals):
        raise XgbctlError("two of the evals have the same name")
    return names


def _read_earlier_model(source: EarlierModel | None) -> bytes:
    if isinstance(source, bytearray) and not source:
        raise XgbctlError("xgb_model is empty")  # XGBoost would abort the process
    return b"" if source is None else bytes(xgboost.Booster(model_file=source).save_raw())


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
