"""The API server and `xgbctl validate` give the same verdict on the same job."""

import json

import pytest

from testbed import generate
from tests.support import jobs
from tests.support.api import Refused
from xgbctl.manifest.check import problems

WORKER = "spec.xgbReplicaSpecs.Worker"
MAIN = f"{WORKER}.template.spec.containers[0]"


def edited(path, value, **options):
    """A job with the field at `path` set, or with `...` removed."""
    job = parent = jobs.job(**options)
    *parents, last = path.replace("[0]", ".0").split(".")
    for key in parents:
        parent = parent[0] if key == "0" else parent.setdefault(key, {})
    if value is ...:
        del parent[last]
    else:
        parent[last] = value
    return job


def apply(api, job):
    return api.create("xgboostjobs", job, dryRun="All", fieldValidation="Strict")


BAD = [
    (jobs.job("1st"), "metadata.name", "start with a lower-case letter"),
    (jobs.job("a.b"), "metadata.name", "start with a lower-case letter"),
    (jobs.job("j" * 55), "metadata.name", "shorten it"),
    (jobs.job("j" * 55, workers=None), "metadata.name", "shorten it"),
    (jobs.job("j" * 54, workers=11), "metadata.name", "shorten it"),
    (jobs.job("j" * 52, workers=1001), "metadata.name", "shorten it"),
    (edited("metadata", {"generateName": "j" * 50}), "metadata.name", "shorten it"),
    (edited("spec", ...), "spec", "equired"),
    (edited("spec.xgbReplicaSpecs.Master", ...), "xgbReplicaSpecs", "needs a Master"),
    (edited("spec.xgbReplicaSpecs.Master.replicas", ...), "xgbReplicaSpecs", "replicas: 1"),
    (edited("spec.xgbReplicaSpecs.Master.replicas", 2), "xgbReplicaSpecs", "replicas: 1"),
    (
        edited("spec.xgbReplicaSpecs.worker", jobs.replica(jobs.job())),
        "xgbReplicaSpecs",
        "spelt so",
    ),
    (edited(f"{WORKER}.replicas", -1), f"{WORKER}.replicas", "0"),
    (edited(f"{WORKER}.replicas", 100_000), f"{WORKER}.replicas", "1024"),
    (edited(f"{WORKER}.restartPolicy", "never"), "restartPolicy", "OnFailure"),
    (edited(f"{WORKER}.template", ...), "containers", "name the container"),
    (edited(f"{WORKER}.template.spec.containers", []), "containers", "name the container"),
    (edited(f"{MAIN}.name", "xgboostjob"), "containers", "name the container"),
    (edited(f"{MAIN}.name", ...), f"{MAIN}.name", "equired"),
    (edited(f"{MAIN}.image", ...), "containers", "give every container an image"),
    (edited(f"{MAIN}.comand", ["x"]), f"{MAIN}.comand", "unknown field"),
    (edited(f"{MAIN}.command", "python x.py"), f"{MAIN}.command", "must be"),
    (edited(f"{MAIN}.env", [{"name": "A", "value": 1}]), "env[0].value", "must be"),
    (edited(f"{MAIN}.env", [{"name": "A"}, {"name": "A"}]), "env[1]", "name"),
    (edited(f"{MAIN}.imagePullPolicy", "always"), "imagePullPolicy", "IfNotPresent"),
    (edited(f"{MAIN}.resources.limits.memory", "4GB"), "limits.memory", "4GB"),
    (edited(f"{WORKER}.template.kind", "Pod"), "template.kind", "unknown field"),
    (edited("spec.backoffLimit", 1), "spec.backoffLimit", "unknown field"),
    (jobs.job(cleanPodPolicy="all"), "cleanPodPolicy", "Running"),
    (jobs.job(backoffLimit=-1), "backoffLimit", "0"),
    (jobs.job(backoffLimit=2**31), "backoffLimit", "2147483647"),
    (edited(f"{WORKER}.template.spec.priority", 2**31), "spec.priority", "2147483647"),
    (jobs.job(ttlSecondsAfterFinished=-1), "ttlSecondsAfterFinished", "0"),
    (jobs.job(activeDeadlineSeconds=-1), "activeDeadlineSeconds", "0"),
    (jobs.job(suspend="true"), "suspend", "must be"),
    (jobs.job(managedBy="me"), "managedBy", "kueue.x-k8s.io/multikueue"),
]

