"""Jobs and pods that run a test's own Python."""

import json
import textwrap

from testbed import REPOSITORY
from testbed.images import TRAINER, Image
from testbed.jobs import read_manifest
from testbed.processes import wait_until

# A test that uses an image of its own calls `cluster.load` on it first.
LIGHTGBM = Image("xgbctl-lightgbm:test", REPOSITORY / "tests/e2e/lightgbm/Dockerfile", base=TRAINER)


def example(path):
    return read_manifest(REPOSITORY / "examples" / path)


def script_job(name, script, *, image=TRAINER):
    """The manifest of a master and two workers that each run `script`."""
    manifest = example("smoke.yaml")
    manifest["metadata"]["name"] = name
    for replicas in manifest["spec"]["xgbReplicaSpecs"].values():
        [container] = replicas["template"]["spec"]["containers"]
        container.update(image=image.name, command=["python", "-c", textwrap.dedent(script)])
    return manifest


def start_pod(kubectl, name, script, *, image=TRAINER, **spec):
    """Start a pod that belongs to no job. `spec` adds fields such as nodeName."""
    flags = [
        f"--image={image.name}",
        "--restart=Never",
        f"--overrides={json.dumps({'spec': spec})}",
    ]
    kubectl("run", name, *flags, "--command", "--", "python", "-c", textwrap.dedent(script))


def run_pod(kubectl, name, script, **options):
    """Run `script` to its end in such a pod, and return what it printed."""
    start_pod(kubectl, name, script, **options)

    def phase():
        return kubectl.get("pod", name)["status"]["phase"]

    wait_until(lambda: phase() in ("Succeeded", "Failed"), f"pod {name} to end", 120)
    output = kubectl("logs", name).stdout
    assert phase() == "Succeeded", output
    return output
