"""The host's side of the cluster."""

import os
import select
import signal
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat
from pathlib import Path
from tempfile import NamedTemporaryFile
from urllib.parse import quote

from testbed import programs
from testbed.cache import is_held
from testbed.cluster.base import Cluster
from testbed.cluster.namespaces import buildah
from testbed.cluster.namespaces.layout import BASE_IMAGE, NODES, as_init
from testbed.images import Image
from testbed.processes import Server, announce, run

PROGRAMS = ("coredns", "etcd", "kube-apiserver", "kube-scheduler", "kubelet", "kube-proxy")


class NamespaceCluster(Cluster):
    @property
    def nodes(self) -> list[str]:
        return [node.name for node in NODES]

    def is_up(self) -> bool:
        return is_held(self.folder / "hub.lock")

    def start(self, *, detached: bool) -> None:
        base = buildah.base_image()
        for program in PROGRAMS:
            programs.path(program)  # The hub has no network to install them over.
        announce(f"Starting cluster {self.name} in network namespaces")
        self._hub = Server(as_init("hub", self.folder), self.folder / "hub.log", detached=detached)
        self._hub.wait_until(self.kubeconfig.exists, 120)
        self._hub.wait_until(lambda: all(self._socket(node).exists() for node in self.nodes))
        self._import(base, BASE_IMAGE)
        self._hub.wait_until(self._nodes_take_pods, 120)

    def stop(self) -> None:
        # The lock proves that the ID is still the hub's.
        if self.is_up():
            with os.fdopen(os.pidfd_open(self._hub_pid()), "rb") as hub:
                signal.pidfd_send_signal(hub.fileno(), signal.SIGKILL)
                select.select([hub], [], [])  # PID 1 is the last in its namespace to go.

    @classmethod
    def build(cls, image: Image) -> None:
        buildah.build(image)

    def load(self, image: Image) -> None:
        self._import(buildah.build(image), image.name)

    def cut(self, node: str) -> None:
        self._set_link(node, "down")

    def heal(self, node: str) -> None:
        self._set_link(node, "up")

    def _set_link(self, node: str, state: str) -> None:
        run("nsenter", f"--target={self._hub_pid()}", "--net", "ip", "link", "set", node, state)

    def _hub_pid(self) -> int:
        return int((self.folder / "hub.pid").read_text())

    def _hub_memory(self) -> Path:
        """The hub's /run, which goes when the hub does."""
        return Path(f"/proc/{self._hub_pid()}/root/run")

    def _socket(self, node: str) -> Path:
        return self._hub_memory() / node / "containerd/containerd.sock"

    def _nodes_take_pods(self) -> bool:
        # A node is tainted from its creation until it is ready.
        nodes = self.kubectl.get("nodes")["items"]
        return sum(not node["spec"].get("taints") for node in nodes) == len(NODES)

    def _import(self, image_id: str, name: str) -> None:
        receipt = self.folder / f"{quote(name, safe='')}.image"
        if receipt.exists() and receipt.read_text() == image_id:
            return
        with NamedTemporaryFile(dir=self._hub_memory()) as archive, ThreadPoolExecutor() as threads:
            buildah.export(image_id, name, archive.name)
            list(threads.map(self._import_archive, self.nodes, repeat(archive.name)))
        receipt.write_text(image_id)

    def _import_archive(self, node: str, archive: str) -> None:
        ctr = ["ctr", f"--address={self._socket(node)}", "--namespace=k8s.io"]
        run(*ctr, "images", "import", archive)
        run(*ctr, "content", "prune", "references")  # Unpacked layers need not be kept twice.
