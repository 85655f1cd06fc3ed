"""A job that recovers in place, on a whole cluster: its manifest, its rounds and its model."""

import json
import re
import shlex
from dataclasses import dataclass
from datetime import datetime

from testbed.images import TRAINER
from testbed.jobs import Job
from testbed.processes import wait_until
from tests.e2e.pods import example, run_pod

REPLICAS = ("master-0", "worker-0", "worker-1")
# Slow to converge, so that early stopping is on and yet there is time for the disturbances.
PENGUINS = (
    "--data /examples/penguins/penguins.csv --label species --valid-fraction 0.2 "
    "--early-stopping 200 --param subsample=0.7 --param colsample_bytree=0.7 --param max_depth=3 "
    "--param eta=0.0005"
)
# `xgbctl train`, held to five rounds a second until the pod has the file /tmp/released. It pauses
# as it logs each round. The ranks train in step, so a master that runs this holds them all back.
HELD_BACK = """
import os, sys, time
from xgbctl.cli.main import main

class Pausing:
    def __getattr__(self, name):
        return getattr(sys.__stdout__, name)

    def write(self, text):
        if " round=" in text and not os.path.exists("/tmp/released"):
            time.sleep(0.2)
        return sys.__stdout__.write(text)

sys.stdout = Pausing()
sys.exit(main(["train", *sys.argv[1:]]))
"""
_VOLUME = {
    "volumes": [{"name": "out", "hostPath": {"path": "/var/tmp"}}],
    "mounts": [{"name": "out", "mountPath": "/out"}],
}


@dataclass(frozen=True)
class Recovering(Job):
    @classmethod
    def start(cls, kubectl, name, flags, master_node=None, workers=2, worker_pod=None, held=False):
        """With `master_node`, the master stays there, and the job has an output on its disk.

        A job that is `held` trains slowly, on any machine, until `release`.
        """
        manifest = example("recovery/job.yaml")
        manifest["metadata"]["name"] = name
        specs = manifest["spec"]["xgbReplicaSpecs"]
        specs["Worker"]["replicas"] = workers
        output = f" --output /out/{kubectl.namespace}/{name}" if master_node else ""
        for replicas in specs.values():
            pod = replicas["template"]["spec"]
            pod["volumes"] = _VOLUME["volumes"]
            [container] = pod["containers"]
            container.update(args=shlex.split(flags + output), volumeMounts=_VOLUME["mounts"])
        if held:
            [master] = specs["Master"]["template"]["spec"]["containers"]
            master["command"] = ["python", "-c", HELD_BACK]
        if master_node:
            specs["Master"]["template"]["spec"]["nodeName"] = master_node
        specs["Worker"]["template"]["spec"].update(worker_pod or {})
        return cls.apply(kubectl, manifest)

    def release(self):
        """Lets the present master train at full speed."""
        self.kubectl("exec", f"{self.name}-master-0", "--", "touch", "/tmp/released")

    def rounds(self):
        """The present master's log, as the time and the number of each round."""
        return rounds_in(self.logs("master-0"))

    def until_round(self, number, after=0):
        """The first round of at least that number, and later than that time."""

        def reached():
            found = next((r for r in self.rounds() if r[0] > after and r[1] >= number), None)
            assert found or "Failed" not in self.conditions(), self.status()["cause"]
            return found

        return wait_until(reached, f"round {number} of {self.name}", 180)

    def pods(self):
        return {
            pod["metadata"]["name"].removeprefix(f"{self.name}-"): pod for pod in self.children()
        }

    def uids(self):
        return {replica: pod["metadata"]["uid"] for replica, pod in self.pods().items()}

    def delete(self, replica, *flags):
        self.kubectl("delete", "pod", f"{self.name}-{replica}", "--wait=false", *flags)

    def until_replaced(self, replica, old_uid):
        def running():
            pod = self.pods().get(replica)
            return pod and pod["metadata"]["uid"] != old_uid and pod["status"]["phase"] != "Pending"

        wait_until(running, f"a new {replica}", 180)

    def suspend(self, on):
        patch = json.dumps({"spec": {"runPolicy": {"suspend": on}}})
        self.kubectl("patch", "xgboostjob", self.name, "--type=merge", f"--patch={patch}")

    def model_hash(self, node):
        """Of the file's own bytes. The folder is then removed."""
        folder = f"/out/{self.kubectl.namespace}/{self.name}"
        return on_node(
            self.kubectl,
            f"read-{self.name}",
            node,
            "import hashlib, shutil\n"
            f"print(hashlib.sha256(open('{folder}/model.ubj', 'rb').read()).hexdigest())\n"
            f"shutil.rmtree('{folder}')",
        ).strip()


def rounds_in(log):
    found = re.findall(r"^(\S+Z) round=(\d+) ", log, re.MULTILINE)
    return [(datetime.fromisoformat(time).timestamp(), int(round)) for time, round in found]


def on_node(kubectl, name, node, script):
    """Run a script that sees the node's disk where the job's pods do."""
    container = {
        "name": name,
        "image": TRAINER.name,
        "command": ["python", "-c", script],
        "volumeMounts": _VOLUME["mounts"],
    }
    spec = {"nodeName": node, "volumes": _VOLUME["volumes"], "containers": [container]}
    return run_pod(kubectl, name, script, **spec)


def preferring(node):
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    preferred = [{"weight": 100, "preference": term}]
    return {
        "affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}}
    }


def is_ready(kubectl, node):
    state = kubectl.get("node", node)
    ready = next(one for one in state["status"]["conditions"] if one["type"] == "Ready")
    return ready["status"] == "True" and not state["spec"].get("taints")