GOOD = [
    jobs.job("j" * 54, workers=10),
    jobs.job("j" * 53, workers=100),
    jobs.job("j" * 51, workers=1024),
    jobs.job(workers=0, policy="ExitCode", managedBy="kueue.x-k8s.io/multikueue"),
    edited("metadata", {"generateName": "train-"}),
    edited(f"{WORKER}.replicas", ...),
    edited(f"{WORKER}.template.spec.restartPolicy", "ExitCode"),
    edited(f"{WORKER}.template.metadata", {"creationTimestamp": None, "labels": {"a": "b"}}),
    edited(f"{WORKER}.template.spec.tolerations", [{"operator": "Exists", "effect": ""}]),
    edited(f"{MAIN}.resources", {"limits": {"cpu": 2, "memory": "1.5Gi"}, "requests": None}),
    edited(f"{MAIN}.ports", [{"containerPort": 1}, {"containerPort": 1, "protocol": "UDP"}]),
]


@pytest.mark.parametrize(("job", "field", "remedy"), BAD, ids=[f"{f}-{r}" for _, f, r in BAD])
def test_a_bad_job_is_refused_with_the_field_and_the_remedy(api, job, field, remedy):
    with pytest.raises(Refused) as refusal:
        apply(api, job)
    for verdict in (str(refusal.value), "; ".join(map(str, problems(job)))):
        assert field in verdict
        assert remedy in verdict


@pytest.mark.parametrize("job", GOOD)
def test_a_good_job_is_accepted(api, job):
    assert apply(api, job)["kind"] == "XGBoostJob"
    assert problems(job) == []


def test_plain_kubectl_apply_refuses_a_typo_in_a_template(api):
    typo = json.dumps(edited(f"{MAIN}.comand", ["x"]))
    result = api.plane.kubectl("apply", "-n", api.namespace, "-f-", stdin=typo, check=False)
    assert f'unknown field "{MAIN}.comand"' in result.stderr


def test_the_defaults_that_kueue_and_the_sdk_need_are_stored_and_no_others(api):
    container = {"ports": [{"containerPort": 1}], "livenessProbe": {"grpc": {"port": 1}}}
    spec = apply(api, jobs.job(container=container))["spec"]
    assert spec["runPolicy"] == {"suspend": False}
    main = {
        "name": "xgboost",
        "image": "trainer",
        "ports": [{"containerPort": 1, "protocol": "TCP"}],
        "livenessProbe": {"grpc": {"port": 1, "service": ""}},
    }
    assert spec["xgbReplicaSpecs"]["Master"] == {
        "replicas": 1,
        "template": {"spec": {"containers": [main]}},
    }


@pytest.mark.parametrize(
    ("before", "edit"),
    [
        (jobs.job(), {"runPolicy": {"managedBy": "kueue.x-k8s.io/multikueue"}}),
        (jobs.job(managedBy="kueue.x-k8s.io/multikueue"), {"runPolicy": None}),
        (
            jobs.job(schedulingPolicy={"queue": "a"}),
            {"runPolicy": {"schedulingPolicy": {"queue": "b"}}},
        ),
        (jobs.job("j" * 54), {"xgbReplicaSpecs": {"Worker": {"replicas": 11}}}),
    ],
)
def test_edits_that_cannot_work_are_refused(api, before, edit):
    with pytest.raises(Refused, match=r"cannot be changed|shorten it"):
        api.submit(before).edit(**edit)


def test_the_generated_files_are_current(plane):
    assert generate.SCHEMAS_FILE.read_text() == generate.kubernetes_schemas(plane)
    assert generate.CRD_FILE.read_text() == generate.crd_text()
