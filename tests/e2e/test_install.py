"""What an administrator gets from the Dockerfile and `kubectl apply -k manifests`."""

import json
import re

import pytest
from prometheus_client.parser import text_string_to_metric_families

from testbed.images import OPERATOR, TRAINER
from testbed.install import NAME, NAMESPACE, SELECTOR
from testbed.jobs import Job
from testbed.processes import wait_until
from tests.e2e.pods import example, run_pod, script_job

REPLICAS = ("master-0", "worker-0", "worker-1")
TRAINING_LIBRARIES = {"numpy", "pyarrow", "scipy", "xgboost"}

INSPECT_IMAGE = """
    import sys

    # An import compiles its source only if the bytecode is missing or stale.
    compiled = []
    sys.addaudithook(lambda event, args: event == "compile" and compiled.append(str(args[1])))

    import importlib.metadata, json, os
    import aiohttp, xgbctl.cli.operator

    packages = [each.name.lower() for each in importlib.metadata.distributions()]
    if "xgboost" in packages:
        import xgboost

    print(json.dumps({
        "user": os.getuid(),
        "python": sys.version_info[:2],
        "packages": packages,
        "uncompiled": [name for name in compiled if name.endswith(".py")],
    }))
"""

# Holds the group together until the test lets it go, however slow the machine is.
WAIT_FOR_RELEASE = """
    import pathlib, time
    import xgbctl

    with xgbctl.collective() as world:
        print("joined", flush=True)
        while world.rank == 0 and not pathlib.Path("/tmp/released").exists():
            time.sleep(0.1)
        print("ranks", world.allgather(world.rank))
"""


def operator_pods(system):
    pods = system.get("pods", SELECTOR)["items"]
    return [pod["metadata"]["name"] for pod in pods if "deletionTimestamp" not in pod["metadata"]]


def leader(system):
    """The running operator pod that holds the Lease, if any does."""
    holders = system("get", "lease", NAME, "--output=jsonpath={.spec.holderIdentity}", check=False)
    return next((pod for pod in operator_pods(system) if holders.stdout.startswith(pod)), None)


def metrics(system, pod):
    text = system("get", "--raw", f"/api/v1/namespaces/{NAMESPACE}/pods/{pod}:8080/proxy/metrics")
    families = text_string_to_metric_families(text.stdout)
    return [sample for family in families for sample in family.samples]


def total(samples, name):
    return sum(sample.value for sample in samples if sample.name == name)


def uids(objects):
    return {each["metadata"]["uid"] for each in objects}


def start_held_job(kubectl):
    job = Job.apply(kubectl, script_job("held", WAIT_FOR_RELEASE))
    for replica in REPLICAS:
        job.wait_for_log(replica, "joined")
    job.wait_for("Running")
    return job


def test_two_replicas_are_ready_under_the_restricted_level(system):
    labels = system.get("namespace", NAMESPACE)["metadata"]["labels"]
    assert labels["pod-security.kubernetes.io/enforce"] == "restricted"
    assert system.get("deployment", NAME)["status"]["readyReplicas"] == 2


def test_exactly_one_replica_leads(system):
    holder = wait_until(lambda: leader(system), "a leader")

    def leading():
        pods = operator_pods(system)
        return [pod for pod in pods if total(metrics(system, pod), "leader_election_master_status")]

    assert wait_until(leading, "a replica to report that it leads") == [holder]


@pytest.mark.parametrize("image", [OPERATOR, TRAINER], ids=lambda image: image.target)
def test_images_are_not_root_and_hold_only_what_they_need(kubectl, image):
    found = json.loads(run_pod(kubectl, "inspect", INSPECT_IMAGE, image=image))

    assert found["user"] != 0
    assert found["python"] == [3, 13]
    assert found["uncompiled"] == []
    packages = set(found["packages"])
    assert not packages & {"pandas", "pytest", "scikit-learn", "uv"}
    assert packages & TRAINING_LIBRARIES == (TRAINING_LIBRARIES if image is TRAINER else set())


def test_the_trainer_has_a_gpu_build_of_xgboost_3_4(kubectl):
    script = """
        import ctypes, nvidia.nccl, xgboost
        ctypes.CDLL(f"{nvidia.nccl.__path__[0]}/lib/libnccl.so.2")
        build = xgboost.build_info()
        print(xgboost.__version__, build["USE_CUDA"], build["USE_NCCL"])
    """
    assert re.fullmatch(r"3\.4\.\d+ True True\n", run_pod(kubectl, "inspect", script))


def test_every_rank_of_the_smoke_job_sees_the_whole_group(kubectl):
    job = Job.apply(kubectl, example("smoke.yaml"))

    job.wait_for("Succeeded")
    for rank, replica in enumerate(REPLICAS):
        job.wait_for_log(replica, f"rank {rank} of 3")  # A worker may print after the job's end.


def test_the_penguins_example_trains_one_good_model(kubectl):
    job = Job.apply(kubectl, example("penguins/job.yaml"))

    job.wait_for("Succeeded")
    assert "Succeeded" in kubectl("get", "xgboostjobs").stdout
    for replica in REPLICAS:
        job.wait_for_log(replica, "holds model")
    output = "".join(job.logs(replica) for replica in REPLICAS)
    models = re.findall(r"holds model (\w+)", output)
    assert models == [models[0]] * 3
    assert float(re.search(r"held-out penguins: ([\d.]+)", output)[1]) > 0.9


def test_losing_the_leader_does_not_disturb_a_job(kubectl, system):
    job = start_held_job(kubectl)
    pods = uids(job.children())
    first = wait_until(lambda: leader(system), "a leader")

    system("delete", "pod", first)
    second = wait_until(lambda: leader(system), "a new leader")
    kubectl("exec", "held-master-0", "--", "touch", "/tmp/released")

    job.wait_for("Succeeded")
    assert uids(job.children()) == pods
    assert "ranks [0, 1, 2]" in job.logs("master-0")
    assert total(metrics(system, second), "controller_runtime_reconcile_total") > 0
    system("rollout", "status", f"deployment/{NAME}", "--timeout=120s")


def test_deleting_a_job_removes_its_pods_and_services(kubectl):
    job = start_held_job(kubectl)
    assert sorted(each["kind"] for each in job.children("pods,services")) == (
        ["Pod"] * 3 + ["Service"] * 3
    )

    kubectl("delete", "xgboostjob", job.name)

    wait_until(lambda: not kubectl.get("pods,services")["items"], "the job's children to go", 120)
