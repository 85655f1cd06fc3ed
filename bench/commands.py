"""How long the commands take to answer, beside kubectl, with a kubeconfig."""

import subprocess
import sys
import time
from pathlib import Path

from bench.setting import fresh_plane, spread
from testbed import programs
from tests.support.api import Api

RUNS = 15
XGBCTL = Path(sys.executable).with_name("xgbctl")


def compare(plane, commands):
    """They take turns, so that a change in the machine's load touches all alike."""
    times = {name: [] for name in commands}
    for _ in range(RUNS + 1):
        for name, command in commands.items():
            began = time.monotonic()
            subprocess.run(command, env=plane.kubectl.environment, check=True, capture_output=True)
            times[name].append(time.monotonic() - began)
    for name, (_warm_up, *seconds) in times.items():
        print(f"{name}: {spread(seconds)}", flush=True)


def main():
    kubectl = programs.path("kubectl")
    with fresh_plane() as plane:
        compare(
            plane,
            {
                "xgbctl --help": [XGBCTL, "--help"],
                "xgbctl submit --help": [XGBCTL, "submit", "--help"],
            },
        )
        api, stored = Api(plane, "default"), 0
        for count in (3, 2000):
            for number in range(stored, count):
                api.submit(name=f"job{number}")
            stored = count
            compare(
                plane,
                {
                    f"xgbctl get, {count} jobs": [XGBCTL, "get"],
                    f"kubectl get, {count} jobs": [kubectl, "get", "xgboostjobs"],
                },
            )


if __name__ == "__main__":
    main()
