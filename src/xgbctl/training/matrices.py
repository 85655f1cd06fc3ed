"""XGBoost's matrices. Building one is a collective call, so all ranks build the same ones."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse
import xgboost

from xgbctl.runtime.world import World
from xgbctl.training.bins import VALUES_PER_BIN, summarize
from xgbctl.training.features import Feature, dense
from xgbctl.training.parameters import Parameters
from xgbctl.training.shard import Shard

_CELLS_PER_SLICE = 2**20
_FEWEST_ROWS_PER_SLICE = 2**12


def can_be_binned(parameters: Parameters) -> bool:
    """Whether the booster can do with bins, one byte a cell, and never needs the values."""
    return (
        parameters.get("booster") != "gblinear"
        and parameters.get("tree_method", "auto") in ("auto", "hist")
        and "updater" not in parameters
    )


def binned_matrix(
    world: World, shard: Shard, features: Sequence[Feature], parameters: Parameters
) -> xgboost.DMatrix:
    max_bin = int(parameters.get("max_bin", 256))

    def build(rows: Shard, bins: xgboost.DMatrix | None) -> xgboost.DMatrix:
        return xgboost.QuantileDMatrix(
            _Slices(rows, features),
            ref=bins,
            max_bin=max_bin,
            nthread=parameters["nthread"],
            enable_categorical=True,
        )

    bins = None
    large = sum(world.allgather(shard.rows)) > 2 * VALUES_PER_BIN * max_bin
    # A summary has no rows left that weights could belong to.
    if large and shard.weight is None and not scipy.sparse.issparse(shard.data):
        bins = build(Shard(summarize(world, shard.data, max_bin)), None)
    matrix = build(shard, bins)
    matrix.set_info(**shard.matrix_info())
    return matrix


def exact_matrix(
    shard: Shard, features: Sequence[Feature], parameters: Parameters
) -> xgboost.DMatrix:
    """For evaluation too: bins would merge a category that training lacks with its neighbour."""
    return xgboost.DMatrix(
        _values(shard.data),
        **shard.matrix_info(),
        **_description(features),
        nthread=parameters["nthread"],
        enable_categorical=True,
    )


class _Slices(xgboost.DataIter):
    """Feeds a table a slice at a time, so that it never exists as one array beside the table."""

    def __init__(self, shard: Shard, features: Sequence[Feature]) -> None:
        super().__init__()
        self._shard = shard
        self._description = _description(features)
        self._step = max(_FEWEST_ROWS_PER_SLICE, _CELLS_PER_SLICE // max(1, shard.data.shape[1]))
        self._start = 0

    def reset(self) -> None:
        self._start = 0

    def next(self, input_data: Callable[..., None]) -> bool:
        shard = self._shard
        # XGBoost needs one slice even of no rows.
        if self._start >= max(1, shard.rows):
            return False
        rows = slice(self._start, self._start + self._step)
        # Rows' weights shape the bins.
        weight = None if shard.weight is None else shard.weight[rows]
        input_data(data=_values(shard.data[rows]), weight=weight, **self._description)
        self._start = rows.stop
        return True


def _values(data: Any) -> Any:
    if isinstance(data, pa.Table):
        return dense(data)
    return np.asarray(data, np.float32) if isinstance(data, np.ndarray) else data


def _description(features: Sequence[Feature]) -> dict[str, Any]:
    if not features:
        return {}
    return {
        "feature_names": [feature.model_name for feature in features],
        "feature_types": ["c" if feature.categories else "float" for feature in features],
    }
