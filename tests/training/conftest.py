import numpy as np
import pandas as pd
import pytest

from tests.runtime.ranks import groups
from tests.training.forked import ForkedGroup


@pytest.fixture
def group(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield from groups(ForkedGroup, tmp_path)


@pytest.fixture
def frame():
    """Each feature has fewer values than XGBoost has bins, so sharding cannot move a bin."""
    rng = np.random.default_rng(0)
    rows = 900
    size = rng.integers(0, 100, rows) / 4
    city = rng.choice(["Oslo", "Lima", "Pune", "Cork"], rows)
    member = rng.random(rows) < 0.5
    signal = size / 10 + (city == "Lima") - member + rng.normal(0, 0.5, rows)
    size[rng.random(rows) < 0.05] = np.nan
    return pd.DataFrame({"size": size, "city": city, "member": member, "y": signal.round(2)})
