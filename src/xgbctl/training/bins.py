"""A small stand-in for a large table, from which XGBoost picks the same bins several times faster.

A random sample of rows would miss a rare category, a rare value or a mostly empty column. This
sorts each column instead, which is far quicker than XGBoost's sketch, and takes values at even
steps: through all values, for the quantiles, and through the distinct ones, for the rare.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from xgbctl.runtime.world import World
from xgbctl.training.columns import Array
from xgbctl.training.features import dense

# Over all ranks. A bin's edge is then off by under 2% of the bin's rows.
VALUES_PER_BIN = 64


def summarize(world: World, data: pa.Table | Array, max_bin: int) -> Array:
    """This rank's part of the stand-in. Its columns are unrelated, and padded with NaN."""
    present = [int(np.count_nonzero(~np.isnan(column))) for column in _columns(data)]
    # One step for all ranks, so that each has a say in proportion to its values.
    steps = np.sum(world.allgather(present), axis=0) // (VALUES_PER_BIN * max_bin) + 1
    samples = [
        _sample(np.sort(column)[:count], step, max_bin)
        for column, count, step in zip(_columns(data), present, steps, strict=True)
    ]
    summary = np.full((max(map(len, samples)), len(samples)), np.nan, np.float32)
    for place, sample in enumerate(samples):
        summary[: len(sample), place] = sample
    return summary


def _sample(ordered: Array, step: int, max_bin: int) -> Array:
    if step == 1 or not len(ordered):
        return ordered
    distinct = ordered[np.append(True, ordered[1:] != ordered[:-1])]
    # This takes in both ends. XGBoost gives a bin to every category up to the highest code.
    spread = np.linspace(0, len(distinct) - 1, min(len(distinct), max_bin)).round().astype(int)
    return np.concatenate([ordered[step // 2 :: step], distinct[spread]])


def _columns(data: pa.Table | Array) -> Iterator[Array]:
    for place in range(data.shape[1]):
        if isinstance(data, pa.Table):
            yield dense(data.select([place])).ravel()
        else:
            yield data[:, place].astype(np.float32)
