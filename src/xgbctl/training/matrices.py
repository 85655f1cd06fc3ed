"""XGBoost's matrices.

Inside XGBoost's group, building one is a collective call, so all ranks build the same ones. Only a
matrix whose bins the ranks have agreed on may be built outside it, and kept through a recovery.
"""

import dataclasses
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse
import xgboost

from xgbctl.runtime.world import World
from xgbctl.training.bins import KEPT_PER_BIN, stand_in
from xgbctl.training.columns import Array
from xgbctl.training.features import Feature, dense
from xgbctl.training.model import XGBOOST_VERSION
from xgbctl.training.parameters import threads_of
from xgbctl.training.shard import Shard

_CELLS_PER_SLICE = 2**18
# No power of two, which would crowd all columns into the same few lines of the CPU's cache.
_FEWEST_ROWS_PER_SLICE = 4000
# Given its bins, XGBoost reads a table three times: to count the values, to bin them, and to see
# which are missing. That is not its API, so it is relied on only in the releases that we test.
_LAST_READING_OF_VALUES = 2 if XGBOOST_VERSION < (3, 5) else None
_SLICES_PER_RELEASE = 32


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
        self._building = threading.Lock()
        large = sum(world.allgather(shard.rows)) > 2 * KEPT_PER_BIN * self._max_bin
        large &= self._max_bin > 1  # XGBoost will refuse that, in its own words.
        # A stand-in has no rows left that weights could belong to.
        if large and shard.weight is None and not scipy.sparse.issparse(shard.data):
            self._stand_in = Shard(stand_in(world, shard.data, self._max_bin))

    def build_ahead(self) -> None:
        """Outside XGBoost's group, if the bins are agreed."""
        # An attempt on a thread cannot be killed, and may still be here when the next begins.
        with self._building:
            if self._stand_in:
                bins = self._build(_Slices(self._stand_in, self._features), None)
                slices = _Slices(self.shard, self._features, _LAST_READING_OF_VALUES)
                self.let_values_go()
                self._matrix, self._stand_in = self._build(slices, bins), None
                pa.default_memory_pool().release_unused()

    def let_values_go(self) -> None:
        self.shard = dataclasses.replace(self.shard, data=np.empty((self.shard.rows, 0)))
        pa.default_memory_pool().release_unused()

    def matrix(self) -> xgboost.DMatrix:
        """Inside the group, and after `build_ahead`."""
        return self._matrix or self._build(_Slices(self.shard, self._features), None)

    def _build(self, slices: "_Slices", bins: xgboost.DMatrix | None) -> xgboost.DMatrix:
        matrix = xgboost.QuantileDMatrix(
            slices,
            ref=bins,
            max_bin=self._max_bin,
            nthread=self._threads,
            enable_categorical=True,
        )
        matrix.set_info(**slices.info)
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
    """Feeds a table a slice at a time, so that it never exists as one array beside the table.

    In the `last_reading` that needs its values, each slice is let go as its bins take its place.
    """

    def __init__(
        self, shard: Shard, features: Sequence[Feature], last_reading: int | None = None
    ) -> None:
        super().__init__()
        self.info = shard.matrix_info()
        self._description = _description(features)
        step = max(_FEWEST_ROWS_PER_SLICE, _CELLS_PER_SLICE // max(1, shard.data.shape[1]))
        # XGBoost needs one slice even of no rows.
        self._rows = [slice(start, start + step) for start in range(0, max(1, shard.rows), step)]
        # Cut ahead only if it is to be let go, since a sparse matrix's slices are copies.
        self._slices = [shard.data[rows] for rows in self._rows] if last_reading else []
        self._whole: Any = None if last_reading else shard.data
        self._weight = shard.weight
        self._last_reading = last_reading
        self._reading, self._place = 1, 0

    def reset(self) -> None:
        self._reading += self._place > 0
        self._place = 0

    def next(self, input_data: Callable[..., None]) -> bool:
        place = self._place
        if place == len(self._rows):
            return False
        rows = self._rows[place]
        values = _values(self._slices[place] if self._slices else self._whole[rows])
        # Rows' weights shape the bins.
        weight = None if self._weight is None else self._weight[rows]
        input_data(data=values, weight=weight, **self._description)
        self._place += 1
        if self._reading == self._last_reading:
            self._slices[place] = _Gaps(values)
            if self._place % _SLICES_PER_RELEASE == 0:
                pa.default_memory_pool().release_unused()
        return True


class _Gaps:
    """Where a slice's values were missing, in a bit each."""

    def __init__(self, values: Array) -> None:
        self._shape, self._bits = values.shape, np.packbits(np.isnan(values))

    def among_zeros(self) -> Array:
        values = np.zeros(self._shape, np.float32)
        if self._bits.any():
            values.reshape(-1)[np.unpackbits(self._bits, count=values.size).view(bool)] = np.nan
        return values


def _values(data: Any) -> Any:
    if isinstance(data, _Gaps):
        return data.among_zeros()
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
