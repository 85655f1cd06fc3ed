"""The training matrix of a large table, which is built in slices from a stand-in's bins."""

import numpy as np
import pyarrow as pa
import pytest
import xgboost

from xgbctl.model.encoder import Feature
from xgbctl.runtime.group.world import World
from xgbctl.training.dataset import freeing
from xgbctl.training.dataset.bins import stand_in
from xgbctl.training.dataset.matrices import Matrices
from xgbctl.training.dataset.shard import TRAINING, Shard
from xgbctl.training.dataset.slices import Slices

ROWS, COLUMNS = 30_001, 71
FEATURES = [Feature("c", "c", list("abcde"))] + [
    Feature(f"x{place}", f"x{place}") for place in range(1, COLUMNS)
]


def table_of(values):
    """In many chunks, each with memory of its own, as a file's are read."""
    names = [feature.name for feature in FEATURES]
    parts = np.array_split(values, 17)
    return pa.concat_tables(pa.table(list(part.T), names) for part in parts)


def matrices_of(values, label):
    matrices = Matrices({TRAINING: Shard(table_of(values), label)}, FEATURES, keep_rows=False)
    matrices.agree_on_bins(World.alone(), 256)
    return matrices


def trees(matrix):
    booster = xgboost.train({"nthread": 1}, matrix, 5)
    return booster.get_dump(with_stats=True)


@pytest.mark.parametrize(
    ("gaps", "frees"),
    [("none", True), ("in the last row", True), ("everywhere", True), ("everywhere", False)],
)
def test_the_matrix_is_what_xgboost_makes_of_the_whole_array(gaps, frees, monkeypatch):
    if not frees:
        monkeypatch.setattr(freeing, "is_safe", lambda: False)
        monkeypatch.delattr(freeing, "FreeingSlices")
    rng = np.random.default_rng(0)
    values = rng.normal(size=(ROWS, COLUMNS)).astype(np.float32)
    values[:, 0] = rng.integers(5, size=ROWS)
    if gaps == "everywhere":
        # From full columns to those that XGBoost stores as sparse.
        values[rng.random(values.shape) < np.linspace(0.01, 0.95, COLUMNS)] = np.nan
    values[-1, 1] = 0 if gaps == "none" else np.nan
    label = np.nan_to_num(values[:, [0, 1, 40, 65, 70]], nan=2).sum(axis=1)

    matrices = matrices_of(values, label)
    matrices.build_ahead(256, threads=1)
    binned = matrices.build([TRAINING], 256, threads=1, keep=True)[TRAINING]

    names = [feature.name for feature in FEATURES]
    kinds = {"feature_names": names, "feature_types": ["c"] + ["float"] * (COLUMNS - 1)}
    bins = xgboost.QuantileDMatrix(stand_in(World.alone(), values, 256), **kinds)
    assert trees(binned) == trees(xgboost.QuantileDMatrix(values, label, ref=bins, **kinds))


def test_each_column_of_a_wide_stand_in_has_its_own_values():
    values = np.random.default_rng(0).random((ROWS, 150), np.float32) + np.arange(150)
    rows = stand_in(World.alone(), values.astype(np.float32), 256)
    np.testing.assert_allclose(np.nanmedian(rows, axis=0), np.arange(150) + 0.5, atol=0.05)


def test_the_trial_notices_an_xgboost_that_needs_the_values_once_more():
    """With values for one reading less, this XGBoost is such a one."""
    assert freeing.is_safe()
    assert not freeing.is_safe(readings=1)


def test_the_rows_are_freed_as_their_bins_take_their_place(monkeypatch):
    before = pa.total_allocated_bytes()
    values = np.random.default_rng(0).random((ROWS, COLUMNS), np.float32)
    values[:, 0] = 0
    matrices = matrices_of(values, values[:, 1])
    held, real = [], Slices.next

    def noting(*arguments):
        held.append((pa.total_allocated_bytes() - before) / values.nbytes)
        return real(*arguments)

    monkeypatch.setattr(Slices, "next", noting)
    matrices.build_ahead(256, threads=1)
    assert held[0] > 0.99
    assert any(0.3 < share < 0.7 for share in held)
    assert held[-1] < 0.01
