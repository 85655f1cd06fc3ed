"""From a file, folder or glob to the files of a table."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import TypeAlias
from urllib.parse import unquote

import msgspec
import pyarrow.fs

from xgbctl.errors import XgbctlError
from xgbctl.storage.location import Location, locate
from xgbctl.storage.retries import overlapped

_WILDCARD = re.compile(r"[*?\[]")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
# What writers, filesystems and people leave beside data. A partition's key may start with "_".
_NOT_DATA = re.compile(r"\..*|_[^=]*|.*_\$folder\$|lost\+found|(?i:readme|licen[cs]e)(\.md|\.txt)?")
# These formats keep replaced and deleted rows in the folder, and only their log says which.
_TRANSACTION_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}


class Listed(msgspec.Struct):
    name: str
    size: int
    # From the key=value directories below the folder that was given.
    partition: dict[str, str | None]
    # From those above it. These become no features, but a model or a flag may ask for them by name.
    outer_partition: dict[str, str | None]


# The files of each table, by the name that the user gave it.
Listing: TypeAlias = dict[str, list[Listed]]


def list_files(source: str) -> list[Listed]:
    """In the order of their paths, which is the order of the table's rows."""
    root = locate(source)
    pattern: list[str] = []
    while _WILDCARD.search(root.path) and not root.exists():
        pattern.insert(0, root.base_name)
        root = root.parent
    info = root.info()
    if info.type == pyarrow.fs.FileType.NotFound:
        raise XgbctlError(f"{source} does not exist")
    if info.is_file:
        return [Listed(source, info.size, {}, _partition(root.parent.path))]
    files = []
    for location, size in sorted(_walk(root, pattern), key=lambda found: found[0].path):
        below = location.parent.path.removeprefix(root.path)
        files.append(Listed(location.name, size, _partition(below), _partition(root.path)))
    if not files:
        raise XgbctlError(f"{source} {'matches' if pattern else 'holds'} no data files")
    return files


def _walk(root: Location, pattern: list[str]) -> Iterator[tuple[Location, int]]:
    # Each folder carries the tails of the pattern that are still to match. An empty tail takes all.
    level = [(root, {tuple(pattern)})]
    while level:
        listings = list(overlapped(Location.children, [folder for folder, _ in level]))
        above, level = level, []
        for (folder, tails), children in zip(above, listings, strict=True):
            for child in children:
                if format := _TRANSACTION_LOGS.get(child.base_name):
                    raise XgbctlError(f"{folder} is a {format} table: export it as plain Parquet")
                rests = {rest for tail in tails for rest in _match(child.base_name, tail)}
                if not rests or _NOT_DATA.fullmatch(child.base_name):
                    continue
                if child.type == pyarrow.fs.FileType.Directory:
                    level.append((folder / child.base_name, rests))
                elif () in rests and not child.is_file:
                    raise XgbctlError(f"{folder / child.base_name} is a broken link, or no file")
                elif () in rests and not _is_empty_part(child):
                    yield folder / child.base_name, child.size


def _match(name: str, tail: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    if tail in ((), ("**",)):
        yield ()
    elif tail[0] == "**":
        yield tail
        yield from _match(name, tail[1:])
    elif name == tail[0] or fnmatchcase(name, tail[0]):
        yield tail[1:]


def _is_empty_part(file: pyarrow.fs.FileInfo) -> bool:
    """Spark and Hive write empty text files for empty tasks. An empty Parquet file is damaged."""
    return bool(file.size == 0) and not file.base_name.endswith(".parquet")


def _partition(path: str) -> dict[str, str | None]:
    pairs = (part.split("=", 1) for part in path.split("/") if "=" in part[1:])
    return {
        unquote(key): None if value == _NULL_PARTITION else unquote(value) for key, value in pairs
    }
