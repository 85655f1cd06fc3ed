"""A command under observation, with all the processes that it starts."""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

import psutil

XGBCTL = [Path(sys.executable).with_name("xgbctl")]
_SAMPLE_SECONDS = 0.05


class Program:
    def __init__(self, command, log, **variables):
        self.log = log
        self.began = time.time()
        with log.open("a") as output:
            self._process = psutil.Popen(
                list(map(str, command)),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=os.environ | variables,
                cwd=log.parent,
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        family = self.family()
        for process in family:
            with contextlib.suppress(psutil.Error):
                process.kill()
        psutil.wait_procs(family, timeout=5)

    @property
    def is_running(self):
        return self._process.poll() is None

    def family(self):
        with contextlib.suppress(psutil.Error):
            return [self._process, *self._process.children(recursive=True)]
        return []

    def seconds(self):
        # psutil's own `wait` would poll, up to 40 ms apart.
        _, status = os.waitpid(self._process.pid, 0)
        assert status == 0, self.log.read_text()
        return time.time() - self.began

    def round_ends(self):
        """When each round was first logged."""
        lines = re.findall(r"^(\S+Z) round=(\d+)\s", self.log.read_text(), re.MULTILINE)
        return {int(n): datetime.fromisoformat(time).timestamp() for time, n in reversed(lines)}

    def seconds_in_rounds(self):
        """No log says when the first began, so it counts as one of the others."""
        ends = self.round_ends()
        last = max(ends)
        return (ends[last] - ends[1]) * last / (last - 1)

    def peak_memory(self):
        """In MiB, as PSS, which counts a shared page once. Sampling slows the command down."""
        peak = 0
        while self.is_running:
            total = 0
            for process in self.family():
                with contextlib.suppress(psutil.Error):
                    total += process.memory_full_info().pss
            peak = max(peak, total)
            time.sleep(_SAMPLE_SECONDS)
        assert self._process.poll() == 0, self.log.read_text()
        return peak / 2**20


@dataclass
class Command:
    name: str
    words: list
    variables: dict = field(default_factory=dict)
    logs_rounds: bool = False

    def timed(self):
        """From its start to its exit, in a folder of its own."""
        with (
            tempfile.TemporaryDirectory() as folder,
            Program(self.words, Path(folder, "log"), **self.variables) as program,
        ):
            return {"whole run, s": program.seconds()} | (
                {"in rounds, s": program.seconds_in_rounds()} if self.logs_rounds else {}
            )
