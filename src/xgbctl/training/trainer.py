"""`xgbctl train`: load the shards, call `xgbctl.train`, and publish the model."""

import contextlib
import hashlib
import json
import math
import sys
import time
from collections import defaultdict
from typing import Any

import msgspec
import numpy as np
import xgboost
from xgboost.core import XGBoostError

from xgbctl.errors import XgbctlError
from xgbctl.runtime.member import Member
from xgbctl.runtime.world import World
from xgbctl.training import model_folder, progress, report
from xgbctl.training.boosting import Loader, train
from xgbctl.training.checkpoints import Checkpoints
from xgbctl.training.evaluation import only_means_over_rows
from xgbctl.training.loading import Loaded, load_shards
from xgbctl.training.model import renamed_in
from xgbctl.training.model_folder import Metrics
from xgbctl.training.options import TrainOptions
from xgbctl.training.parameters import Parameters, comparable, negatives_per_positive, require_same
from xgbctl.training.state import History
from xgbctl.training.storage import Location, locate

_MOST_NAMES_SHOWN = 20


def train_on_table(member: Member, options: TrainOptions) -> None:
    job_uid = member.placement.job_uid
    if not job_uid:
        member.meet()  # So that all ranks hear of it, if the output cannot be reached.
    checkpoints = Checkpoints(
        options.output and f"{options.output.rstrip('/')}/{model_folder.CHECKPOINTS}",
        member,
        options.overwrite,
    )
    # Only rank 0 needs to reach the output.
    folder = locate(options.output) if options.output and member.placement.rank == 0 else None
    # The master before us may have published the model, and the workers may have left since.
    metrics = model_folder.made_by(job_uid, folder) or _train(member, options, folder, checkpoints)
    if metrics:
        _conclude(member, metrics, checkpoints, options)


def _train(
    member: Member, options: TrainOptions, folder: Location | None, checkpoints: Checkpoints
) -> Metrics | None:
    """What was published, on rank 0."""
    started, job_uid = time.monotonic(), member.placement.job_uid
    world = member.meet()
    found = model_folder.completion(folder) if folder else b""
    # That master may have lived on for a moment after it was replaced.
    if metrics := model_folder.made_by(job_uid, folder):
        return metrics
    if folder:
        model_folder.check_output(folder, options.overwrite, options.allow_ephemeral_output)
    not_shared = ("parameters", "output", "overwrite", "allow_ephemeral_output")
    shared = {name: value for name, value in vars(options).items() if name not in not_shared}
    require_same(world, shared)
    require_same(world, options.parameters)

    member.status.update(phase="Loading", rounds=options.rounds)
    sources = [source for source in (options.data, options.valid) if source]
    files = checkpoints.open(comparable(shared | options.parameters), sources)
    loaded = load_shards(world, options, files)
    rows = {name: world.allgather(shard.rows) for name, shard in loaded.shards.items()}
    parameters = options.parameters | {"objective": loaded.task.objective}
    if loaded.task.classes and loaded.task.objective.startswith("multi:"):
        parameters["num_class"] = len(loaded.task.classes)
    if parameters.get("scale_pos_weight") == "auto":
        # Here rather than in `train`, so that metrics.json has the number.
        parameters["scale_pos_weight"] = negatives_per_positive(world, loaded.shards["train"])
    if world.rank == 0:
        _introduce(loaded, rows)

    booster, history = _boost(world, options, parameters, loaded, checkpoints)
    if world.rank != 0:
        return None
    member.status.update(phase="Publishing")
    metrics = _describe(options, parameters, loaded, booster, history, rows, started)
    metrics.job_uid = job_uid
    if folder:
        try:
            _publish(world, folder, found, booster, metrics, options.overwrite)
        except XgbctlError:
            if published := model_folder.made_by(job_uid, folder):
                return published
            raise
    return metrics


def _describe(
    options: TrainOptions,
    parameters: Parameters,
    loaded: Loaded,
    booster: xgboost.Booster,
    history: History,
    rows: dict[str, list[int]],
    started: float,
) -> Metrics:
    learner = json.loads(booster.save_config())["learner"]
    # A linear model does not count its rounds.
    trained = max((len(scores) for one in history.values() for scores in one.values()), default=0)
    kept = booster.best_iteration + 1 if options.early_stopping else options.rounds
    return Metrics(
        model_sha256=hashlib.sha256(booster.save_raw()).hexdigest(),
        xgboost_version=xgboost.__version__,
        data=options.data,
        label=options.label,
        objective=loaded.task.objective,
        classes=loaded.task.classes,
        rounds=kept,
        rounds_trained=trained or kept,
        final={
            name: {metric: scores[kept - 1] for metric, scores in one.items()}
            for name, one in history.items()
        },
        parameters=parameters,
        rows={name: sum(counts) for name, counts in rows.items()},
        rows_per_rank=np.sum(list(rows.values()), axis=0).tolist(),
        threads=int(learner["generic_param"]["nthread"]),
        device=learner["generic_param"]["device"],
        seconds=round(time.monotonic() - started, 3),
        features=loaded.features,
        renamed=renamed_in(booster),
        importance=_importance(booster, list(loaded.features)),
        history=history,
    )


