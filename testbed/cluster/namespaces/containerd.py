"""Hands an image to a node's containerd, leaving out the layers that it has already unpacked."""

import hashlib
import json
import shlex
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path

from testbed.processes import run


def import_image(socket: Path, layout: Path) -> None:
    """`layout` is an OCI layout that holds one uncompressed image."""
    ctr = ["ctr", f"--address={socket}", "--namespace=k8s.io"]
    snapshots = run(*ctr, "snapshots", "list").stdout.split()
    files = ["oci-layout", "index.json", *map(_blob, _needed_digests(layout, set(snapshots)))]
    tar = ["tar", "--create", f"--directory={layout}", *files]
    run("bash", "-o", "pipefail", "-c", f"{shlex.join(tar)} | {shlex.join(ctr)} images import -")
    run(*ctr, "content", "prune", "references")  # Once unpacked, a layer need not be kept twice.


def _needed_digests(layout: Path, snapshots: set[str]) -> Iterator[str]:
    [entry] = json.loads((layout / "index.json").read_text())["manifests"]
    manifest = json.loads((layout / _blob(entry["digest"])).read_text())
    yield entry["digest"]
    yield manifest["config"]["digest"]
    layers = [layer["digest"] for layer in manifest["layers"]]
    for layer, chain_id in zip(layers, accumulate(layers, _chain_id), strict=True):
        if chain_id not in snapshots:
            yield layer


def _chain_id(below: str, layer: str) -> str:
    """The OCI image specification's name for a stack of layers, which names the snapshot."""
    return "sha256:" + hashlib.sha256(f"{below} {layer}".encode()).hexdigest()


def _blob(digest: str) -> str:
    return f"blobs/{digest.replace(':', '/')}"
