"""From Kubeflow's controller to ours and back, by the steps in docs/moving-from-kubeflow.md."""

import json
import os
import re
import secrets
import subprocess

import pytest

from testbed import programs
from testbed.control_plane import ControlPlane
from testbed.processes import wait_until
from tests.job.stage import Stage
from tests.support import jobs
from tests.support.api import Api, Refused
from tests.support.operator import MANIFESTS, Operator, install, until_crd_is_served
from xgbctl.manifest.crd import crd

GUIDE = MANIFESTS.parent / "docs/moving-from-kubeflow.md"
WEBHOOKS = "validator.training-operator.kubeflow.org"
OUR_STATUS = ("ready", "restarts", "retries", "cause", "progress", "attempt", "history")


def loose_crd():
    """Like Kubeflow's: no rules, limits, enums or default policy, and none of our status."""

    def loosen(value):
        strict = ("x-kubernetes-validations", "enum", "minimum", "maximum", "maxProperties")
        if isinstance(value, list):
            return [loosen(item) for item in value]
        if isinstance(value, dict):
            return {key: loosen(item) for key, item in value.items() if key not in strict}
        return value

    loose = loosen(crd())
    fields = loose["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]
    del fields["spec"]["properties"]["runPolicy"]["default"]
    for name in OUR_STATUS:
        del fields["status"]["properties"][name]
    return json.dumps(loose)


@pytest.fixture
def own_cluster():
    """For the test that uninstalls. Its garbage collector would take the pods of a lost job."""
    with ControlPlane(controllers=["garbagecollector", "serviceaccount"]) as plane:
        install(plane, "namespace.yaml", "operator/rbac.yaml")
        yield Api(plane, "default")


@pytest.fixture(scope="module")
def plane_without_crd():
    with ControlPlane() as plane:
        install(plane, "namespace.yaml", "operator/rbac.yaml")
        yield plane


@pytest.fixture
def api(plane_without_crd):
    """A new namespace. The CRD that the test installs is deleted afterwards."""
    api = Api(plane_without_crd, f"test-{secrets.token_hex(4)}")
    api.call("POST", "/api/v1/namespaces", {"metadata": {"name": api.namespace}})
    api.create("serviceaccounts", {"metadata": {"name": "default"}})
    yield api
    api.plane.kubectl("delete", "crd", "xgboostjobs.kubeflow.org", "--ignore-not-found")
    wait_until(lambda: api.call("GET", api.groups["xgboostjobs"]) is None, "the CRD to go")


def install_kubeflows_crd(api):
    api.plane.kubectl("apply", "-f-", stdin=loose_crd())
    until_crd_is_served(api.plane)


def install_kubeflow(api):
    install_kubeflows_crd(api)
    api.plane.restart_controllers()
    api.plane.kubectl("create", "namespace", "kubeflow")
    deployment = ["deployment", "training-operator", "--image=x", "--", "/manager"]
    api.plane.kubectl("-n", "kubeflow", "create", *deployment)


def register_webhooks(api):
    """They fail closed, and nothing serves them."""
    hooks = [
        {
            "name": f"validator.{kind}.training-operator.kubeflow.org",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": {"service": {"namespace": "kubeflow", "name": "training-operator"}},
            "rules": [
                {
                    "apiGroups": ["kubeflow.org"],
                    "apiVersions": ["v1"],
                    "resources": [f"{kind}s"],
                    "operations": ["CREATE", "UPDATE"],
                }
            ],
        }
        for kind in ("tfjob", "xgboostjob", "pytorchjob")
    ]
    path = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"
    api.call("POST", path, {"metadata": {"name": WEBHOOKS}, "webhooks": hooks})


def left_by_kubeflow(api, name, master_status):
    """Stores a job with the children and the status that Kubeflow's controller gives it."""
    job = api.submit(name=name, policy="ExitCode")
    stage = Stage(jobs.job(name, policy="ExitCode"))
    stage.job["metadata"] |= {"namespace": "default", "uid": job.read()["metadata"]["uid"]}
    for create in stage.plan().creates:
        create.body["metadata"].pop("annotations", None)
        api.create(f"{create.kind.lower()}s", create.body)
    job.report("master-0", master_status)
    job.report("worker-0", jobs.running()).report("worker-1", jobs.running())
    status = {
        "conditions": [{"type": t, "status": "True"} for t in ["Created", master_status["phase"]]],
        "replicaStatuses": {"Master": {}, "Worker": {"active": 2}},
        "startTime": jobs.stamp(),
    }
    api.patch("xgboostjobs", f"{name}/status", {"status": status})
    return job


def follow(api, heading):
    """Runs a section's commands. There are no nodes, so nothing can wait for a rollout."""
    section = GUIDE.read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    script = "\n".join(re.findall(r"```sh\n(.*?)```", section, re.DOTALL))
    script = re.sub(r".* rollout status .*", "", script)
    assert "kubectl" in script
    path = f"{programs.path('kubectl').parent}{os.pathsep}{os.environ['PATH']}"
    environment = api.plane.kubectl.environment | {"PATH": path}
    # Deleting a namespace takes a controller that does not run here.
    script = script.replace("kubectl delete", "kubectl delete --wait=false")
    subprocess.run(["sh", "-ec", script], env=environment, cwd=MANIFESTS.parent, check=True)


def test_jobs_survive_the_takeover_the_way_back_and_the_uninstall(own_cluster):
    api = own_cluster
    install_kubeflow(api)
    ending, lasting = (
        left_by_kubeflow(api, name, jobs.running()) for name in ("ending", "lasting")
    )
    finished = [left_by_kubeflow(api, f"exit{code}", jobs.exited(code)) for code in (0, 1)]
    register_webhooks(api)
    pods = api.all("pods")
    versions = [job.read()["metadata"]["resourceVersion"] for job in finished]

    follow(api, "Take over")
    hooks = api.plane.kubectl.get("validatingwebhookconfiguration", WEBHOOKS)["webhooks"]
    assert [hook["name"].split(".")[1] for hook in hooks] == ["tfjob", "pytorchjob"]
    with Operator(api.plane).until_leading():
        lasting.until(lambda: lasting.status.get("ready") == "3/3", "our status")
        assert api.all("pods") == pods
        ending.report("master-0", jobs.exited(0)).until_state("Succeeded")
        api.submit(name="new").start()
    assert [job.read()["metadata"]["resourceVersion"] for job in finished] == versions

    pods, stored = api.all("pods"), api.all("xgboostjobs")
    for heading in ("The way back", "Uninstall"):
        follow(api, heading)
        assert (api.all("pods"), api.all("xgboostjobs")) == (pods, stored)


def test_jobs_that_our_crd_would_refuse_still_load_and_get_status(api):
    install_kubeflows_crd(api)
    lower = jobs.job("lower", cleanPodPolicy="Everything", backoffLimit=-1)
    specs = lower["spec"]["xgbReplicaSpecs"]
    lower["spec"]["xgbReplicaSpecs"] = {key.lower(): value for key, value in specs.items()}
    usable = api.submit(lower)
    unusable = [
        api.submit(name="j" * 60),
        api.submit(name="policy", policy="Sometimes"),
        api.submit(name="negative", workers=-1),
        api.submit(name="container", container={"name": "other"}),
    ]
    install(api.plane, "crd.yaml")
    with Operator(api.plane):
        for job in unusable:
            job.until_state("Failed").until_cause("InvalidSpec")
        usable.start().edit(runPolicy={"activeDeadlineSeconds": 600})
        usable.report("master-0", jobs.exited(0)).until_state("Succeeded")
        assert len(usable.pods) == 3
    with pytest.raises(Refused, match="the only replica types"):
        api.submit(
            lower
            | {
                "metadata": {"name": "again"},
                "spec": {"xgbReplicaSpecs": {"master": specs["Master"]}},
            }
        )


def test_the_operator_waits_for_a_crd_that_keeps_its_status(api):
    with Operator(api.plane) as operator:
        assert operator.process.wait(60) == 1
        [line] = operator.log
        assert line["event"].endswith("is not installed; run: kubectl apply -k manifests")

    install_kubeflows_crd(api)
    job = api.submit(policy="ExitCode")
    with Operator(api.plane).until_logged("would prune status.ready") as operator:
        unready = operator.probe("/readyz")
        assert (unready.status_code, "manifests/crd.yaml" in unready.text) == (503, True)
        assert (operator.probe("/healthz").status_code, job.status, job.pods) == (200, {}, {})

        install(api.plane, "crd.yaml")
        pods = job.start().uids
        assert operator.probe("/readyz").status_code == 200

        api.plane.kubectl("apply", "-f-", stdin=loose_crd())
        wait_until(lambda: "attempt" not in job.status, "the loose CRD to be served")
        job.report("worker-0", jobs.exited(137))
        wait_until(
            lambda: "would prune" in operator.probe("/readyz").text, "the operator to notice"
        )
        assert job.uids == pods

        install(api.plane, "crd.yaml")
        job.until_attempt(2)
