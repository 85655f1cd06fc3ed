import pytest
import structlog

from tests.client.shell import Shell
from xgbctl.client import Jobs


@pytest.fixture
def xgbctl(capsys, tmp_path, monkeypatch):
    """The commands, in an empty folder and with no cluster."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "no-kubeconfig"))
    monkeypatch.delenv("NO_COLOR", raising=False)
    with Shell(capsys) as shell:
        yield shell
    structlog.reset_defaults()


@pytest.fixture
def api(api, xgbctl, monkeypatch):
    """A new namespace, which is also the context's."""
    kubeconfig = api.plane.write_kubeconfig(api.plane.admin_token, namespace=api.namespace)
    monkeypatch.setenv("KUBECONFIG", str(kubeconfig))
    return api


@pytest.fixture
def jobs(api):
    return Jobs()
