"""The training matrix of a large table, which is built in slices from a stand-in's bins."""

import numpy as np
import pyarrow as pa
import pytest
import xgboost

from xgbctl.runtime.world import World
from xgbctl.training import matrices
from xgbctl.training.bins import stand_in
from xgbctl.training.features import Feature
from xgbctl.training.shard import Shard

ROWS, COLUMNS = 30_001, 71
FEATURES = [Feature("c", "c", list("abcde"))] + [
    Feature(f"x{place}", f"x{place}") for place in range(1, COLUMNS)
]


def table_of(values):
    """In many chunks, each with memory of its own, as a file's are read."""
    names = [feature.name for feature in FEATURES]
    parts = np.array_split(values, 17)
    return pa.concat_tables(pa.table(list(part.T), names) for part in parts)


def trees(matrix):
    booster = xgboost.train({"nthread": 1}, matrix, 5)
    return booster.get_dump(with_stats=True)


@pytest.mark.parametrize("gaps", ["none", "in the last row", "everywhere"])
def test_the_matrix_is_what_xgboost_makes_of_the_whole_array(gaps):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(ROWS, COLUMNS)).astype(np.float32)
    values[:, 0] = rng.integers(5, size=ROWS)
    if gaps == "everywhere":
        # From full columns to those that XGBoost stores as sparse.
        values[rng.random(values.shape) < np.linspace(0.01, 0.95, COLUMNS)] = np.nan
    values[-1, 1] = 0 if gaps == "none" else np.nan
    label = np.nan_to_num(values[:, [0, 1, 40, 65, 70]], nan=2).sum(axis=1)

    binned = matrices.Binned(World(0, 1), Shard(table_of(values), label), FEATURES, {})
    binned.build_ahead()

    names = [feature.name for feature in FEATURES]
    kinds = {"feature_names": names, "feature_types": ["c"] + ["float"] * (COLUMNS - 1)}
    bins = xgboost.QuantileDMatrix(stand_in(World(0, 1), values, 256), **kinds)
    assert trees(binned.matrix()) == trees(
        xgboost.QuantileDMatrix(values, label, ref=bins, **kinds)
    )


def test_each_column_of_a_wide_stand_in_has_its_own_values():
    values = np.random.default_rng(0).random((ROWS, 150), np.float32) + np.arange(150)
    rows = stand_in(World(0, 1), values.astype(np.float32), 256)
    np.testing.assert_allclose(np.nanmedian(rows, axis=0), np.arange(150) + 0.5, atol=0.05)


@pytest.mark.skipif(not matrices._LAST_READING_OF_VALUES, reason="an XGBoost that is not known")
def test_the_rows_are_freed_as_their_bins_take_their_place(monkeypatch):
    before = pa.total_allocated_bytes()
    values = np.random.default_rng(0).random((ROWS, COLUMNS), np.float32)
    values[:, 0] = 0
    binned = matrices.Binned(World(0, 1), Shard(table_of(values), values[:, 1]), FEATURES, {})
    held, real = [], matrices._Slices.next

    def noting(*arguments):
        held.append((pa.total_allocated_bytes() - before) / values.nbytes)
        return real(*arguments)

    monkeypatch.setattr(matrices._Slices, "next", noting)
    binned.build_ahead()
    assert held[0] > 0.99
    assert any(0.3 < share < 0.7 for share in held)
    assert held[-1] < 0.01
