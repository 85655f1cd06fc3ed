"""promtool, which conda-forge's Prometheus lacks: from PATH, or unpacked from Debian's package."""

import contextlib
import shutil
from pathlib import Path

from testbed.cache import cached
from testbed.errors import SetupError
from testbed.processes import announce, run


def path() -> Path:
    return Path(shutil.which("promtool") or cached("promtool", _unpack) / "usr/bin/promtool")


def _unpack(folder: Path) -> None:
    """With package lists of its own, so that it needs no root and starts no service."""
    if not shutil.which("apt-get"):
        raise SetupError("promtool is not on PATH; install Prometheus")
    announce("Unpacking promtool from Debian's package")
    (folder / "lists/partial").mkdir(parents=True)
    apt = ["apt-get", f"-oDir::State::Lists={folder / 'lists'}", f"-oDir::Cache={folder}"]
    run(*apt, "update", check=False)
    with contextlib.chdir(folder):
        # Newer releases have split it off.
        run(*apt, "download", "~n^prometheus$|~n^promtool$")
    for package in folder.glob("*.deb"):
        run("dpkg", "--extract", package, folder)
    shutil.rmtree(folder / "lists")
