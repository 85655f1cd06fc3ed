"""Jobs with the runtime annotation."""

import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.job.stage import ADDRESS, MASTER, WORKER_0, WORKER_1, Stage
from tests.support import jobs
from xgbctl.protocol.reports import (
    Ending,
    Missing,
    Progress,
    Report,
    read_ending,
    read_report,
    write_ending,
)

UNREADY = {"conditions": [{"type": "Ready", "status": "False"}]}


def started(**options):
    return Stage(jobs.runtime_job(**options)).start()


def variable(pod, name):
    return next(v["value"] for v in pod["spec"]["containers"][0]["env"] if v["name"] == name)


def incarnations(stage):
    return [int(variable(stage.pods[name], "XGBCTL_INCARNATION")) for name in sorted(stage.pods)]


def ending(stage, code, **fields):
    return stage.exited(code, message=write_ending(Ending(**fields)).decode())


def hear(stage, *missing, **progress):
    stage.observed["report"] = Report("job-uid", Progress(**progress), missing)
    return stage.settle()


def test_one_service_comes_first_is_handed_to_the_pods_and_goes_at_the_finish():
    stage = Stage(jobs.runtime_job(policy="OnFailure"))
    stage.step()
    assert (list(stage.services), stage.pods) == ([MASTER], {})
    pod = stage.start().pods[WORKER_1]
    assert (variable(pod, "XGBCTL_MASTER_IP"), variable(pod, "XGBCTL_JOB_UID")) == (
        ADDRESS,
        "job-uid",
    )
    assert (list(stage.services), pod["spec"]["restartPolicy"]) == ([MASTER], "Never")
    assert [port["port"] for port in stage.services[MASTER]["spec"]["ports"]] == [9999]
    stage.report(master=stage.exited(0))
    assert (stage.services, len(stage.pods)) == ({}, 3)


@pytest.mark.parametrize(("name", "expected"), [(MASTER, [2, 1, 1]), (WORKER_1, [1, 1, 2])])
@pytest.mark.parametrize("how", ["deleted", "gone", "killed"])
def test_only_the_lost_pod_is_replaced(name, expected, how):
    stage = started()
    if how == "deleted":
        stage.begin_deleting(name)
    elif how == "gone":
        del stage.pods[name]
    else:
        stage.pods[name]["status"] = stage.exited(137)
    stage.settle().reap()
    assert (incarnations(stage), stage.conditions[-1]) == (expected, "Restarting")
    assert stage.status["cause"]["pod"] == stage.status["history"][0]["cause"]["pod"] == name
    assert (stage.status["restarts"], stage.status.get("retries", 0)) == (1, how == "killed")
    assert stage.start().conditions == ["Created", "Running"]
    assert "cause" not in stage.status


def test_a_pod_that_will_not_go_holds_up_no_other_replacement():
    stage = started()
    stage.begin_deleting(MASTER)
    stage.settle().report(worker_0=stage.exited(137))
    assert (incarnations(stage), stage.stopping) == ([1, 3, 1], {MASTER})


def test_a_replacement_may_wait_for_a_node_for_hours_and_uses_no_retry():
    stage = started(backoffLimit=0)
    del stage.pods[WORKER_0]
    verdict = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    stage.settle().pods[WORKER_0]["status"] = jobs.phase("Pending", conditions=[verdict])
    hear(stage, Missing(1, seconds=7200), phase="Waiting").wait(7200).settle()
    assert (stage.conditions[-1], stage.status["cause"]["reason"]) == (
        "Restarting",
        "Unschedulable",
    )
    stage.begin_deleting(WORKER_0)
    assert (incarnations(stage.settle().reap()), stage.status["restarts"]) == ([1, 3, 1], 1)


def test_repeated_crashes_are_delayed_and_end_at_the_backoff_limit():
    stage = started(backoffLimit=2).report(worker_0=jobs.exited(137)).start()
    assert WORKER_0 not in stage.report(worker_0=stage.exited(139)).pods
    stage.wait(1).start().report(worker_0=stage.exited(139))
    assert "backoff limit" in stage.status["conditions"][-1]["message"]


