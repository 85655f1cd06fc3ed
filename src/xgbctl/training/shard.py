"""A rank's rows, as the user's function returns them, and the checks that span all ranks."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse
import xgboost

from xgbctl.errors import XgbctlError
from xgbctl.runtime.world import World
from xgbctl.training.columns import Array, first_true
from xgbctl.training.features import Feature, agree_on_features, encode

PER_ROW = ("label", "weight", "base_margin", "label_lower_bound", "label_upper_bound")


@dataclass(frozen=True)
class Shard:
    """This rank's rows. It may have none.

    `data` is a NumPy array, a SciPy sparse matrix, or a pandas, Polars or Arrow table. The rest are
    as in `xgboost.DMatrix`, with one value for each row. That goes for a ranking's `weight` too,
    which must be the same throughout a group. A group's rows must be next to each other.
    """

    data: Any
    label: Any = None
    weight: Any = None
    qid: Any = None
    base_margin: Any = None
    label_lower_bound: Any = None
    label_upper_bound: Any = None

    @property
    def rows(self) -> int:
        return int(self.data.shape[0])

    def per_row(self) -> dict[str, Array]:
        return {name: value for name in PER_ROW if (value := getattr(self, name)) is not None}

    def group_starts(self) -> Array:
        return np.flatnonzero(np.append(self.rows > 0, self.qid[1:] != self.qid[:-1]))

    def matrix_info(self) -> dict[str, Array]:
        """The arguments of `DMatrix.set_info`."""
        info = self.per_row()
        if self.qid is not None:
            starts = self.group_starts()
            info["group"] = np.diff(starts, append=self.rows)
            if self.weight is not None:
                info["weight"] = self.weight[starts]
        return info


def reconcile(
    world: World, loaded: dict[str, object], earlier: Sequence[Feature]
) -> tuple[dict[str, Shard], list[Feature]]:
    """Check the data sets across ranks, and encode their tables. Arrays have no features."""
    shards = {name: _normalize(name, value) for name, value in loaded.items()}
    layouts = {name: _layout(shard) for name, shard in shards.items()}
    _check_layouts(world.allgather(layouts))
    for name, shard in shards.items():
        if not sum(world.allgather(shard.rows)):
            raise XgbctlError(f"the {name} data has no rows on any rank")
        if shard.qid is not None:
            _check_groups(world, name, shard)
    if not all(isinstance(shard.data, pa.Table) for shard in shards.values()):
        return shards, []
    features = agree_on_features(world, {name: one.data for name, one in shards.items()}, earlier)
    return {
        name: dataclasses.replace(shard, data=encode(shard.data, features))
        for name, shard in shards.items()
    }, features


def _normalize(name: str, loaded: object) -> Shard:
    shard = Shard(*loaded) if isinstance(loaded, tuple) and len(loaded) == 2 else loaded
    if not isinstance(shard, Shard):
        # A matrix that was made outside the group has bins and codes of its own.
        reason = ", which must be built by all ranks together" * isinstance(shard, xgboost.DMatrix)
        raise XgbctlError(
            f"loading the {name} data must return (data, label) or an xgbctl.Shard, "
            f"not a {type(loaded).__name__}{reason}"
        )
    try:
        arrays = {field: np.asarray(value, np.float32) for field, value in shard.per_row().items()}
    except (TypeError, ValueError) as error:
        raise XgbctlError(
            f"the {name} data's labels and weights must be numbers: {error}"
        ) from None
    if shard.qid is not None:
        arrays["qid"] = np.asarray(shard.qid)
    shard = Shard(_normalize_data(shard.data), **arrays)
    if shard.label is None and shard.label_lower_bound is None:
        raise XgbctlError(f"the {name} data has no label")
    for field, values in arrays.items():
        if len(values) != shard.rows:
            raise XgbctlError(f"the {name} data has {shard.rows} rows, its {field} {len(values)}")
    if shard.label is not None and not np.isfinite(shard.label).all():
        row = np.argwhere(~np.isfinite(shard.label))[0][0]
        raise XgbctlError(f"the {name} data's label at index {row} is {shard.label[row]}")
    return shard


def _normalize_data(data: Any) -> Any:
    if scipy.sparse.issparse(data):
        return scipy.sparse.csr_matrix(data)
    if type(data).__module__.partition(".")[0] == "pandas":
        return pa.Table.from_pandas(data.rename(columns=str), preserve_index=False)
    if hasattr(data, "__arrow_c_stream__"):
        return data if isinstance(data, pa.Table) else pa.table(data)
    array = np.asarray(data)
    if array.ndim != 2:
        raise XgbctlError(f"data must have two dimensions, but its shape is {array.shape}")
    return array


def _layout(shard: Shard) -> tuple[str, str]:
    form = "a table"
    if not isinstance(shard.data, pa.Table):
        # To XGBoost, what a sparse matrix leaves out is missing, and a dense one's zeros are not.
        kind = "a sparse matrix" if scipy.sparse.issparse(shard.data) else "an array"
        form = f"{kind} of {shard.data.shape[1]} columns"
    return form, " and ".join(
        name for name in (*PER_ROW, "qid") if getattr(shard, name) is not None
    )


def _check_layouts(ranks: list[dict[str, tuple[str, str]]]) -> None:
    first_name, (first_form, _) = next(iter(ranks[0].items()))
    for rank, layouts in enumerate(ranks):
        for name, (form, fields) in layouts.items():
            if form != first_form:
                raise XgbctlError(
                    f"rank {rank}'s {name} data is {form}, "
                    f"but rank 0's {first_name} data is {first_form}"
                )
            if fields != (expected := ranks[0][name][1]):
                raise XgbctlError(f"rank {rank}'s {name} data has {fields}, rank 0's {expected}")


def _check_groups(world: World, name: str, shard: Shard) -> None:
    starts = shard.group_starts()
    ids = shard.qid[starts].tolist()
    if shard.weight is not None:
        repeated = np.repeat(shard.weight[starts], np.diff(starts, append=shard.rows))
        if (row := first_true(shard.weight != repeated)) is not None:
            raise XgbctlError(f"the {name} data's weights differ within group {shard.qid[row]}")
    owners: dict[object, int] = {}
    for rank, its_ids in enumerate(world.gather(ids)):
        for group in its_ids:
            if group in owners:
                where = f"ranks {owners[group]} and {rank}"
                where = f"two places on rank {rank}" if owners[group] == rank else where
                raise XgbctlError(
                    f"the {name} data has rows of group {group!r} in {where}: "
                    "shard by qid, and keep each group's rows together"
                )
            owners[group] = rank
