"""`doctor` on a cluster of its own, which has one fault after another."""

import json

import pytest
import yaml

from testbed.control_plane import ControlPlane
from testbed.processes import wait_until
from tests.support import jobs as manifests
from tests.support.api import Api
from tests.support.operator import MANIFESTS, install, until_crd_is_served
from xgbctl.client import Jobs, Verdict


@pytest.fixture(scope="module")
def bare():
    with ControlPlane() as plane:
        yield plane


def finding(kubeconfig, check, **options):
    findings = Jobs(kubeconfig=kubeconfig).doctor(run_smoke_job=False, **options)
    found = next(each for each in findings if each.check == check)
    return found.verdict, found.detail


def apply(plane, document):
    plane.kubectl("apply", "--filename=-", stdin=json.dumps(document))


def test_from_no_crd_to_a_pruning_one_to_ours(bare, xgbctl, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(bare.kubeconfig))
    result = xgbctl.run("doctor")
    verdicts = [line.split()[0] for line in result.out.splitlines()]
    assert (result.status, verdicts) == (1, ["failed", "failed", "ok", "ok", "ok", "skipped"])
    for line in ("get", "get a", "get -w", "submit a -- smoke"):
        assert "CRD xgboostjobs.kubeflow.org is not installed" in xgbctl.refuses(line)

    crd = yaml.safe_load((MANIFESTS / "crd.yaml").read_text())
    status = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"]
    del status["properties"]["attempt"]
    apply(bare, crd)
    wait_until(lambda: "lacks status.attempt" in finding(bare.kubeconfig, "CRD")[1], "the verdict")
    install(bare, "crd.yaml")
    wait_until(lambda: finding(bare.kubeconfig, "CRD")[0] is Verdict.OK, "our CRD")
    until_crd_is_served(bare)
    Api(bare, "default").submit(manifests.job())
    assert "No operator has taken the job up" in xgbctl("describe train")


def test_a_lease_that_stands_still_is_no_leader_and_the_pod_says_why(bare):
    api = Api(bare, "ops")
    bare.kubectl("create", "namespace", "ops")
    api.create("serviceaccounts", {"metadata": {"name": "default"}})
    spec = {"holderIdentity": "dead", "leaseDurationSeconds": 1}
    api.create("leases", {"metadata": {"name": "xgbctl-operator"}, "spec": spec})
    metadata = {"name": "operator", "labels": {"app.kubernetes.io/name": "xgbctl-operator"}}
    api.create(
        "pods", {"metadata": metadata, "spec": {"containers": [{"name": "a", "image": "i"}]}}
    )
    ended = manifests.down(1, message="starting\npermission is missing\n")
    status = manifests.phase("Running", manifests.container(ended, "a"))
    api.patch("pods", "operator/status", {"status": status})
    assert finding(bare.kubeconfig, "leader", operator_namespace="ops") == (
        Verdict.FAILED,
        "nobody renewed the Lease ops/xgbctl-operator in 1 s; pod operator: permission is missing",
    )


def test_what_a_user_may_not_see_is_skipped_and_what_they_may_not_do_is_named(bare):
    bare.kubectl("create", "serviceaccount", "user")
    bare.kubectl("create", "role", "r", "--verb=get,list,watch", "--resource=pods,pods/log")
    bare.kubectl("create", "rolebinding", "r", "--role=r", "--serviceaccount=default:user")
    kubeconfig = bare.write_kubeconfig(bare.service_account_token("default", "user"))
    verdict, detail = finding(kubeconfig, "permissions")
    assert verdict is Verdict.FAILED
    assert "create, patch, delete xgboostjobs.kubeflow.org in namespace default" in detail
    assert "pods" not in detail
    for check in ("leader", "Kubeflow's controller", "Kubeflow's webhook"):
        assert finding(kubeconfig, check)[0] is Verdict.SKIPPED


@pytest.mark.parametrize(
    ("replicas", "flags", "verdict"),
    [
        (1, [], Verdict.FAILED),
        (1, ["--enable-scheme=tfjob", "--enable-scheme", "XGBoostJob"], Verdict.FAILED),
        (0, [], Verdict.OK),
        (1, ["--enable-scheme=tfjob"], Verdict.OK),
    ],
)
def test_kubeflows_controller_is_a_fault_only_while_it_serves_our_kind(
    bare, replicas, flags, verdict
):
    image = "ghcr.io/kubeflow/training-v1/training-operator:v1"
    container = {"name": "a", "image": image, "command": ["/manager", *flags]}
    template = {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [container]}}
    spec = {"replicas": replicas, "selector": {"matchLabels": {"a": "b"}}, "template": template}
    apply(
        bare,
        {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "a"}, "spec": spec},
    )
    assert finding(bare.kubeconfig, "Kubeflow's controller")[0] is verdict


@pytest.mark.parametrize(("kind", "verdict"), [("xgboostjob", "failed"), ("tfjob", "ok")])
def test_kubeflows_webhook_is_a_fault_only_with_an_entry_for_our_kind(bare, kind, verdict):
    webhook = {
        "name": f"validator.{kind}.training-operator.kubeflow.org",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"service": {"namespace": "kubeflow", "name": "training-operator"}},
    }
    configuration = {
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "validator.training-operator.kubeflow.org"},
        "webhooks": [webhook],
    }
    apply(bare, configuration)
    assert finding(bare.kubeconfig, "Kubeflow's webhook")[0] == verdict
