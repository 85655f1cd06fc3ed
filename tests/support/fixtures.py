"""Fixtures for the tests that need a real server."""

import secrets

import pytest

from testbed.processes import wait_until
from tests.support.api import Api
from tests.support.operator import Operator, install, until_crd_is_served
from tests.support.s3 import seaweedfs
from xgbctl.kube.client import Client
from xgbctl.kube.credentials import find_credentials


@pytest.fixture(scope="session")
def plane(control_plane):
    """The shared control plane, with the manifests applied."""
    install(control_plane)
    until_crd_is_served(control_plane)
    control_plane.restart_controllers()
    return control_plane


@pytest.fixture
def api(plane):
    """A new namespace."""
    api = Api(plane, f"test-{secrets.token_hex(4)}")
    api.call("POST", "/api/v1/namespaces", {"metadata": {"name": api.namespace}})
    wait_until(lambda: api.get("serviceaccounts", "default"), "the default service account")
    yield api
    api.call("DELETE", api.path("xgboostjobs"))


@pytest.fixture(scope="module")
def operator(plane):
    """One operator for a module's tests. Modules that start their own do not ask for it."""
    with Operator(plane) as operator:
        yield operator.until_leading()


@pytest.fixture
async def client(plane):
    async with Client(find_credentials(str(plane.kubeconfig))) as client:
        yield client


@pytest.fixture(scope="module")
def s3_server(tmp_path_factory):
    with seaweedfs(tmp_path_factory.mktemp("seaweedfs")) as server:
        yield server
