from fractions import Fraction

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.job.stage import MASTER, WORKER_0, Stage
from tests.support import jobs
from xgbctl.job import quantities
from xgbctl.job.spec import PodSpec

RESOURCES = {"resources": {"requests": {"cpu": "500m"}, "limits": {"nvidia.com/gpu": 1, "cpu": 2}}}


def admit(stage):
    stage.settle().groups["train"]["status"] = {"phase": "Inqueue"}
    return stage.settle()


def test_volcanos_pods_wait_until_the_group_is_admitted():
    stage = Stage(
        scheduler="Volcano", container=RESOURCES, schedulingPolicy={"priorityClass": "hi"}
    )
    stage.job["metadata"] |= {"annotations": {"a": "b"}, "labels": {"c": "d"}}
    group = stage.settle().groups["train"]
    assert group["apiVersion"] == "scheduling.volcano.sh/v1beta1"
    assert (group["metadata"]["annotations"], "labels" in group["metadata"]) == ({"a": "b"}, False)
    assert group["spec"] == {
        "minMember": 3,
        "minResources": {"cpu": "1500m", "nvidia.com/gpu": "3"},
        "queue": "default",
        "priorityClassName": "hi",
    }
    assert not stage.wait(3).pods
    assert stage.status["cause"]["reason"] == "Unschedulable"
    assert "3 pods" in stage.status["cause"]["message"]
    assert not stage.wait(600).step()

    pod = admit(stage).pods[WORKER_0]
    assert pod["spec"]["schedulerName"] == "volcano"
    assert pod["metadata"]["annotations"]["scheduling.k8s.io/group-name"] == "train"
    assert pod["metadata"]["annotations"]["volcano.sh/task-spec"] == "worker"
    assert "cause" not in stage.status


def test_a_group_that_is_pending_for_a_moment_between_attempts_raises_no_warning():
    stage = admit(Stage(scheduler="volcano", policy="ExitCode")).start().wait(600)
    stage.groups["train"]["status"]["phase"] = "Pending"
    stage.report(master=stage.exited(137)).reap().wait(2)
    assert [event.reason for event in stage.events] == ["XGBoostJobRestarting"]


def test_scheduler_plugins_pods_follow_the_group_without_waiting():
    stage = Stage(scheduler="coscheduler", schedulingPolicy={"scheduleTimeoutSeconds": 9})
    stage.step()
    assert (stage.pods, stage.groups["train"]["apiVersion"]) == ({}, "scheduling.x-k8s.io/v1alpha1")
    assert stage.groups["train"]["spec"] == {"minMember": 3, "scheduleTimeoutSeconds": 9}
    pod = stage.settle().pods[MASTER]
    assert pod["spec"]["schedulerName"] == "coscheduler"
    assert pod["metadata"]["labels"]["scheduling.x-k8s.io/pod-group"] == "train"


def test_a_templates_own_scheduler_is_kept_with_a_warning():
    stage = admit(Stage(scheduler="volcano", workers=None, pod={"schedulerName": "mine"}))
    assert stage.pods[MASTER]["spec"]["schedulerName"] == "mine"
    assert [event.reason for event in stage.events] == ["SetPodTemplateSchedulerName"]


def test_the_group_is_written_only_when_it_must_change_and_keeps_its_queue():
    stage = admit(Stage(scheduler="volcano", container=RESOURCES))
    spec = stage.groups["train"]["spec"]
    spec["queue"], spec["minResources"]["cpu"] = "chosen", "1.5"
    assert not stage.start().patches
    stage.policy["schedulingPolicy"] = {"minAvailable": 2, "minResources": {"memory": "1Gi"}}
    [patch] = stage.settle().patches
    assert patch.body["spec"] == {
        "minMember": 2,
        "minResources": {"cpu": None, "nvidia.com/gpu": None, "memory": "1Gi"},
        "queue": "chosen",
    }


@pytest.mark.parametrize(("priority", "cpu"), [(0, "9"), (10, "2")])
def test_a_partial_gang_is_made_of_the_pods_with_the_highest_priority(priority, cpu):
    job = jobs.job(schedulingPolicy={"minAvailable": 2})
    for role, amount in (("Master", 8), ("Worker", 1)):
        spec = jobs.replica(job, role)["template"]["spec"]
        spec["containers"][0]["resources"] = {"requests": {"cpu": amount}}
        spec["priorityClassName"] = role
    stage = Stage(job, scheduler="volcano")
    stage.observed["priorities"] = {"Worker": priority}
    assert stage.settle().groups["train"]["spec"]["minResources"] == {"cpu": cpu}


@pytest.mark.parametrize("end", ["suspend", "finish"])
def test_the_group_goes_when_the_job_stops(end):
    stage = admit(Stage(scheduler="volcano")).start()
    stage.policy["suspend"] = end == "suspend"
    assert not stage.report(master=jobs.exited(0) if end == "finish" else jobs.running()).groups


def test_a_pod_needs_the_most_that_any_stage_of_its_life_does():
    def asks(cpu, memory, **more):
        return {"resources": {"requests": {"cpu": cpu, "memory": memory}}, **more}

    pod = {
        "initContainers": [asks(1, 1, restartPolicy="Always"), asks(10, 1)],
        "containers": [asks(1, 5), asks(1, 5)],
        "overhead": {"cpu": "100m"},
    }
    assert quantities.effective_requests(msgspec.convert(pod, PodSpec)) == {
        "cpu": Fraction("11.1"),
        "memory": 11,
    }


@pytest.mark.parametrize(
    ("text", "amount"),
    [("500m", "1/2"), ("1.5Ki", 1536), ("2e3", 2000), ("1E", 10**18), (".5", "1/2"), (3, 3)],
)
def test_quantities(text, amount):
    assert quantities.parse(text) == Fraction(amount)


@pytest.mark.parametrize("text", ["", "1GB", "1 Gi", "1e999999999", "1/2", "1\n"])
def test_what_is_no_quantity_is_refused(text):
    with pytest.raises(ValueError, match="not a quantity"):
        quantities.parse(text)


@given(st.integers(0, 2**50), st.sampled_from([Fraction(1, 1000), 1, 1024, 2**30]))
def test_a_rendered_quantity_reads_back_the_same(count, unit):
    amount = Fraction(count * unit)
    assert quantities.parse(quantities.render(amount)) == amount
