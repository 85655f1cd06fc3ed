"""XGBoost's matrices.

Inside XGBoost's group, building one is a collective call, so all ranks build the same ones. Only a
matrix whose bins the ranks have agreed on may be built outside it, and kept through a recovery.
"""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse
import xgboost

from xgbctl.runtime.world import World
from xgbctl.training.bins import VALUES_PER_BIN, stand_in
from xgbctl.training.features import Feature, dense
from xgbctl.training.parameters import threads_of
from xgbctl.training.shard import Shard

_CELLS_PER_SLICE = 2**18
# No power of two, which would crowd all columns into the same few lines of the CPU's cache.
_FEWEST_ROWS_PER_SLICE = 4000


def can_be_binned(given: Mapping[str, Any]) -> bool:
    """Whether the booster can do with bins, one byte a cell, and never needs the values."""
    return (
        given.get("booster") != "gblinear"
        and given.get("tree_method") in (None, "auto", "hist")
        and given.get("updater") is None
    )


class Binned:
    """The training matrix. All ranks make this together."""

    def __init__(
        self, world: World, shard: Shard, features: Sequence[Feature], given: Mapping[str, Any]
    ) -> None:
        self.shard = shard
        self._features = features
        self._max_bin = int(given.get("max_bin") or 256)
        self._threads = threads_of(world, given)
        self._stand_in: Shard | None = None
        self._matrix: xgboost.DMatrix | None = None
        large = sum(world.allgather(shard.rows)) > 2 * VALUES_PER_BIN * self._max_bin
        large &= self._max_bin > 1  # XGBoost will refuse that, in its own words.
        # A stand-in has no rows left that weights could belong to.
        if large and shard.weight is None and not scipy.sparse.issparse(shard.data):
            self._stand_in = Shard(stand_in(world, shard.data, self._max_bin))

    def build_ahead(self) -> None:
        """Outside XGBoost's group, if the bins are agreed."""
        if self._stand_in:
            self._matrix = self._build(self.shard, self._build(self._stand_in, None))
            self._stand_in = None
            self.let_values_go()

    def let_values_go(self) -> None:
        self.shard = dataclasses.replace(self.shard, data=np.empty((self.shard.rows, 0)))
        pa.default_memory_pool().release_unused()

    def matrix(self) -> xgboost.DMatrix:
        """Inside the group, and after `build_ahead`."""
        return self._matrix or self._build(self.shard, None)

    def _build(self, shard: Shard, bins: xgboost.DMatrix | None) -> xgboost.DMatrix:
        matrix = xgboost.QuantileDMatrix(
            _Slices(shard, self._features),
            ref=bins,
            max_bin=self._max_bin,
            nthread=self._threads,
            enable_categorical=True,
        )
        matrix.set_info(**shard.matrix_info())
        return matrix


def exact_matrix(shard: Shard, features: Sequence[Feature], threads: int) -> xgboost.DMatrix:
    """For evaluation too: bins would merge a category that training lacks with its neighbour."""
    return xgboost.DMatrix(
        _values(shard.data),
        **shard.matrix_info(),
        **_description(features),
        nthread=threads,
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
