"""A whole cluster with two nodes: kind where Docker runs, else kubelets in network namespaces."""

import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from testbed.cache import hold, is_held, locked
from testbed.cluster.base import CLUSTERS, Cluster
from testbed.cluster.kind import KindCluster
from testbed.cluster.namespaces.backend import NamespaceCluster
from testbed.errors import NoBackendError, SetupError
from testbed.processes import run

__all__ = ["Cluster", "backend", "running", "temporary"]

# Locked by the process that a temporary cluster belongs to.
OWNER_FILE = "owner"


def backend() -> type[Cluster]:
    """Return the kind of cluster that this machine can run."""
    if shutil.which("docker") and run("docker", "info", check=False).returncode == 0:
        return KindCluster
    if sys.platform == "linux" and os.geteuid() == 0:
        return NamespaceCluster
    raise NoBackendError("a cluster needs a running Docker engine, or root on Linux")


def running(name: str) -> Cluster:
    cluster = backend()(name)
    if not cluster.is_up():
        raise SetupError(f"cluster {name} is not up; run `python -m testbed up --name {name}`")
    return cluster


@contextmanager
def temporary() -> Iterator[Cluster]:
    """A cluster for one block. If this process is killed, the next such block cleans up."""
    new = backend()
    cluster = new(f"tmp-{secrets.token_hex(3)}")
    with ExitStack() as stack:
        with locked("clusters"):
            for owner in CLUSTERS.glob(f"*/{OWNER_FILE}"):
                if not is_held(owner):
                    new(owner.parent.name).down()
            cluster.folder.mkdir(mode=0o700, parents=True)
            stack.enter_context(hold(cluster.folder / OWNER_FILE))
        stack.callback(cluster.down)
        cluster.start(detached=False)
        yield cluster
