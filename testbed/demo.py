"""Trains the penguins example on a temporary cluster, showing each command as a user types it."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from testbed import REPOSITORY, cluster, programs
from testbed.errors import NoBackendError, SetupError
from testbed.install import install_operator
from testbed.jobs import Job
from testbed.processes import announce

EXAMPLE = "examples/penguins/job.yaml"


def main() -> None:
    with contextlib.chdir(REPOSITORY):
        try:
            cluster.backend()
        except NoBackendError as error:
            announce(f"No cluster here: {error}. Running the job as local processes instead.")
            show(Path(sys.executable).with_name("xgbctl"), "run", "-f", EXAMPLE)
        else:
            run_on_cluster()


def run_on_cluster() -> None:
    with cluster.temporary() as demo:
        install_operator(demo)
        job = Job(demo.kubectl, "penguins")

        def kubectl(*args: str) -> None:
            show(programs.path("kubectl"), *args, env=demo.kubectl.environment)

        kubectl("apply", "-f", EXAMPLE)
        job.wait_for_log("master-0", "rank 0")
        kubectl("get", "pods", "-o", "wide")
        kubectl("logs", "-f", "penguins-master-0")
        job.wait_for("Succeeded")
        kubectl("get", "xgboostjobs")
        announce("\nRemoving the cluster")


def show(program: Path, *args: str, env: Mapping[str, str] | None = None) -> None:
    line = " ".join([program.name, *args])
    print(f"\n$ {line}", flush=True)
    if subprocess.run([program, *args], env={**os.environ, **(env or {})}).returncode != 0:
        raise SetupError(f"`{line}` failed")