def _publish(
    world: World,
    folder: Location,
    found: bytes,
    booster: xgboost.Booster,
    metrics: Metrics,
    overwrite: bool,
) -> None:
    def check() -> None:
        # A master that was cut off may not know yet that another has taken its place.
        world.check()
        if model_folder.completion(folder) != found:
            raise XgbctlError(f"another run has put its model in {folder} since this one began")

    files = {
        model_folder.MODEL: bytes(booster.save_raw()),
        model_folder.REPORT: report.render(metrics).encode(errors="replace"),
        model_folder.METRICS: msgspec.json.format(msgspec.json.encode(metrics)) + b"\n",
    }
    model_folder.publish(folder, files, overwrite, check)


def _boost(
    world: World,
    options: TrainOptions,
    parameters: Parameters,
    loaded: Loaded,
    checkpoints: Checkpoints,
) -> tuple[xgboost.Booster, History]:
    def loader(name: str) -> Loader:
        # Handing the shard over lets `train` free it once its matrix is built.
        return lambda _: loaded.shards.pop(name)

    load = loader("train")
    evals = [(load, "train")]
    if "valid" in loaded.shards:
        # An AUC of the training set would mean sorting all of it on rank 0, every round.
        evals = evals if only_means_over_rows(parameters) else []
        evals.append((loader("valid"), "valid"))
    history: History = {}
    with contextlib.ExitStack() as stack:
        bars = []
        if world.rank == 0 and sys.stdout.isatty():
            bars.append(stack.enter_context(contextlib.closing(progress.Bar(options.rounds))))
        booster = train(
            parameters,
            load,
            options.rounds,
            evals=evals,
            early_stopping_rounds=options.early_stopping,
            evals_result=history,
            verbose_eval=not bars,
            callbacks=bars,
            checkpoints=checkpoints,
        )
    return booster, history


def _importance(booster: xgboost.Booster, names: list[str]) -> dict[str, dict[str, float]]:
    importance = {}
    for measure in ("total_gain", "gain", "weight", "cover"):
        # Linear models, and trees with several outputs, have only weights.
        with contextlib.suppress(XGBoostError):
            scores: dict[str, Any] = booster.get_score(importance_type=measure)
            importance[measure] = {
                name: float(np.abs(scores.get(model_name, 0)).sum())
                for name, model_name in zip(names, booster.feature_names or [], strict=True)
            }
    return importance


def _introduce(loaded: Loaded, rows: dict[str, list[int]]) -> None:
    counts = " and ".join(f"{sum(counts):,} {name}" for name, counts in rows.items())
    ranks = len(rows["train"])
    print(f"{counts} rows on {ranks} rank{'s' * (ranks > 1)}")
    by_kind = defaultdict(list)
    for name, kind in loaded.features.items():
        by_kind[kind].append(name if name.isprintable() else repr(name))
    for kind, names in by_kind.items():
        more = len(names) - _MOST_NAMES_SHOWN
        listed = ", ".join(names[:_MOST_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")
        print(f"{kind} features: {listed}")
    print(f"objective {loaded.task.objective}, {loaded.task.reason}", flush=True)


def _conclude(
    member: Member, metrics: Metrics, checkpoints: Checkpoints, options: TrainOptions
) -> None:
    checkpoints.clear()
    # JSON has null for a score that is undefined.
    scores = {
        name: math.nan if score is None else score
        for name, score in progress.scores_at(metrics.history, metrics.rounds - 1).items()
    }
    member.status.update(
        **progress.summary(metrics.rounds_trained, scores),
        rounds=options.rounds,
        model=locate(options.output).absolute_name if options.output else "",
        checkpoint_round=None,
        checkpoint_error="",
    )
    outcome = (
        f"model in {options.output}" if options.output else "no --output, so nothing was saved"
    )
    print(f"kept {metrics.rounds} of {metrics.rounds_trained} rounds in {metrics.seconds:.1f} s")
    if sys.stdout.isatty():
        print(", ".join(f"{name} {score:.6g}" for name, score in scores.items()))
    else:
        # A tuner that takes the latest value gets that of the model that was kept.
        print(progress.log_line(metrics.rounds, scores))
    print(outcome, flush=True)
