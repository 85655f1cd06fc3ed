import os

import pytest

from tests.runtime.ranks import script
from xgbctl.runtime.process import cpus


def cgroup(folder, files):
    (folder / "cpu").mkdir()
    for name, text in files.items():
        (folder / name).write_text(f"{text}\n")
    return folder


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, None),
        ({"cpu.max": "max 100000"}, None),
        ({"cpu.max": "50000 100000"}, 1),
        ({"cpu.max": "400000 100000"}, 4),
        ({"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, None),
        ({"cpu/cpu.cfs_quota_us": 150000, "cpu/cpu.cfs_period_us": 100000}, 2),
    ],
)
def test_limit(tmp_path, files, expected):
    assert cpus.cpu_limit(cgroup(tmp_path, files)) == expected


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, None),
        ({"cpu/cpu.shares": 2}, None),
        ({"cpu/cpu.shares": 102}, 1),
        ({"cpu/cpu.shares": 4096}, 4),
        ({"cpu.weight": 1}, None),
        ({"cpu.weight": 20}, 1),
        ({"cpu.weight": 39}, 1),
        ({"cpu.weight": 100}, 1),
        ({"cpu.weight": 313}, 8),
        ({"cpu.weight": 532}, 8),
    ],
)
def test_request(tmp_path, files, expected):
    assert cpus.cpu_request(cgroup(tmp_path, files), most=64) == expected


def test_ranks_on_one_machine_share_its_cpus(group, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    threads = script("""
        import xgboost
        with xgbctl.collective() as world:
            print(world.threads, xgboost.get_config()["nthread"])
    """)
    share = max(1, cpus.thread_count(ranks_on_machine=1) // 2)
    assert share <= max(1, os.cpu_count() // 2)
    assert group(2).succeed(threads) == [f"{share} {share}\n"] * 2


def test_a_stated_number_of_threads_wins(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    assert cpus.thread_count(ranks_on_machine=4) == 7
