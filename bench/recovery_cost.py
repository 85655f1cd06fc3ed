"""What being able to recover costs a run that nothing disturbs: python -m bench.recovery_cost

Two local ranks, from their start to their exit. The baseline is an ordinary job with no snapshots,
no checkpoints and no fingerprint of the data, which no option gives: it is patched here.
"""

import contextlib
import statistics
import tempfile
import time
from pathlib import Path

from bench.results import spread
from tests.runtime.ranks import XGBCTL, Group, script
from tests.training.kills import RuntimeJob, write_table

PAIRS = 5
TRAIN = ["train", "--data=t.parquet", "--label=y", "--rounds=100", "--output=model", "--overwrite"]
BASELINE = f"""
    from xgbctl.cli.ranks import _import_leanly
    _import_leanly("xgbctl.training.trainer")
    from xgbctl.training import boosting, state
    boosting.fingerprint = lambda *_: ""
    state.Snapshots.is_due = lambda _: False
    from xgbctl.cli.main import main
    sys.exit(main({TRAIN}))
"""


def timed(folder, run):
    with contextlib.closing(Group(folder, 2)) as group:
        began = time.monotonic()
        run(group)
        return time.monotonic() - began


def main():
    runs = {
        "baseline": lambda group: group.succeed(script(BASELINE)),
        "recovering": lambda group: RuntimeJob(group, [*XGBCTL, *TRAIN]).start().succeed(),
    }
    times = {name: [] for name in runs}
    with tempfile.TemporaryDirectory() as name:
        write_table(Path(name, "t.parquet"), rows=400_000, columns=50)
        for pair in range(PAIRS):
            for kind in sorted(runs, reverse=bool(pair % 2)):
                times[kind].append(timed(Path(name), runs[kind]))
    for kind, seconds in times.items():
        print(f"{kind}: {spread(seconds)}")
    baseline, recovering = map(statistics.median, times.values())
    print(f"cost: {recovering / baseline - 1:+.1%}")


if __name__ == "__main__":
    main()
