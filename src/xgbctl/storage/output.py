"""Writing results so that they are whole or absent, and checking beforehand that we can."""

import contextlib
import os
import re
from collections.abc import Callable
from pathlib import Path, PurePosixPath

import pyarrow as pa

from xgbctl.errors import XgbctlError
from xgbctl.storage.location import Location
from xgbctl.storage.retries import retrying

_MEMORY_FILESYSTEMS = ("tmpfs", "ramfs")
_EMPTY_DIR = "/volumes/kubernetes.io~empty-dir/"


def check_writable(target: Location, must_outlive_pod: bool) -> None:
    if target.is_local and must_outlive_pod:
        mounts = Path("/proc/self/mountinfo").read_text()
        if is_ephemeral(os.path.realpath(target.path), mounts):
            raise XgbctlError(
                f"{target} would vanish with the pod. Write to a persistent volume, s3:// or "
                "gs://, or give --allow-ephemeral-output if another container copies it away"
            )
    if target.is_folder():
        raise XgbctlError(f"cannot write {target}: it is a folder")
    probe = target.parent / f".{target.base_name}.probe"
    _write(probe, target, lambda stream: None)
    remove(probe)


def is_ephemeral(path: str, mounts: str) -> bool:
    """Whether `path` is in the container's own layer, in memory or on an emptyDir."""
    ephemeral, longest = True, -1
    for line in mounts.splitlines():
        fields = line.split()
        source, point = fields[3], re.sub(r"\\(\d{3})", lambda m: chr(int(m[1], 8)), fields[4])
        # Of two mounts on one point, the later hides the earlier.
        if PurePosixPath(path).is_relative_to(point) and len(point) >= longest:
            filesystem = fields[fields.index("-") + 1]
            longest = len(point)
            ephemeral = (
                point == "/"
                or _EMPTY_DIR in source
                # A host's folder that happens to be in memory outlives the pod.
                or (filesystem in _MEMORY_FILESYSTEMS and source == "/")
            )
    return ephemeral


def staged(target: Location) -> Location:
    """Where `target` is written first. Readers of tables skip its name, which starts with a dot."""
    return target.parent / f".{target.base_name}.partial"


def stage(target: Location, write: Callable[[pa.NativeFile], object]) -> None:
    """Write beside `target`. After a transient fault, `write` is called again."""
    try:
        _write(staged(target), target, write)
    except BaseException:
        with contextlib.suppress(OSError):
            target.filesystem.delete_file(staged(target).path)
        raise


def commit(target: Location) -> None:
    """A rename on a disk, and a copy on an object store. Either way it is all or nothing."""

    def move() -> None:
        # A try whose reply was lost may have done the work.
        if staged(target).exists() or not target.exists():
            target.filesystem.move(staged(target).path, target.path)

    retrying("write", target, move)


def remove(target: Location) -> None:
    def attempt() -> None:
        with contextlib.suppress(FileNotFoundError):
            target.filesystem.delete_file(target.path)

    retrying("remove", target, attempt)


def _write(file: Location, target: Location, write: Callable[[pa.NativeFile], object]) -> None:
    def attempt() -> None:
        if file.is_local:
            Path(file.parent.path).mkdir(parents=True, exist_ok=True)
        with file.filesystem.open_output_stream(file.path, compression=None) as stream:
            write(stream)
        if file.is_local:
            # Or a crash could keep the new name and lose the contents.
            with Path(file.path).open("rb+") as written:
                os.fsync(written.fileno())

    retrying("write", target, attempt)
