"""Feeding rows to XGBoost a slice at a time, so that a table is never copied into one array."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import xgboost

from xgbctl.model.encoder import Feature, dense
from xgbctl.training.dataset.shard import Shard

_CELLS_PER_SLICE = 2**18
# Not a power of two, which would crowd all columns into the same few lines of the CPU's cache.
_FEWEST_ROWS_PER_SLICE = 4000


class Slices(xgboost.DataIter):
    def __init__(self, shard: Shard, features: Sequence[Feature]) -> None:
        super().__init__()
        step = max(_FEWEST_ROWS_PER_SLICE, _CELLS_PER_SLICE // max(1, shard.data.shape[1]))
        # XGBoost needs one slice even if there are no rows.
        self._rows = [slice(start, start + step) for start in range(0, max(1, shard.rows), step)]
        self._data = shard.data
        self._weight = shard.weight
        self._info = shard.matrix_info()
        self._description = description(features)
        self._place = 0

    def binned(self, max_bin: int, threads: int, bins: xgboost.DMatrix | None) -> xgboost.DMatrix:
        """A matrix with the bins of `bins`. With none, XGBoost works them out from these rows."""
        matrix = xgboost.QuantileDMatrix(
            self, ref=bins, max_bin=max_bin, nthread=threads, enable_categorical=True
        )
        matrix.set_info(**self._info)
        return matrix

    def reset(self) -> None:
        self._place = 0

    def next(self, input_data: Callable[..., None]) -> bool:
        if self._place == len(self._rows):
            return False
        # The rows' weights shape the bins.
        weight = None if self._weight is None else self._weight[self._rows[self._place]]
        input_data(data=self._values(self._place), weight=weight, **self._description)
        self._place += 1
        return True

    def _values(self, place: int) -> Any:
        return for_xgboost(self._data[self._rows[place]])


def for_xgboost(data: Any) -> Any:
    if isinstance(data, pa.Table):
        return dense(data)
    return np.asarray(data, np.float32) if isinstance(data, np.ndarray) else data


def description(features: Sequence[Feature]) -> dict[str, Any]:
    """The arguments that tell a matrix its features' names and types."""
    if not features:
        return {}
    return {
        "feature_names": [feature.model_name for feature in features],
        "feature_types": ["c" if feature.categories else "float" for feature in features],
    }