def test_never_still_retries_nothing():
    stage = started(policy="Never")
    stage.begin_deleting(WORKER_0)
    assert stage.settle().conditions[-1] == "Failed"


@pytest.mark.parametrize("policy", ["ExitCode", "OnFailure"])
def test_an_error_in_the_users_code_is_its_own_ranks_and_is_not_retried(policy):
    stage = started(policy=policy)
    stage.report(master=ending(stage, 1, message="KeyError: 'age'", rank=2, permanent=True))
    assert (stage.conditions[-1], stage.status["restarts"]) == ("Failed", 0)
    assert stage.status["cause"]["message"] == f"Pod {WORKER_1} (rank 2) failed: KeyError: 'age'"


def test_a_rank_that_gives_up_restarts_the_whole_group():
    stage = started()
    stage.report(worker_0=ending(stage, 141, message="it is silent", rank=0))
    assert (stage.status["cause"]["pod"], stage.status["retries"]) == (MASTER, 1)
    assert incarnations(stage.reap()) == [2, 2, 2]


def test_incarnations_rise_through_a_suspension():
    stage = started().report(worker_0=jobs.exited(137)).start()
    stage.policy["suspend"] = True
    stage.settle().reap().policy["suspend"] = False
    assert incarnations(stage.settle()) == [3, 3, 3]


def test_the_annotation_takes_effect_with_the_next_attempt():
    stage = Stage(policy="ExitCode").start()
    stage.job["metadata"]["annotations"] = {"xgbctl.io/runtime": "true"}
    assert len(stage.settle().services) == 3
    stage.report(worker_0=stage.exited(137)).reap()
    assert (incarnations(stage), list(stage.services)) == ([1, 1, 1], [MASTER])
    assert "clusterIP" not in stage.services[MASTER]["spec"]


def test_a_pod_on_a_lost_node_is_removed_by_force_and_replaced_for_free():
    stage = started(backoffLimit=0)
    stage.observed["lost_nodes"] = {"node"}
    assert not stage.plan().nodes_to_check
    stage.observed.clear()
    assert stage.report(worker_0=jobs.running() | UNREADY).plan().nodes_to_check == {"node"}
    assert incarnations(stage) == [1, 1, 1]
    stage.observed["lost_nodes"] = {"node"}
    assert (incarnations(stage.settle()), stage.stopping) == ([1, 2, 1], set())
    assert stage.status["cause"]["reason"] == "NodeLost"


def test_an_ordinary_jobs_pod_is_never_removed_by_force():
    stage = Stage(policy="ExitCode").start()
    stage.observed["lost_nodes"] = {"node"}
    stage.begin_deleting(WORKER_0)
    assert WORKER_0 in stage.report(worker_0=jobs.running() | UNREADY).pods


def test_a_frozen_rank_is_replaced_once():
    stage = hear(started(), Missing(2, seconds=30, frozen=1))
    assert (stage.status["cause"]["reason"], stage.stopping) == ("RankFrozen", {WORKER_1})
    assert (incarnations(stage.reap().start()), stage.status["retries"]) == ([1, 1, 2], 1)


def test_a_rank_that_runs_and_never_joins_is_named_and_then_replaced():
    stage = started()
    stage.job["metadata"]["annotations"]["xgbctl.io/startup-seconds"] = "100"
    hear(stage.wait(99), Missing(1, seconds=5000))
    assert (stage.status["cause"]["reason"], stage.stopping) == ("WaitingForRank", set())
    assert stage.wait(1).status["cause"]["reason"] == "RankNeverJoined"
    assert stage.stopping == {WORKER_0}


def test_once_a_worker_has_finished_a_lost_worker_is_not_replaced_and_a_lost_master_restarts_all():
    stage = started().report(worker_0=jobs.exited(0))
    del stage.pods[WORKER_1]
    assert (WORKER_1 in stage.settle().pods, stage.conditions[-1]) == (False, "Running")
    stage.begin_deleting(MASTER)
    assert incarnations(stage.settle().reap()) == [2, 2, 2]


