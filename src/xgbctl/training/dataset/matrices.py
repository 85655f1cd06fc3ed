"""A Dataset's rows, and the matrices that XGBoost makes of them.

Inside XGBoost's collective, building a matrix is a call that all ranks make together. After a loss,
a replacement has to build its own, so the survivors must build theirs again too. The exception is a
matrix whose bins the ranks have agreed on beforehand. That is built outside the collective, and can
be kept through a recovery.
"""

import dataclasses
import threading
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import xgboost

from xgbctl.errors import XgbctlError
from xgbctl.model.encoder import Feature
from xgbctl.runtime.group.world import World
from xgbctl.tables.columns import Array
from xgbctl.training.dataset import bins, freeing
from xgbctl.training.dataset.shard import TRAINING, Shard
from xgbctl.training.dataset.slices import Slices, description, for_xgboost


class Matrices:
    """Wherever `max_bin` is None, the training matrix holds exact values instead of bins."""

    def __init__(
        self, shards: dict[str, Shard], features: Sequence[Feature], keep_rows: bool
    ) -> None:
        self._shards = shards
        self._features = features
        self._keep_rows = keep_rows
        self._freed: set[str] = set()
        # By max_bin. None where XGBoost is to find the bins itself.
        self._stand_ins: dict[int, Array | None] = {}
        # By data set and max_bin.
        self._kept: dict[tuple[str, int | None], xgboost.DMatrix] = {}
        self._building = threading.Lock()

    def labels(self, name: str) -> Shard:
        """A data set's labels, weights and groups, with no features."""
        shard = self._shards[name]
        return dataclasses.replace(shard, data=np.empty((shard.rows, 0)))

    def agree_on_bins(self, world: World, max_bin: int) -> None:
        """All ranks call this before they build a matrix with that many bins."""
        if max_bin not in self._stand_ins:
            self._stand_ins[max_bin] = bins.stand_in_if_quicker(
                world, self._rows(TRAINING), max_bin
            )

    def build_ahead(self, max_bin: int, threads: int) -> None:
        """Build the training matrix outside the collective, if its bins are agreed."""
        # An attempt on a thread cannot be killed, and may still be here when the next begins.
        with self._building:
            if (stand_in := self._stand_ins[max_bin]) is None:
                return
            agreed = Slices(Shard(stand_in), self._features).binned(max_bin, threads, None)
            kind = Slices if self._keep_rows or not freeing.is_safe() else freeing.FreeingSlices
            slices = kind(self._rows(TRAINING), self._features)
            self._free([TRAINING])
            self._kept[TRAINING, max_bin] = slices.binned(max_bin, threads, agreed)
            self._stand_ins[max_bin] = None
            del slices
            pa.default_memory_pool().release_unused()

    def build(
        self, names: Iterable[str], max_bin: int | None, threads: int, keep: bool
    ) -> dict[str, xgboost.DMatrix]:
        """Inside the collective. Give `keep` only if no rank will ever be replaced."""
        # Other data sets are exact: bins would merge a category that training lacks with the next.
        keys = {name: (name, max_bin if name == TRAINING else None) for name in names}
        built = {key: self._kept.get(key) or self._build(*key, threads) for key in keys.values()}
        if keep:
            self._kept |= built
            self._free(keys)
        return {name: built[key] for name, key in keys.items()}

    def _build(self, name: str, max_bin: int | None, threads: int) -> xgboost.DMatrix:
        shard = self._rows(name)
        if max_bin is not None:
            return Slices(shard, self._features).binned(max_bin, threads, None)
        return xgboost.DMatrix(
            for_xgboost(shard.data),
            **shard.matrix_info(),
            **description(self._features),
            nthread=threads,
            enable_categorical=True,
        )

    def _rows(self, name: str) -> Shard:
        if name in self._freed:
            raise XgbctlError(
                f"the {name} rows were freed after an earlier fit, and this one needs other bins "
                "or the values themselves: prepare the data with keep_rows=True"
            )
        return self._shards[name]

    def _free(self, names: Iterable[str]) -> None:
        if not self._keep_rows:
            for name in names:
                self._shards[name] = self.labels(name)
                self._freed.add(name)
            pa.default_memory_pool().release_unused()
