"""The user's cache folder, shared by every clone of the repository."""

import fcntl
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "xgbctl"


@contextmanager
def hold(path: Path) -> Iterator[None]:
    """Lock a file against other processes. The kernel frees the lock if its holder dies."""
    with path.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def is_held(path: Path) -> bool:
    try:
        with path.open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def locked(name: str) -> AbstractContextManager[None]:
    CACHE.mkdir(parents=True, exist_ok=True)
    return hold(CACHE / f"{name}.lock")


def cached(name: str, fill: Callable[[Path], None]) -> Path:
    """Return the cache's folder `name`, which `fill` fills unless it has once run to its end."""
    folder = CACHE / name
    # A marker and not a rename, because installed programs have their folder written into them.
    complete = folder / ".complete"
    with locked(name):
        if not complete.exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            fill(folder)
            complete.touch()
    return folder
