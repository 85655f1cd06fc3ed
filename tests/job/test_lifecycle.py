import pytest

from tests.job.stage import MASTER, WORKER_0, WORKER_1, Stage, decode
from tests.support import jobs
from tests.support.jobs import container, down, phase, up
from xgbctl.job.children import Pod
from xgbctl.job.contract import Plan


def test_a_job_goes_from_created_through_running_to_succeeded():
    stage = Stage().settle()
    assert stage.conditions == ["Created"]
    assert stage.status["replicaStatuses"] == {"Master": {}, "Worker": {}}
    assert (stage.status["startTime"], stage.status["ready"]) == ("2030-01-01T00:00:00Z", "0/3")

    stage.wait(5).start()
    assert stage.conditions == ["Created", "Running"]
    assert stage.status["replicaStatuses"] == {"Master": {"active": 1}, "Worker": {"active": 2}}
    assert stage.status["ready"] == "3/3"

    stage.wait(5).report(master=stage.exited(0))
    assert [list(entry.values())[:5] for entry in stage.status["conditions"]] == [
        [type_, status, f"XGBoostJob{type_}", f"XGBoostJob train {text}", f"2030-01-01T00:00:{s}Z"]
        for type_, status, text, s in [
            ("Created", "True", "is created.", "00"),
            ("Running", "False", "is running.", "05"),
            ("Succeeded", "True", "is successfully completed.", "10"),
        ]
    ]
    assert stage.status["completionTime"] == "2030-01-01T00:00:10Z"
    assert stage.status["replicaStatuses"] == {
        "Master": {"succeeded": 1},
        "Worker": {"succeeded": 2},
    }
    assert stage.transitions == ["created", "started", "successful"]
    assert [(event.type, event.reason) for event in stage.events] == [
        ("Normal", "XGBoostJobSucceeded")
    ]


def test_running_waits_for_every_pod_but_a_finished_one_counts():
    stage = Stage().settle().report(master=jobs.running(), worker_0=jobs.running())
    assert stage.conditions == ["Created"]
    assert stage.report(worker_1=stage.exited(0)).conditions == ["Created", "Running"]


def test_a_job_that_was_never_seen_running_gets_the_entry_only_if_it_succeeds():
    assert Stage().settle().report(master=jobs.exited(0)).conditions == [
        "Created",
        "!Running",
        "Succeeded",
    ]
    assert Stage().settle().report(master=jobs.exited(1)).conditions == ["Created", "Failed"]


@pytest.mark.parametrize("policy", ["Never", "ExitCode"])
@pytest.mark.parametrize("code", [1, 137])
def test_the_masters_success_wins_over_a_workers_failure(policy, code):
    stage = Stage(policy=policy).start()
    stage.report(master=stage.exited(0), worker_0=stage.exited(code))
    assert stage.conditions == ["Created", "!Running", "Succeeded"]


@pytest.mark.parametrize("code", [0, 1])
def test_a_final_state_never_changes(code):
    stage = Stage().start().report(master=jobs.exited(code))
    final = stage.status["conditions"], stage.status["completionTime"]
    stage.pods.clear()
    stage.policy.update(suspend=True, activeDeadlineSeconds=1)
    jobs.replica(stage.job)["replicas"] = 5
    stage.wait(100).settle()
    assert (stage.status["conditions"], stage.status["completionTime"]) == final
    assert not stage.pods


def test_success_waits_for_a_metrics_collector_whatever_the_workers_do():
    stage = Stage().start()
    stage.report(master=phase("Running", container(down(0)), container(up(), "collector")))
    stage.report(worker_0=stage.exited(1)).wait(10)
    assert stage.conditions == ["Created", "Running"]
    stage.report(master=phase("Succeeded", container(down(0)), container(down(0), "collector")))
    assert stage.conditions[-1] == "Succeeded"


@pytest.mark.parametrize(("code", "outcome"), [(0, "Succeeded"), (1, "Failed")])
def test_a_mesh_proxy_hides_neither_outcome(code, outcome):
    status = phase("Running", container(down(code)), container(up(), "istio-proxy"))
    stage = Stage().start().report(master=status)
    assert stage.conditions[-1] == outcome
    assert stage.status["replicaStatuses"]["Master"] == {outcome.lower(): 1}


def test_a_master_that_always_restarts_never_succeeds():
    stage = Stage(policy="Always").start().report(master=phase("Running", container(down(0))))
    assert stage.conditions == ["Created", "Running"]


def test_a_worker_that_finished_is_not_started_again_when_its_pod_is_deleted():
    stage = Stage().start().report(worker_0=jobs.exited(0))
    del stage.pods[WORKER_0]
    stage.settle()
    assert (WORKER_0 in stage.pods, stage.conditions[-1]) == (False, "Running")
    assert stage.status["replicaStatuses"]["Worker"] == {"active": 1, "succeeded": 1}


def test_a_worker_that_was_deleted_just_after_it_finished_is_not_lost():
    stage = Stage().start()
    stage.observed["departed"] = [
        decode(stage.pods.pop(WORKER_0) | {"status": jobs.exited(0)}, Pod)
    ]
    assert stage.settle().conditions[-1] == "Running"


