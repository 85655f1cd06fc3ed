"""Local paths, S3 and GCS behind Arrow's filesystems, with retries and clear errors."""

import errno
import functools
import itertools
import lzma
import os
import re
import time
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.fs
from zlib_ng import zlib_ng

from xgbctl.errors import XgbctlError
from xgbctl.runtime.failure import say

T = TypeVar("T")
R = TypeVar("R")

# These come on top of the quick retries in Arrow's S3 and GCS clients, and outlast a restart.
RETRY_PAUSES = (0.5, 1, 2, 4, 8, 16)
_REQUESTS_IN_FLIGHT = 8

_SCHEMES = {"s3": "s3", "s3a": "s3", "gs": "gs", "gcs": "gs"}
# zlib-ng's type hints take its error's class for an instance.
_BAD_PACKING: Any = (EOFError, lzma.LZMAError, zipfile.BadZipFile, zlib.error, zlib_ng.error)
_FAULTS = (OSError, pa.ArrowException, *_BAD_PACKING)
_TRANSIENT_ERRNOS = {errno.EIO, errno.ESTALE, errno.ETIMEDOUT, errno.ECONNRESET, errno.EAGAIN}
_TRANSIENT_REPLY = re.compile(
    r"AWS Error (NETWORK_CONNECTION|INTERNAL_FAILURE|SERVICE_UNAVAILABLE|SLOW_DOWN|THROTTLING"
    r"|REQUEST_TIMEOUT|UNKNOWN \(HTTP status (408|429|5\d\d)\))"
    r"|google::cloud::Status\((UNAVAILABLE|DEADLINE_EXCEEDED|RESOURCE_EXHAUSTED|INTERNAL)"
)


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


def retrying(verb: str, what: object, attempt: Callable[[], T]) -> T:
    (result,) = resuming(verb, what, lambda _: [attempt()])
    return result


def resuming(verb: str, what: object, attempt: Callable[[int], Iterable[T]]) -> Iterator[T]:
    """Yield from `attempt(0)`, and after a transient fault from `attempt(items yielded so far)`."""
    done = 0
    pauses = iter(RETRY_PAUSES)
    while True:
        try:
            for item in attempt(done):
                yield item
                done += 1
                pauses = iter(RETRY_PAUSES)
            return
        except _FAULTS as error:
            message = f"cannot {verb} {what}: {' '.join(str(error).split())}"
            pause = next(pauses, None) if _is_transient(error) else None
            if pause is None:
                raise XgbctlError(message) from error
            say(f"{message}. Trying again in {pause:g} s")
            time.sleep(pause)


def overlapped(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`map`, a few calls at a time, since each mostly waits for a reply from storage."""
    remaining = iter(items)
    with ThreadPoolExecutor(_REQUESTS_IN_FLIGHT) as pool:
        # In slices, so that an error does not wait for thousands of queued calls.
        while some := list(itertools.islice(remaining, 8 * _REQUESTS_IN_FLIGHT)):
            yield from pool.map(function, some)


def _is_transient(error: BaseException) -> bool:
    return isinstance(error, OSError) and (
        error.errno in _TRANSIENT_ERRNOS or bool(_TRANSIENT_REPLY.search(str(error)))
    )