def test_a_master_that_waits_for_a_finished_worker_does_not_wait_for_ever():
    stage = hear(started().report(worker_0=jobs.exited(0)), Missing(1, seconds=10))
    assert (stage.status["cause"]["reason"], stage.status["retries"]) == ("RankLeft", 1)


def test_a_rank_that_outstays_its_job_is_stopped():
    stage = started().report(master=jobs.exited(0), worker_0=jobs.exited(0))
    assert not stage.wait(299).patches
    assert [patch.name for patch in stage.wait(1).patches] == [WORKER_1]


def test_progress_is_written_at_most_every_five_seconds():
    stage, rounds = started(), []
    for second in range(12):
        hear(
            stage,
            phase="Training",
            round=second,
            rounds=99,
            metric="auc",
            value=0.75,
            seconds_left=75,
        )
        rounds.append(stage.status["progress"]["round"])
        stage.now = stage.now.replace(second=second + 1)
    assert rounds == [0] * 5 + [5] * 5 + [10] * 2
    assert (stage.status["progress"]["score"], stage.status["progress"]["timeLeft"]) == (
        "auc=0.75",
        "1m15s",
    )


def test_the_master_and_one_worker_are_asked_for_it():
    stage = started()
    for number, pod in enumerate(stage.pods.values()):
        pod["status"]["podIP"] = f"10.0.0.{number}"
    assert stage.plan().ranks_to_ask == ("10.0.0.0", "10.0.0.1")
    assert stage.report(master=stage.exited(0)).plan().ranks_to_ask == ()


def test_a_new_master_does_not_set_the_progress_back():
    stage = hear(started(), phase="Training", round=40, rounds=99, seconds_left=5).wait(5)
    progress = hear(stage, phase="Loading").status["progress"]
    assert (progress["phase"], progress["round"], "timeLeft" in progress) == ("Loading", 40, False)


def test_a_checkpoint_that_cannot_be_written_is_reported():
    stage = hear(started(), phase="Training", checkpoint_error="disk full")
    assert (stage.conditions[-1], stage.events[-1].reason) == ("Running", "CheckpointFailed")
    assert stage.status["cause"]["message"].endswith("disk full")


def test_the_result_comes_from_the_termination_message():
    stage = started()
    result = Progress("Done", 80, 99, "auc", 0.9, model="s3://bucket/model")
    progress = stage.report(master=ending(stage, 0, progress=result)).status["progress"]
    assert (progress["round"], progress["score"], progress["model"]) == (
        80,
        "auc=0.9",
        result.model,
    )


@given(st.text(max_size=10), st.integers(0, 2000))
def test_an_ending_always_fits_and_can_be_read(text, times):
    written = write_ending(Ending(text * times, rank=3, permanent=True))
    read = read_ending(written.decode())
    assert len(written) <= 2048
    assert (text * times).startswith(read.message)
    assert msgspec.structs.replace(read, message="") == Ending("", 3, True)


@pytest.mark.parametrize(
    "text", ["plain", '{"a": 1}', '{"xgbctl":1,"rank":-1}', '{"xgbctl":1,"mes']
)
def test_any_other_termination_message_is_only_text(text):
    assert read_ending(text) == Ending(text)


FIELDS = st.sampled_from(["progress", "missing", "round", "rank", "seconds", "value", "model"])
JSON = st.recursive(
    st.none() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(FIELDS, inner),
)
COUNTS = st.integers(0, 5) | st.integers(0, 2**31 - 1)


@given(
    st.binary()
    | st.dictionaries(FIELDS, JSON).map(lambda d: json.dumps(d | {"jobUid": "u"}).encode())
)
def test_whatever_a_pod_sends_is_a_report_within_its_bounds_or_nothing(body):
    report = read_report(body, "u")
    assert report is None or read_report(msgspec.json.encode(report), "u") == report


@given(st.lists(st.builds(Missing, COUNTS, COUNTS, st.none() | COUNTS), max_size=4), COUNTS)
def test_no_report_can_finish_a_job_or_make_the_plan_raise(missing, count):
    stage = hear(started(), *missing, phase="Done", round=count, seconds_left=count, model="s3://x")
    assert stage.conditions[-1] in ("Running", "Restarting")
