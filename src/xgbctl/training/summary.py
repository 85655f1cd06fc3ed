"""What `xgbctl train` says about a run: in metrics.json, in its log, and in the job's status."""

import hashlib
import math
import sys
from collections import defaultdict

import numpy as np
import xgboost

from xgbctl.model.dictionaries import renamed_in
from xgbctl.model.metrics import Metrics
from xgbctl.model.model import Model
from xgbctl.runtime.process.progress import ProgressBoard
from xgbctl.storage.location import locate
from xgbctl.training.boost import display
from xgbctl.training.boost.evaluation import only_means_over_rows
from xgbctl.training.boost.settings import FitSettings
from xgbctl.training.dataset.dataset import Dataset
from xgbctl.training.dataset.from_files import TableSource
from xgbctl.training.dataset.shard import TRAINING, VALIDATION
from xgbctl.training.objectives import Parameters

_SHOWN_AS = {TRAINING: "train", VALIDATION: "valid"}
_MOST_NAMES_SHOWN = 20


def scored_sets(dataset: Dataset, parameters: Parameters) -> dict[str, str]:
    """The data sets whose scores are logged, as `FitSettings.evaluated`."""
    names = list(dataset.rows)
    if VALIDATION in names and not only_means_over_rows(parameters):
        # An AUC of the training set would mean sorting all of it on rank 0, every round.
        names.remove(TRAINING)
    return {_SHOWN_AS[name]: name for name in names}


def introduce(dataset: Dataset) -> None:
    assert dataset.task
    counts = " and ".join(f"{sum(rows):,} {_SHOWN_AS[name]}" for name, rows in dataset.rows.items())
    ranks = len(dataset.rows[TRAINING])
    print(f"{counts} rows on {ranks} rank{'s' * (ranks > 1)}")
    by_kind = defaultdict(list)
    for name, kind in dataset.encoder.kinds.items():
        by_kind[kind].append(name if name.isprintable() else repr(name))
    for kind, names in by_kind.items():
        more = len(names) - _MOST_NAMES_SHOWN
        listed = ", ".join(names[:_MOST_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")
        print(f"{kind} features: {listed}")
    print(f"objective {dataset.task.objective}, {dataset.task.reason}", flush=True)


def record(
    model: Model,
    dataset: Dataset,
    source: TableSource,
    settings: FitSettings,
    job_uid: str,
    seconds: float,
) -> Metrics:
    booster, history = model.booster, model.history
    # The history is counted, because a linear model does not count its rounds.
    trained = max((len(scores) for one in history.values() for scores in one.values()), default=0)
    kept = booster.best_iteration + 1 if settings.early_stopping_rounds else settings.rounds
    return Metrics(
        model_sha256=hashlib.sha256(booster.save_raw()).hexdigest(),
        job_uid=job_uid,
        xgboost_version=xgboost.__version__,
        data=source.data,
        label=source.label,
        objective=model.objective,
        classes=model.classes,
        rounds=kept,
        rounds_trained=trained or kept,
        final={
            name: {metric: scores[kept - 1] for metric, scores in one.items()}
            for name, one in history.items()
        },
        parameters=dict(settings.parameters),
        rows={_SHOWN_AS[name]: sum(rows) for name, rows in dataset.rows.items()},
        rows_per_rank=np.sum(list(dataset.rows.values()), axis=0).tolist(),
        threads=int(model.learner["generic_param"]["nthread"]),
        device=model.learner["generic_param"]["device"],
        seconds=round(seconds, 3),
        features=model.encoder.kinds,
        renamed=renamed_in(booster),
        importance=model.importance(),
        history=history,
    )


def conclude(metrics: Metrics, rounds: int, output: str | None, progress: ProgressBoard) -> None:
    # JSON has null for a score that is undefined.
    scores = {
        name: math.nan if score is None else score
        for name, score in display.scores_at(metrics.history, metrics.rounds - 1).items()
    }
    progress.update(
        **display.summary(metrics.rounds_trained, scores),
        rounds=rounds,
        model=locate(output).absolute_name if output else "",
        checkpoint_round=None,
        checkpoint_error="",
    )
    print(f"kept {metrics.rounds} of {metrics.rounds_trained} rounds in {metrics.seconds:.1f} s")
    if sys.stdout.isatty():
        print(", ".join(f"{name} {score:.6g}" for name, score in scores.items()))
    else:
        # A tuner that takes the latest value gets that of the model that was kept.
        print(display.log_line(metrics.rounds, scores))
    print(f"model in {output}" if output else "no --output, so nothing was saved", flush=True)
