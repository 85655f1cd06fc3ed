"""From a label column to an objective, classes and the numbers that XGBoost learns."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from xgbctl.errors import XgbctlError
from xgbctl.model.encoder import codes
from xgbctl.runtime.group.world import World
from xgbctl.tables.columns import Array, ColumnKind, first_true
from xgbctl.training.objectives import Parameters

Classes: TypeAlias = list[str] | list[bool] | list[int]

MOST_INFERRED_CLASSES = 20
# Each class has a tree in every round, and a gradient for every row.
MOST_CLASSES = 1000


@dataclass(frozen=True)
class Task:
    objective: str
    reason: str
    # In the order of their codes. None if the label is a quantity.
    classes: Classes | None = None

    def parameters(self) -> Parameters:
        """What XGBoost must be told of it."""
        if self.classes and self.objective.startswith("multi:"):
            return {"objective": self.objective, "num_class": len(self.classes)}
        return {"objective": self.objective}

    def encode(self, labels: pa.ChunkedArray, what: str) -> Array:
        if self.classes is None:
            return np.asarray(labels, np.float32)
        if pa.types.is_dictionary(labels.type):
            coded = codes(labels.chunks, pa.array(map(str, self.classes), pa.string()))
        else:
            coded = pc.index_in(labels, pa.array(np.array(self.classes, float)))
        numbers = np.asarray(coded, np.float32)
        if (row := first_true(np.isnan(numbers))) is not None:
            raise XgbctlError(f"{what} has the label {labels[row].as_py()!r}, which training lacks")
        return numbers


def choose_task(
    world: World,
    column: str,
    kind: ColumnKind,
    labels: pa.ChunkedArray,
    given: Parameters,
    ranking: bool,
) -> Task:
    """`labels` are this rank's: dictionary-encoded text, or else float64."""
    own = labels.cast(pa.string()) if kind == "category" else labels
    values = sorted(set().union(*world.allgather(own.unique()[: MOST_CLASSES + 1].to_pylist())))
    classes = _as_classes(kind, values)
    if "objective" in given:
        objective, reason = given["objective"], "as given"
    elif "num_class" in given:
        objective, reason = "multi:softprob", "since num_class is given"
    elif ranking:
        objective, reason = "rank:ndcg", "since the rows come in groups"
    else:
        return _infer(column, kind, classes)
    if not objective.startswith(("binary:", "multi:")):
        if kind == "category":
            raise XgbctlError(f"{objective} needs numbers, but the label {column!r} is text")
        return Task(objective, reason)
    if classes is None:
        if objective.startswith("binary:logi") and 0 <= values[0] <= values[-1] <= 1:
            return Task(objective, reason)  # the labels are probabilities
        raise XgbctlError(f"{objective} needs classes, but the label {column!r} has fractions")
    if "num_class" in given:
        classes = _with_count(column, kind, classes, int(given["num_class"]))
    _check_count(column, classes, most=2 if objective.startswith("binary:") else MOST_CLASSES)
    return Task(objective, reason, classes)


def _as_classes(kind: ColumnKind, values: list[Any]) -> Classes | None:
    if kind == "category":
        return values
    if kind == "boolean":
        return [bool(value) for value in values]
    return [int(value) for value in values] if all(map(float.is_integer, values)) else None


def _infer(column: str, kind: ColumnKind, classes: Classes | None) -> Task:
    if kind in ("number", "date") and not (
        classes and len(classes) <= MOST_INFERRED_CLASSES and classes == list(range(len(classes)))
    ):
        return Task("reg:squarederror", f"since the label {column!r} is a quantity")
    assert classes is not None
    _check_count(column, classes, MOST_CLASSES)
    objective = "binary:logistic" if len(classes) == 2 else "multi:softprob"
    return Task(objective, f"since the label {column!r} has {len(classes)} classes", classes)


def _with_count(column: str, kind: ColumnKind, classes: Classes, count: int) -> Classes:
    if kind == "number" and set(classes) <= set(range(min(count, MOST_CLASSES + 1))):
        return list(range(min(count, MOST_CLASSES + 1)))
    if count != len(classes):
        raise XgbctlError(f"num_class is {count}, but {column!r} has {len(classes)} classes")
    return classes


def _check_count(column: str, classes: Classes, most: int) -> None:
    if len(classes) == 1:
        raise XgbctlError(f"the label {column!r} is {classes[0]!r} in every row: nothing to learn")
    if len(classes) > most:
        some = ", ".join(map(repr, classes[:5]))
        raise XgbctlError(f"the label {column!r} has more than {most} classes ({some}, ...)")
