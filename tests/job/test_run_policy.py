import pytest

from tests.job.stage import MASTER, WORKER_0, WORKER_1, Stage
from tests.support import jobs
from xgbctl.job.status import Cause


def test_a_job_that_is_created_suspended_has_no_children_and_no_start_time():
    stage = Stage(suspend=True, activeDeadlineSeconds=1).settle().wait(10).settle()
    assert (stage.conditions, stage.pods, stage.services) == (["Created", "Suspended"], {}, {})
    assert "startTime" not in stage.status


def test_suspending_counts_pods_until_they_have_stopped():
    stage = Stage(cleanPodPolicy="None").start()
    stage.policy["suspend"] = True
    stage.settle()
    assert stage.conditions == ["Created", "!Running", "Suspended"]
    assert stage.status["conditions"][1]["reason"] == "XGBoostJobSuspended"
    assert (len(stage.stopping), stage.services) == (3, {})
    assert stage.status["replicaStatuses"] == {"Master": {"active": 1}, "Worker": {"active": 2}}
    stage.report(master=stage.exited(0), worker_0=stage.exited(143))
    assert stage.status["replicaStatuses"] == {"Master": {}, "Worker": {"active": 1}}
    assert stage.reap().status["replicaStatuses"] == {"Master": {}, "Worker": {}}
    assert stage.conditions[-1] == "Suspended"


def test_a_quick_resume_waits_for_the_old_pods_and_resets_the_start_time():
    stage = Stage(activeDeadlineSeconds=100).start().wait(90)
    stage.policy["suspend"] = True
    assert stage.settle().wait(1).status["startTime"] == "2030-01-01T00:00:00Z"
    stage.policy["suspend"] = False
    jobs.replica(stage.job)["template"]["spec"]["nodeSelector"] = {"pool": "spot"}
    stage.report(master=stage.exited(143))
    assert (stage.conditions, len(stage.stopping)) == (["Created", "!Running", "!Suspended"], 3)
    stage.reap().start().wait(99)
    assert stage.conditions == ["Created", "!Suspended", "Running"]
    assert stage.pods[WORKER_0]["spec"]["nodeSelector"] == {"pool": "spot"}
    assert [event.reason for event in stage.events] == ["XGBoostJobSuspended", "XGBoostJobResumed"]
    assert (stage.status["startTime"], stage.status["restarts"]) == ("2030-01-01T00:01:31Z", 0)


def test_the_deadline_ends_a_job_that_nothing_happens_to():
    stage = Stage(activeDeadlineSeconds=30).settle()
    assert stage.wait(29.5).conditions == ["Created"]
    assert stage.wait(0.5).status["conditions"][-1]["message"] == (
        "Job train has failed because it was active longer than specified deadline"
    )
    assert stage.transitions == ["created", "failed"]


def test_the_backoff_limit_is_checked_before_the_deadline():
    stage = Stage(policy="ExitCode", backoffLimit=0).start().wait(100)
    stage.policy["activeDeadlineSeconds"] = 1
    assert "backoff" in stage.report(master=stage.exited(137)).status["conditions"][-1]["message"]


@pytest.mark.parametrize("limit", [-1, 2**63 - 1])
def test_absurd_limits_destroy_nothing(limit):
    limits = dict.fromkeys(["activeDeadlineSeconds", "ttlSecondsAfterFinished"], limit)
    stage = Stage(**limits).start().wait(1000).report(master=jobs.exited(0)).wait(1000)
    assert (stage.conditions[-1], stage.deleted) == ("Succeeded", False)


@pytest.mark.parametrize(
    ("policy", "pods", "services"),
    [
        ("None", [MASTER, WORKER_0], [MASTER, WORKER_0, WORKER_1]),
        ("all", [MASTER, WORKER_0], [MASTER, WORKER_0, WORKER_1]),
        ("Running", [MASTER], [MASTER]),
        ("All", [], []),
    ],
)
def test_clean_pod_policy(policy, pods, services):
    stage = Stage(cleanPodPolicy=policy).start().report(worker_1=jobs.exited(0))
    del stage.pods[WORKER_1]
    stage.report(master=stage.exited(0)).reap()
    assert (list(stage.pods), list(stage.services)) == (pods, services)
    assert stage.status["replicaStatuses"]["Worker"] == {"succeeded": 2}


def test_a_failed_jobs_survivors_are_stopped_and_their_logs_kept():
    stage = Stage().settle().report(worker_0=jobs.running(), master=jobs.exited(1))
    assert list(stage.pods) == [MASTER, WORKER_0]
    assert [(patch.name, patch.body) for patch in stage.patches] == [
        (WORKER_0, {"spec": {"activeDeadlineSeconds": 1}})
    ]
    assert stage.status["replicaStatuses"] == {"Master": {"failed": 1}, "Worker": {"active": 1}}
    stage.report(worker_0=stage.exited(137) | {"reason": "DeadlineExceeded"})
    assert stage.status["replicaStatuses"] == {"Master": {"failed": 1}, "Worker": {"failed": 1}}
    assert stage.status["cause"]["pod"] == MASTER


def test_clean_up_does_not_erase_the_failed_count():
    stage = Stage(cleanPodPolicy="All").start().report(worker_0=jobs.exited(1)).reap()
    assert stage.status["replicaStatuses"] == {"Master": {}, "Worker": {"failed": 1}}


def test_the_ttl_runs_from_completion_even_if_the_job_is_suspended_later():
    stage = Stage(policy="ExitCode", ttlSecondsAfterFinished=60).start()
    stage.report(master=stage.exited(1)).wait(3)
    stage.policy["suspend"] = True
    assert not stage.settle().wait(59).deleted
    assert stage.wait(1).deleted


def test_a_ttl_of_0_comes_after_the_status_and_the_clean_up():
    stage = Stage(ttlSecondsAfterFinished=0, activeDeadlineSeconds=5, cleanPodPolicy="All").start()
    stage.now = stage.now.replace(second=5)
    progress = []
    while not stage.deleted:
        stage.step()
        progress.append((stage.conditions[-1], len(stage.services), stage.deleted))
    assert progress == [("Failed", 3, False), ("Failed", 0, False), ("Failed", 0, True)]


def test_the_ttl_holds_for_a_stored_failure_that_has_no_completion_time():
    stage = Stage(ttlSecondsAfterFinished=60).start().report(master=jobs.exited(1))
    del stage.status["completionTime"]
    assert not stage.settle().wait(59).deleted
    assert stage.wait(1).deleted


def short_of_quota(contended):
    stage = Stage()
    stage.refuse = lambda create: create.name == WORKER_1
    stage.observed = {"refusal": Cause("ExceededQuota", "full"), "quota_contended": contended}
    return stage.settle()


def test_a_job_that_is_alone_in_waiting_for_quota_keeps_what_it_has():
    assert len(short_of_quota(contended=False).wait(3600).settle().pods) == 2


def test_a_job_gives_up_its_part_of_a_contended_quota_for_longer_than_a_retry_takes():
    stage = short_of_quota(contended=True)
    while stage.pods:
        stage.wait(1)
        assert stage.now.second <= 10
    assert (stage.services, stage.status["cause"]["reason"]) == ({}, "ExceededQuota")
    stage.refuse, stage.observed = lambda create: False, {}
    assert not stage.wait(8).settle().pods
    assert len(stage.wait(12).pods) == 3
    assert (stage.conditions, stage.status["restarts"]) == (["Created"], 0)
    assert "cause" not in stage.status
