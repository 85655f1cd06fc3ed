"""Installs xgbctl on a cluster as an administrator would."""

from testbed import REPOSITORY, images
from testbed.cluster import Cluster
from testbed.errors import SetupError
from testbed.kubectl import Kubectl
from testbed.processes import announce

NAMESPACE = "xgbctl-system"
NAME = "xgbctl-operator"
SELECTOR = f"--selector=app.kubernetes.io/name={NAME}"


def install_operator(cluster: Cluster) -> None:
    """Put the working tree's images and manifests on the cluster, and wait for the operator."""
    cluster.load(images.OPERATOR)
    cluster.load(images.TRAINER)
    announce("Installing the operator")
    system = Kubectl(cluster.kubeconfig, NAMESPACE)
    was_installed = system("get", f"deployment/{NAME}", "--ignore-not-found").stdout
    cluster.kubectl("apply", "--kustomize", REPOSITORY / "manifests")
    if was_installed:
        # The image has the same name as before, so nothing else would replace the pods.
        system("rollout", "restart", f"deployment/{NAME}")
    if system("rollout", "status", f"deployment/{NAME}", "--timeout=120s", check=False).returncode:
        raise SetupError(f"the operator did not become ready:\n{system.report()}")
