"""How long recovery takes on a whole cluster: python -m bench.recovery CLUSTER [PART...]

CLUSTER is one that `python -m testbed up` and `install` have prepared. All times come from this
machine's clock, which the pods share.
"""

import contextlib
import itertools
import re
import secrets
import subprocess
import sys
import tempfile
import time
from datetime import datetime
from typing import NamedTuple

from bench.results import spread
from testbed import programs
from testbed.cluster import running
from testbed.kubectl import Kubectl
from testbed.processes import wait_until
from tests.e2e.recovering import Recovering, is_ready, on_node, preferring, rounds_in

RUNS = 5
SMALL = "--data /examples/penguins/penguins.csv --label species --rounds 1000000"
# Asking for logs takes CPU time from the pods, so nothing is asked while they recover.
QUIET_SECONDS = 5

MAKE_LARGE_TABLE = """
import os, numpy, pyarrow, pyarrow.parquet
if not os.path.exists(path := "{path}"):
    values = numpy.random.default_rng(0).standard_normal((50, 2_000_000), numpy.float32)
    table = {{f"x{{place}}": column for place, column in enumerate(values)}}
    table["y"] = values[0] * values[1] + values[2:12].sum(axis=0) > 0
    pyarrow.parquet.write_table(pyarrow.table(table), path, 100_000, use_dictionary=False)
"""


class Recovery(NamedTuple):
    first_round: float
    new_round: float
    lost_seconds: float


@contextlib.contextmanager
def namespace(cluster):
    kubectl = Kubectl(cluster.kubeconfig, f"bench-{secrets.token_hex(3)}")
    cluster.kubectl("create", "namespace", kubectl.namespace)
    wait_until(lambda: kubectl.get("serviceaccounts")["items"], "the default service account")
    try:
        yield kubectl
    finally:
        cluster.kubectl("delete", "namespace", kubectl.namespace, "--wait=false")


def remove(job):
    job.kubectl("delete", "xgboostjob", job.name, "--cascade=foreground")


def recovery_in(rounds, since):
    """The break is the longest pause between two rounds. None until a new round has followed."""
    pairs = [pair for pair in itertools.pairwise(rounds) if pair[1][0] > since]
    if not pairs:
        return None
    (stopped, peak), (resumed, first) = max(pairs, key=lambda pair: pair[1][0] - pair[0][0])
    new = next((time for time, round in rounds if time >= resumed and round > peak), None)
    kept = max(time for time, round in rounds if time <= stopped and round < first)
    return new and Recovery(resumed - since, new - since, stopped - kept)


def delete_and_time(job, replica, quiet=QUIET_SECONDS):
    uid = job.uids()[replica]
    with tempfile.TemporaryFile("w+") as log:
        # A deleted master takes its log along.
        command = [programs.path("kubectl"), "logs", "-f", f"{job.name}-master-0"]
        command += ["--namespace", job.kubectl.namespace]
        with subprocess.Popen(command, env=job.kubectl.environment, stdout=log) as follower:
            time.sleep(1)
            deleted = time.time()
            job.delete(replica)
            if replica != "master-0":
                follower.kill()
            time.sleep(quiet)
            job.until_replaced(replica, uid)
            follower.kill()
        log.seek(0)
        earlier = rounds_in(log.read()) if replica == "master-0" else []
    job.until_round(1, after=time.time())
    return deleted, wait_until(lambda: recovery_in(earlier + job.rounds(), deleted), "a new round")


def small(cluster, kubectl):
    starts, recoveries = [], {"worker-1": [], "master-0": []}
    for run in range(RUNS):
        applied = time.time()
        job = Recovering.start(kubectl, f"small-{run}", SMALL)
        time.sleep(QUIET_SECONDS)
        starts.append(job.until_round(1)[0] - applied)
        for replica, results in recoveries.items():
            results.append(delete_and_time(job, replica)[1])
        remove(job)
    print(f"kubectl apply to first round: {spread(starts)}")
    for replica, results in recoveries.items():
        print(f"{replica} deleted to next new round: {spread([r.new_round for r in results])}")
        print(f"  training lost: {spread([r.lost_seconds for r in results])}")


def large(cluster, kubectl):
    path = f"/out/{kubectl.namespace}.parquet"
    for node in cluster.nodes:
        on_node(kubectl, f"make-{node}", node, MAKE_LARGE_TABLE.format(path=path))
    job = Recovering.start(kubectl, "large", f"--data {path} --label y --rounds 999", workers=1)

    def loaded():
        log = kubectl("logs", "large-master-0", "--timestamps").stdout
        return datetime.fromisoformat(re.search(r"(\S+) .* rows on 2 ranks", log)[1]).timestamp()

    print(f"1M x 50 a rank, loaded to round 1: {job.until_round(1)[0] - loaded():.1f} s")
    reached, _ = job.until_round(200)
    print(f"  a round: {(reached - job.until_round(100)[0]) / 100:.2f} s")
    for replica in ("worker-0", "master-0"):
        trees = job.rounds()[-1][1]
        deleted, recovery = delete_and_time(job, replica, quiet=12)
        print(f"{replica} deleted after round {trees}: {recovery}")
    print(f"  the new master had loaded its rows after {loaded() - deleted:.1f} s")
    remove(job)
    for node in cluster.nodes:
        script = f"import pathlib; pathlib.Path('{path}').unlink(missing_ok=True)"
        on_node(kubectl, f"clear-{node}", node, script)


def node(cluster, kubectl):
    home, other = cluster.nodes
    times = []
    for run in range(3):
        job = Recovering.start(kubectl, f"node-{run}", SMALL, home, worker_pod=preferring(other))
        job.until_round(100)
        cluster.cut(other)
        try:
            kubectl("wait", f"node/{other}", "--for=condition=Ready=Unknown", "--timeout=120s")
            marked = time.time()
            time.sleep(QUIET_SECONDS)
            job.until_round(1, after=marked)
            recovery = wait_until(lambda j=job, t=marked: recovery_in(j.rounds(), t), "a new round")
            times.append(recovery.new_round)
            remove(job)
        finally:
            cluster.heal(other)
            wait_until(lambda: is_ready(kubectl, other), "the node to be back", 120)
    on_node(kubectl, "clear", home, f"import shutil; shutil.rmtree('/out/{kubectl.namespace}')")
    print(f"node marked NotReady to next new round: {spread(times)}")


def main(name, *chosen):
    cluster = running(name)
    parts = {part.__name__: part for part in (small, large, node)}
    for part in chosen or parts:
        with namespace(cluster) as kubectl:
            parts[part](cluster, kubectl)


if __name__ == "__main__":
    main(*sys.argv[1:])
