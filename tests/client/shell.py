"""The commands as a user runs them: to their end, in the background, or on a terminal."""

import fcntl
import os
import pty
import shlex
import struct
import subprocess
import sys
import termios
import threading
from contextlib import ExitStack, suppress
from typing import NamedTuple

from testbed.processes import wait_until
from xgbctl.cli.main import main


class Result(NamedTuple):
    status: int
    out: str
    err: str


class Shell(ExitStack):
    def __init__(self, capsys):
        super().__init__()
        self._capsys = capsys

    def run(self, line, *more):
        """In this process. `more` are words that need no quoting."""
        self._capsys.readouterr()
        try:
            status = main([*shlex.split(line), *more])
        except SystemExit as exit_:
            status = exit_.code
        return Result(status, *self._capsys.readouterr())

    def __call__(self, line, *more):
        result = self.run(line, *more)
        assert result.status == 0, result
        return result.out

    def refuses(self, line, *more, status=1):
        """The one line that it says."""
        result = self.run(line, *more)
        assert (result.status, result.out, result.err.count("\n")) == (status, "", 1), result
        return result.err

    def start(self, line, *, terminal=False):
        return self.enter_context(Background(line, terminal))


class Background:
    """Its `output` is standard output and standard error together."""

    def __init__(self, line, terminal):
        reader, writer = pty.openpty() if terminal else os.pipe()
        if terminal:
            fcntl.ioctl(writer, termios.TIOCSWINSZ, struct.pack("HHHH", 40, 100, 0, 0))
        self._bytes = b""
        self.process = subprocess.Popen(
            [sys.executable, "-m", "xgbctl", *shlex.split(line)],
            stdin=subprocess.DEVNULL,
            stdout=writer,
            stderr=writer,
            env=os.environ | {"TERM": "xterm-256color", "PYTHONUTF8": "1"},
        )
        os.close(writer)
        self._reader = threading.Thread(target=self._read, args=[reader])
        self._reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.finish()

    def _read(self, descriptor):
        # A terminal ends with an error, and a pipe with nothing.
        with os.fdopen(descriptor, "rb", buffering=0) as stream, suppress(OSError):
            while chunk := stream.read(65536):
                self._bytes += chunk

    @property
    def output(self):
        return self._bytes.decode(errors="replace")

    def until(self, text, count=1, timeout=60):
        def has_printed():
            ended = not self._reader.is_alive()
            assert self.output.count(text) >= count or not ended, self.output
            return self.output.count(text) >= count

        try:
            wait_until(has_printed, repr(text), timeout)
        except Exception as error:
            error.add_note(self.output)
            raise
        return self

    def finish(self, timeout=60):
        status = self.process.wait(timeout)
        self._reader.join()
        return status


def rows(table):
    """Each row of a table by its headings, as far as no cell holds three spaces in a row."""
    headings, *lines = ([c.strip() for c in line.split("   ") if c] for line in table.splitlines())
    return [dict(zip(headings, cells, strict=True)) for cells in lines]
