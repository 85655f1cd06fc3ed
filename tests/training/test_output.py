"""A model is whole or absent, and never where it would be lost."""

import functools
import itertools
import os
from pathlib import Path

import pytest

from tests.training.forked import xgbctl
from xgbctl.errors import XgbctlError
from xgbctl.model.folder import read_model
from xgbctl.storage import output

TRAIN = "train --data t.parquet --label y --rounds 2"


@pytest.fixture(autouse=True)
def table(group, frame):
    frame.to_parquet("t.parquet")


def test_another_runs_model_is_kept_unless_overwritten(group):
    first = group(1).train("--data t.parquet --label y --rounds 1")
    assert "model already holds another run's" in group(2).reject(f"{TRAIN} --output model")
    group(1).reject(f"{TRAIN} --param nope=1 --output model --overwrite")
    assert read_model("model")[0] == first.bytes
    group(1).succeed(xgbctl(f"{TRAIN} --output model --overwrite"))
    assert read_model("model")[1].rounds == 2
    assert sorted(path.name for path in Path("model").iterdir()) == [
        "metrics.json",
        "model.ubj",
        "report.html",
    ]


def test_a_model_that_is_not_ours_is_kept_too(group):
    Path("model").mkdir()
    Path("model/model.ubj").write_text("precious")
    assert "another run's model.ubj" in group(1).reject(f"{TRAIN} --output model")


def test_an_output_that_cannot_be_written(group):
    assert "t.parquet/model/model.ubj" in group(2).reject(f"{TRAIN} --output t.parquet/model")


def test_only_rank_zero_needs_the_output_and_a_tuning_run_none(group):
    ranks = group(2)
    master = ranks.start(0, xgbctl(f"{TRAIN} --output model"))
    worker = ranks.start(1, xgbctl(f"{TRAIN} --output t.parquet/unreachable"))
    assert (ranks.wait(master).status, ranks.wait(worker).status) == (0, 0)
    assert "train-rmse=" in ranks.succeed(xgbctl(TRAIN))[0]


def die_at_step(step, line):
    """Run the command, and end the process before that write, rename or removal."""
    steps = itertools.count()

    def dying(real):
        return lambda *arguments: os._exit(137) if next(steps) == step else real(*arguments)

    for name in ("stage", "commit", "remove"):
        setattr(output, name, dying(getattr(output, name)))
    xgbctl(line)()


@pytest.mark.parametrize("replacing", [False, True])
def test_a_run_that_is_killed_at_any_step_leaves_nothing_that_looks_whole(group, replacing):
    for step in itertools.count():
        line = f"{TRAIN} --output m{step}" + " --overwrite" * replacing
        if replacing:
            group(1).train("--data t.parquet --label y --rounds 1", f"m{step}")
        (rank,) = group(1).run(functools.partial(die_at_step, step, line))
        if rank.status == 0:
            break
        if Path(f"m{step}/metrics.json").exists():
            assert read_model(f"m{step}")[1].rounds == 1
        else:
            with pytest.raises(XgbctlError, match="no finished model"):
                read_model(f"m{step}")
        group(1).succeed(xgbctl(line))
        assert read_model(f"m{step}")[1].rounds == 2
    assert step > 6


MOUNTS = r"""
1 0 0:50 / / rw - overlay overlay rw,lowerdir=/l
2 1 8:1 /var/lib/kubelet/pods/u/volumes/kubernetes.io~empty-dir/s /scratch rw - ext4 /dev/sda1 rw
3 1 0:60 / /dev/shm rw - tmpfs shm rw
4 1 8:16 / /my\040data rw shared:1 - ext4 /dev/sdb rw
5 2 0:70 / /scratch/nfs rw - nfs4 server:/export rw
6 1 8:1 /srv/models /host rw - ext4 /dev/sda1 rw
"""


@pytest.mark.parametrize(
    ("path", "ephemeral"),
    [
        ("/home/xgbctl/model", True),
        ("/scratch/model", True),
        ("/dev/shm/model", True),
        ("/hostile/model", True),
        ("/my data/model", False),
        ("/scratch/nfs/model", False),
        ("/host/model", False),
    ],
)
def test_what_vanishes_with_a_pod(path, ephemeral):
    assert output.is_ephemeral(path, MOUNTS.strip()) == ephemeral
