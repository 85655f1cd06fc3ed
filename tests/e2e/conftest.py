"""The working tree's images and manifests, installed on a whole cluster."""

import os
import secrets
from contextlib import nullcontext

import pytest

from testbed.cluster import running, temporary
from testbed.install import NAMESPACE, install_operator
from testbed.kubectl import Kubectl
from testbed.processes import wait_until


@pytest.fixture(scope="session")
def cluster():
    """A temporary cluster, or the running one that XGBCTL_TEST_CLUSTER names."""
    name = os.environ.get("XGBCTL_TEST_CLUSTER")
    with nullcontext(running(name)) if name else temporary() as cluster:
        install_operator(cluster)
        yield cluster


@pytest.fixture(scope="session")
def system(cluster):
    """kubectl in the operator's namespace."""
    return Kubectl(cluster.kubeconfig, NAMESPACE)


@pytest.fixture
def kubectl(cluster):
    """kubectl in a namespace of this test's own."""
    kubectl = Kubectl(cluster.kubeconfig, f"test-{secrets.token_hex(3)}")
    cluster.kubectl("create", "namespace", kubectl.namespace)
    # Pods are refused until the namespace has its service account.
    wait_until(lambda: kubectl.get("serviceaccounts")["items"], "the default service account")
    yield kubectl
    cluster.kubectl("delete", "namespace", kubectl.namespace, "--wait=false")


def pytest_itemcollected(item):
    # The first test's set-up may include downloading and building everything.
    item.add_marker(pytest.mark.timeout(600, func_only=True))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """Add the state of the cluster to a failure, before the test's namespace goes."""
    report = yield
    if report.failed and call.when == "call" and (cluster := item.funcargs.get("cluster")):
        for kubectl in (Kubectl(cluster.kubeconfig, NAMESPACE), item.funcargs.get("kubectl")):
            if kubectl:
                report.sections.append((f"namespace {kubectl.namespace}", kubectl.report()))
    return report
