"""Freeing each slice of the rows as soon as XGBoost has binned it.

This saves holding the rows and their bins together, which is a quarter more memory at the peak.

It relies on something that is not XGBoost's API. Given the bins, XGBoost reads the slices three
times: to count the values, to bin them, and to see which are missing. So after the second reading
we keep only where the gaps are, and in the third we give zeros in place of the values. A release
that used the values then would train a wrong model with no error. `is_safe` therefore tries this on
a small table first, and if it fails, the caller keeps the rows until the matrix is built.
"""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import xgboost

from xgbctl.errors import XgbctlError
from xgbctl.model.encoder import Feature
from xgbctl.runtime.collective.communicator import alone
from xgbctl.tables.columns import Array
from xgbctl.training.dataset.shard import Shard
from xgbctl.training.dataset.slices import Slices, for_xgboost

_READINGS_OF_VALUES = 2
_SLICES_PER_RELEASE = 32
_TRIAL_BINS = 16


class FreeingSlices(Slices):
    """For a table or a dense array, to be binned once with given bins."""

    def __init__(
        self, shard: Shard, features: Sequence[Feature], readings: int = _READINGS_OF_VALUES
    ) -> None:
        super().__init__(shard, features)
        self._slices: list[Any] = [shard.data[rows] for rows in self._rows]
        self._data = None
        self._readings_left = [readings] * len(self._slices)

    def _values(self, place: int) -> Any:
        self._readings_left[place] -= 1
        left = self._readings_left[place]
        if left < -1:
            raise XgbctlError(f"XGBoost {xgboost.__version__} read the rows more often than known")
        if left == -1:
            return self._slices[place].among_zeros()
        values = for_xgboost(self._slices[place])
        if left == 0:
            self._slices[place] = _Gaps(values)
            if (place + 1) % _SLICES_PER_RELEASE == 0:
                pa.default_memory_pool().release_unused()
        return values


class _Gaps:
    """Where a slice's values were missing, in one bit each."""

    def __init__(self, values: Array) -> None:
        self._shape, self._bits = values.shape, np.packbits(np.isnan(values))

    def among_zeros(self) -> Array:
        values = np.zeros(self._shape, np.float32)
        if self._bits.any():
            values.reshape(-1)[np.unpackbits(self._bits, count=values.size).view(bool)] = np.nan
        return values


@functools.cache
def is_safe(readings: int = _READINGS_OF_VALUES) -> bool:
    """Whether the installed XGBoost grows the same trees from freed slices as from plain ones."""
    try:
        # XGBoost stores full columns, columns with gaps and mostly empty ones in different ways.
        return all(
            alone(functools.partial(_gives_the_same_trees, percent, readings))
            for percent in ([0, 0, 0], [0, 20, 90])
        )
    except XgbctlError:
        return False


def _gives_the_same_trees(percent_missing: list[int], readings: int) -> bool:
    places = np.arange(200)[:, np.newaxis]
    values = (places * [3, 5, 7] % 11).astype(np.float32)
    values[places * [7, 13, 17] % 100 < percent_missing] = np.nan
    shard = Shard(values, np.nan_to_num(values, nan=20).sum(axis=1))
    features = [Feature("c", "c", list("abcdefghijk")), Feature("x", "x"), Feature("y", "y")]
    plain = Slices(shard, features).binned(_TRIAL_BINS, 1, None)
    freed = FreeingSlices(shard, features, readings).binned(_TRIAL_BINS, 1, plain)
    parameters = {"max_bin": _TRIAL_BINS, "nthread": 1}
    first, second = (xgboost.train(parameters, one, 1).save_raw() for one in (plain, freed))
    return first == second