def test_a_worker_that_finished_in_an_earlier_attempt_runs_again():
    stage = Stage(policy="ExitCode").start().report(worker_0=jobs.exited(0))
    stage.observed["departed"] = [decode(stage.pods[WORKER_0], Pod)]
    stage.report(worker_1=jobs.exited(137)).reap()
    assert list(stage.pods) == [MASTER, WORKER_0, WORKER_1]


@pytest.mark.parametrize("how", ["deleted", "preempted"])
def test_a_master_that_exits_0_because_it_is_taken_away_has_not_succeeded(how):
    stage = Stage(policy="ExitCode").start()
    if how == "deleted":
        stage.begin_deleting(MASTER)
    stage.report(master=jobs.exited(0) if how == "deleted" else jobs.disrupted(jobs.exited(0)))
    assert stage.conditions == ["Created", "Restarting"]


def test_a_missing_service_is_made_again_without_a_restart():
    stage = Stage().start()
    del stage.services[WORKER_1]
    assert WORKER_1 in stage.settle().services
    assert stage.status["restarts"] == 0


@pytest.mark.parametrize("kind", ["Pod", "Service"])
def test_a_stranger_that_holds_a_name_is_reported_and_left_alone(kind):
    stage = Stage()
    stranger = {"metadata": {"name": MASTER, "uid": "x"}, "status": jobs.exited(0)}
    stage.children[kind][MASTER] = stranger
    stage.settle()
    assert stage.conditions == ["Created"]
    assert stage.status["cause"]["message"].startswith(f"{kind} {MASTER} exists")
    assert [*stage.pods.values(), *stage.services.values()] == [stranger]
    del stage.children[kind][MASTER]
    assert len(stage.settle().pods) == 3
    assert "cause" not in stage.status


@pytest.mark.parametrize("manager", ["kueue.x-k8s.io/multikueue", "example.com/other"])
def test_another_controllers_job_gets_no_write_at_all(manager):
    stage = Stage(managedBy=manager)
    stage.job["spec"]["xgbReplicaSpecs"] = "malformed"
    assert stage.plan() == Plan()


def test_a_job_that_names_us_as_its_manager_runs():
    assert len(Stage(managedBy="kubeflow.org/training-operator").settle().pods) == 3


@pytest.mark.parametrize(
    ("edit", "named"),
    [
        (lambda job: job["metadata"].update(name="j" * 55), "too long"),
        (lambda job: job["spec"]["xgbReplicaSpecs"].pop("Master"), "needs a Master"),
        (lambda job: jobs.replica(job).update(replicas=-1), "0 to 1024"),
        (lambda job: jobs.replica(job).update(replicas=100_000), "0 to 1024"),
        (lambda job: jobs.replica(job).update(replicas="two"), "replicas"),
        (lambda job: jobs.replica(job).update(restartPolicy="Sometimes"), "restartPolicy"),
        (lambda job: jobs.replica(job).update(template={}), "'xgboost'"),
        (lambda job: jobs.replica(job)["template"]["spec"].update(containers=7), "containers"),
        (lambda job: job["spec"].update(runPolicy=[]), "runPolicy"),
        (
            lambda job: job.update(spec=jobs.job(container={"args": ["x" * 2**20]})["spec"]),
            "512 KiB",
        ),
        (
            lambda job: job.update(
                spec=jobs.job(workers=999, container={"args": ["x" * 2**16]})["spec"]
            ),
            "65 KiB",
        ),
        (lambda job: job.pop("spec"), "needs a Master"),
    ],
)
def test_a_stored_job_that_cannot_run_fails_and_says_why(edit, named):
    stage = Stage()
    edit(stage.job)
    stage.settle()
    assert (stage.conditions, stage.pods) == (["Created", "Failed"], {})
    assert stage.status["cause"]["reason"] == "InvalidSpec"
    assert named in stage.status["cause"]["message"]


def test_only_a_change_of_counts_may_wait():
    stage = Stage().settle()
    stage.pods[MASTER]["status"] = jobs.running()
    assert stage.plan().status_can_wait
    for pod in stage.pods.values():
        pod["status"] = jobs.running()
    assert not stage.plan().status_can_wait


def as_left_by_another_controller(stage):
    for field in ("attempt", "history", "ready", "restarts", "retries", "cause"):
        stage.status.pop(field, None)
    for pod in stage.pods.values():
        pod["metadata"].pop("annotations", None)
    stage.events.clear()
    stage.transitions.clear()
    return stage


def test_another_controllers_running_job_goes_on_undisturbed():
    stage = as_left_by_another_controller(Stage(policy="ExitCode").start())
    before = stage.status["conditions"], stage.status["startTime"]
    planned = stage.wait(100).plan()
    assert planned == Plan(status=planned.status)
    stage.settle()
    assert (stage.status["conditions"], stage.status["startTime"]) == before
    assert stage.report(master=stage.exited(0)).conditions[-1] == "Succeeded"


@pytest.mark.parametrize("code", [0, 1])
def test_another_controllers_finished_job_stays_as_it_is(code):
    stage = Stage().start()
    stage.pods[MASTER]["status"] = stage.exited(code)
    stage.step()
    assert as_left_by_another_controller(stage).plan() == Plan()
