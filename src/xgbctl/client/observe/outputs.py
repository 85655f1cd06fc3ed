"""Where a finished job's model is, and bringing it from a bucket to this machine."""

import os
from dataclasses import dataclass
from pathlib import Path

from xgbctl.client.job import Job
from xgbctl.client.main_container import is_bucket, master_container
from xgbctl.errors import XgbctlError


@dataclass(frozen=True)
class Fetched:
    source: str
    folder: Path
    files: tuple[str, ...]


@dataclass(frozen=True)
class OnVolume:
    """The place of a model that is on a volume, where only a pod can read it."""

    # Such as "PersistentVolumeClaim models".
    volume: str
    # The model's path from the volume's root, and the path at which the job's pods saw it.
    path: str
    path_in_pod: str


def fetch(job: Job, folder: str | os.PathLike[str], overwrite: bool) -> Fetched | OnVolume:
    if not job.succeeded:
        raise XgbctlError(f"job {job.name} is {job.state}, and has a model only once it succeeds")
    source = job.model
    if source is None:
        output = master_container(job.spec).output
        hint = f"; its own --output is {output}" if output else ""
        raise XgbctlError(f"job {job.name} reported no model and is no `train --output`{hint}")
    # A plain path is a path in the pod. It is never looked up on this machine.
    return _download(source, Path(folder), overwrite) if is_bucket(source) else _locate(job, source)


def _download(source: str, folder: Path, overwrite: bool) -> Fetched:
    from xgbctl.model import folder as model_folder
    from xgbctl.storage.location import locate

    remote, local = locate(source), locate(str(folder))
    model_folder.check_output(local, overwrite, must_outlive_pod=False)
    model, _ = model_folder.read_model(source)
    files = {model_folder.MODEL: model} | {
        name: (remote / name).read() for name in (model_folder.REPORT, model_folder.METRICS)
    }
    model_folder.publish(local, files, overwrite)
    return Fetched(source, folder, tuple(files))


def _locate(job: Job, source: str) -> OnVolume:
    mounted = master_container(job.spec).mounted(source)
    match mounted.volume if mounted else None:
        case {"persistentVolumeClaim": {"claimName": claim}}:
            volume = f"PersistentVolumeClaim {claim}"
        case {"nfs": {"server": server, "path": path}}:
            volume = f"NFS export {server}:{path}"
        case {"hostPath": {"path": path}}:
            volume = f"folder {path} of the master's node"
        case None | {"emptyDir": _} | {"ephemeral": _}:
            raise XgbctlError(f"job {job.name} wrote to {source}, which is on no lasting volume")
        case other:
            volume = f"volume {other['name']}"
    assert mounted is not None
    return OnVolume(volume, mounted.path, source)
