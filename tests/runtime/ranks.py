"""Real processes with the variables of a job's pods."""

import contextlib
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass

from xgbctl.local.network import Ports
from xgbctl.protocol.reports import Ending, read_ending

XGBCTL = [sys.executable, "-m", "xgbctl"]
# Where it is installed, XGBoost imports scikit-learn, which would triple every rank's start-up.
_PRELUDE = "import sys; sys.modules['sklearn'] = None\nimport os, time, xgbctl\n"


def script(source):
    return [sys.executable, "-c", _PRELUDE + textwrap.dedent(source)]


def ranks_of(launcher):
    """Rank 0 first. A fork's environment cannot be read, but only rank 0 listens on two ports."""

    def ports(process):
        return sum(one.status == "LISTEN" for one in process.net_connections())

    return sorted(launcher.children(), key=ports, reverse=True)


@dataclass
class Ended:
    status: int
    out: str
    err: str
    ending: Ending

    @property
    def termination_message(self):
        return self.ending.message


class Group:
    def __init__(self, folder, size):
        self.folder = folder
        self.size = size
        self.ports = Ports()
        self.port = self.ports["master"]
        self._started = []

    def start(self, rank, command, **variables):
        log = self.folder / f"rank-{self.port}-{len(self._started)}"
        log.with_suffix(".end").touch()
        environment = {
            "MASTER_ADDR": "127.0.0.1",
            "MASTER_PORT": self.port,
            "WORLD_SIZE": self.size,
            "RANK": rank,
            "PYTHONUNBUFFERED": 1,
            "TMPDIR": self.folder,
            # Expected models are those of a CPU.
            "CUDA_VISIBLE_DEVICES": "",
            "XGBCTL_TERMINATION_LOG": log.with_suffix(".end"),
        } | variables
        environment = os.environ | {name: str(value) for name, value in environment.items()}
        process = self._spawn(command, environment, log)
        process.log = log
        self._started.append(process)
        return process

    def _spawn(self, command, environment, log):
        with log.with_suffix(".out").open("w") as out, log.with_suffix(".err").open("w") as err:
            words = list(map(str, command))
            return subprocess.Popen(words, cwd=self.folder, env=environment, stdout=out, stderr=err)

    def wait(self, process):
        status = process.wait(timeout=120)
        out, err, end = (
            process.log.with_suffix(end).read_text() for end in (".out", ".err", ".end")
        )
        return Ended(status, out, err, read_ending(end))

    def run(self, command, **variables):
        processes = [self.start(rank, command, **variables) for rank in range(self.size)]
        return [self.wait(process) for process in processes]

    def succeed(self, command, **variables):
        """What each rank printed."""
        ranks = self.run(command, **variables)
        assert [rank.status for rank in ranks] == [0] * self.size, [rank.err for rank in ranks]
        return [rank.out for rank in ranks]

    def fail(self, command, **variables):
        """The one cause that every rank gave."""
        ranks = self.run(command, **variables)
        assert [rank.status for rank in ranks] == [1] * self.size, [rank.err for rank in ranks]
        (cause,) = {rank.termination_message for rank in ranks}
        return cause

    def close(self):
        for process in self._started:
            process.kill()
            process.wait()
        self.ports.close()


def groups(kind, folder):
    """The body of a fixture that makes groups by size, and ends whatever they leave running."""
    with contextlib.ExitStack() as stack:
        yield lambda size: stack.enter_context(contextlib.closing(kind(folder, size)))
