"""The result of `prepare`: one rank's share of the rows, ready for any number of fits."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from xgbctl.model.encoder import Encoder
from xgbctl.tables.columns import ColumnKind
from xgbctl.training.dataset.labels import Task
from xgbctl.training.dataset.matrices import Matrices


@dataclass(frozen=True)
class Loaded:
    """What a source of rows gives to `prepare`."""

    # By the data set's name, a `Shard` or a pair of data and label. The first is `TRAINING`.
    shards: Mapping[str, object]
    # Only a source that has read files knows these two.
    kinds: dict[str, ColumnKind] = field(default_factory=dict)
    task: Task | None = None


@dataclass(frozen=True)
class Dataset:
    encoder: Encoder
    task: Task | None
    # By data set, how many rows each rank has.
    rows: dict[str, list[int]]
    # The same for the same rows, however they are shared among the ranks.
    fingerprint: str
    matrices: Matrices
