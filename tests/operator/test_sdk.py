"""Kubeflow's own Python SDK as the client. Logs need a kubelet, so the cluster tests read them."""

import pytest

from tests.support import jobs

# The SDK is imported late, so that a run which leaves these tests out does not pay for it.
pytestmark = [pytest.mark.outside, pytest.mark.usefixtures("operator")]


@pytest.fixture
def sdk(api):
    from kubeflow.training import TrainingClient

    config = str(api.plane.kubeconfig)
    return TrainingClient(config_file=config, namespace=api.namespace, job_kind="XGBoostJob")


def test_create_wait_list_update_and_delete(sdk, api):
    from tests.support.sdk import sdk_job

    sdk.create_job(job=sdk_job("train", "trainer", ["true"]))
    job = api.job("train").start()
    assert sdk.is_job_running("train")
    assert sdk.get_job_pod_names("train", is_master=True) == ["train-master-0"]
    assert sdk.get_job_pod_names("train", replica_type="worker", replica_index=1) == [
        "train-worker-1"
    ]

    model = sdk.get_job("train")
    model.spec.run_policy.backoff_limit = 5
    sdk.update_job(model, "train")
    assert job.read()["spec"]["runPolicy"]["backoffLimit"] == 5

    job.report("master-0", jobs.exited(0))
    done = sdk.wait_for_job_conditions("train", polling_interval=0.1, wait_timeout=30)
    assert done.status.replica_statuses["Worker"].succeeded == 2
    states = ("created", "running", "restarting", "succeeded", "failed")
    assert [getattr(sdk, f"is_job_{s}")("train") for s in states] == [
        True,
        False,
        False,
        True,
        False,
    ]

    sdk.delete_job("train")
    job.until_pods(0)
    assert sdk.list_jobs() == []


def test_a_job_from_plain_yaml_can_be_listed_and_a_retry_is_no_failure(sdk, api):
    job = api.submit(policy="ExitCode").start().report("worker-0", jobs.exited(137))
    job.until_state("Restarting")
    [listed] = sdk.list_jobs()
    assert listed.spec.run_policy.suspend is False
    assert (sdk.is_job_restarting("train"), sdk.is_job_failed("train")) == (True, False)
