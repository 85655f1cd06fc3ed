"""Local paths, S3 and GCS behind Arrow's filesystems."""

import functools
import os
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.fs

from xgbctl.errors import XgbctlError
from xgbctl.storage.retries import retrying

_SCHEMES = {"s3": "s3", "s3a": "s3", "gs": "gs", "gcs": "gs"}


@dataclass(frozen=True)
class Location:
    """A file or folder. `name` is how the user wrote it, and what messages say."""

    name: str
    filesystem: pa.fs.FileSystem
    path: str

    def __str__(self) -> str:
        return self.name

    def __truediv__(self, child: str) -> "Location":
        name = child if self.name == "." else f"{self.name.rstrip('/')}/{child}"
        return Location(name, self.filesystem, f"{self.path.rstrip('/')}/{child}")

    @property
    def is_local(self) -> bool:
        return isinstance(self.filesystem, pa.fs.LocalFileSystem)

    @property
    def absolute_name(self) -> str:
        return self.path if self.is_local else self.name

    @property
    def parent(self) -> "Location":
        name = self.name.rstrip("/").rpartition("/")[0] or "."
        return Location(name, self.filesystem, self.path.rpartition("/")[0] or "/")

    @property
    def base_name(self) -> str:
        return self.path.rpartition("/")[2]

    def info(self) -> pa.fs.FileInfo:
        return retrying("read", self, lambda: self.filesystem.get_file_info(self.path))

    def exists(self) -> bool:
        return bool(self.info().type != pa.fs.FileType.NotFound)

    def is_folder(self) -> bool:
        return bool(self.info().type == pa.fs.FileType.Directory)

    def children(self) -> list[pa.fs.FileInfo]:
        def attempt() -> list[pa.fs.FileInfo]:
            if self.is_local:
                # A selector would pass over a broken link, and the table would lack its rows.
                wanted = [str(child) for child in Path(self.path).iterdir()]
            else:
                wanted = pa.fs.FileSelector(self.path, allow_not_found=True)
            return list(self.filesystem.get_file_info(wanted))

        return retrying("list", self, attempt)

    def read(self) -> bytes:
        def attempt() -> bytes:
            with self.filesystem.open_input_file(self.path) as file:
                return bytes(file.read())

        return retrying("read", self, attempt)


def locate(name: str) -> Location:
    scheme, separator, rest = name.partition("://")
    if not separator or scheme == "file":
        path = os.path.abspath(rest if separator else name)  # noqa: PTH100 (keeps links as given)
        return Location(name, pa.fs.LocalFileSystem(), path)
    if scheme not in _SCHEMES:
        raise XgbctlError(f"cannot use {name}: give a local path, s3://... or gs://...")
    bucket = f"{_SCHEMES[scheme]}://{rest.partition('/')[0]}"
    return Location(name, retrying("reach", name, lambda: _store(bucket)), rest.rstrip("/"))


@functools.cache
def _store(bucket: str) -> pa.fs.FileSystem:
    # Only the bucket goes through the URI parser, to which a key's "?" or "%" would be syntax.
    return pa.fs.FileSystem.from_uri(bucket)[0]
