import pytest

from tests.job.stage import MASTER, WORKER_0, WORKER_1, Stage
from tests.support import jobs
from tests.support.jobs import container, down, phase, up, waiting


def cause(stage):
    return stage.status["cause"]["reason"], stage.status["cause"]["message"]


@pytest.mark.parametrize("reason", ["ImagePullBackOff", "CreateContainerConfigError"])
def test_a_container_that_cannot_start_is_named_once_and_cleared_when_it_does(reason):
    stage = Stage().settle().report(worker_1=phase("Pending", container(waiting(reason, "why"))))
    assert cause(stage) == (reason, f"Pod {WORKER_1} cannot start container xgboost: why")
    stage.report(master=jobs.running())
    assert [(event.type, event.reason) for event in stage.events] == [("Warning", reason)]
    assert "cause" not in stage.start().status


def test_an_unschedulable_pod_is_reported_in_the_schedulers_words():
    stage = Stage().settle()
    verdict = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    stage.pods[MASTER]["status"] = phase(
        "Pending", conditions=[verdict | {"reason": "Schedulable"}]
    )
    stage.pods[WORKER_0]["status"] = phase(
        "Pending", conditions=[verdict | {"message": "0/2 nodes"}]
    )
    assert cause(stage.settle()) == ("Unschedulable", f"Pod {WORKER_0} has no node: 0/2 nodes")


def test_a_pod_that_stays_pending_without_a_reason_is_reported_after_a_minute():
    stage = (
        Stage().settle().report(master=phase("Pending", container(waiting("ContainerCreating"))))
    )
    assert "cause" not in stage.wait(59).status
    assert cause(stage.wait(1))[0] == "PodPending"


def test_a_sidecar_that_holds_up_success_is_named_after_a_minute():
    stage = Stage().start()
    stage.report(master=phase("Running", container(down(0, stage.now)), container(up(), "tunnel")))
    assert "cause" not in stage.wait(59).status
    assert "waits for tunnel to exit" in cause(stage.wait(1))[1]


def test_a_silent_node_is_named_and_so_is_the_pod_that_will_not_go():
    stage = Stage(policy="ExitCode").start()
    marks = [{"type": "Ready", "status": "False"}, {"type": "ContainersReady", "status": "True"}]
    stage.report(worker_0=jobs.running() | {"conditions": marks})
    assert cause(stage) == (
        "NodeNotReady",
        f"Pod {WORKER_0} is on node node, which has stopped answering.",
    )
    assert stage.status["ready"] == "2/3"
    stage.begin_deleting(WORKER_0)
    assert cause(stage.settle())[0] == "PodDeleted"
    assert cause(stage.wait(35))[0] == "PodStuckTerminating"


def test_the_first_failing_rank_is_named_with_its_code_and_its_message():
    stage = Stage().start()
    stage.report(master=stage.exited(1), worker_1=stage.exited(3, message="row 7 has no label\n"))
    assert stage.status["cause"] == {
        "reason": "Error",
        "message": f"Pod {WORKER_1} (rank 2) exited with code 3: row 7 has no label",
        "pod": WORKER_1,
        "rank": 2,
        "exitCode": 3,
        "time": "2030-01-01T00:00:00Z",
    }


def test_an_out_of_memory_kill_stays_in_view_until_the_job_runs_again():
    stage = Stage(policy="ExitCode").start()
    stage.report(worker_0=stage.exited(137, reason="OOMKilled")).reap()
    assert cause(stage) == (
        "OOMKilled",
        f"Pod {WORKER_0} (rank 1) ran out of memory and exited with code 137.",
    )
    assert "cause" not in stage.start().status


def test_an_out_of_memory_kill_that_is_reported_after_the_failure_takes_the_blame():
    stage = Stage().start()
    stage.report(master=stage.exited(1)).wait(1)
    stage.report(worker_1=stage.exited(137, reason="OOMKilled"))
    assert (cause(stage)[0], stage.status["cause"]["pod"]) == ("OOMKilled", WORKER_1)
    assert stage.status["history"][-1]["cause"] == stage.status["cause"]


def test_a_missed_deadline_says_what_the_job_was_waiting_for():
    stage = Stage(activeDeadlineSeconds=10).settle()
    stage.report(master=phase("Pending", container(waiting("ErrImagePull", "not found")))).wait(10)
    assert cause(stage)[0] == "DeadlineExceeded"
    assert "ErrImagePull" in cause(stage)[1]
