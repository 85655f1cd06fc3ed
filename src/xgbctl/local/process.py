"""One rank's process, and the pod that `plan` is shown for it."""

import contextlib
import math
import os
import signal
import subprocess
import time
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from xgbctl.job import names
from xgbctl.job.children import (
    ContainerState,
    ContainerStatus,
    Pod,
    PodPlacement,
    PodStatus,
    Running,
    Terminated,
)
from xgbctl.job.spec import Json, RestartPolicy
from xgbctl.local.forked import Forked, Function
from xgbctl.local.process_spec import ProcessSpec
from xgbctl.protocol import termination
from xgbctl.protocol.reports import read_ending
from xgbctl.runtime.process.forking import die_with_parent

_COMMAND_NOT_FOUND = 127


class PodProcess:
    def __init__(
        self, manifest: Json, spec: ProcessSpec, message_path: Path, function: Function | None
    ) -> None:
        """If `function` is given, it runs in place of the command and shares our output."""
        self.pod = msgspec.convert(manifest, Pod)
        self.pod.metadata.uid = message_path.name
        # No process is restarted the way a kubelet restarts a container. If one rank restarts, its
        # whole group has to anyway.
        self.pod.spec = PodPlacement("localhost", RestartPolicy.NEVER)
        self.grace_seconds = spec.grace_seconds
        self._message_path = message_path
        self._address = spec.progress_address
        self._signal_times: dict[signal.Signals, float] = {}
        self._process: subprocess.Popen[bytes] | Forked | None = None
        message_path.touch()
        environment = spec.environment | {termination.LOCAL_MESSAGE_PATH: str(message_path)}
        try:
            self._process = Forked(function, environment) if function else _popen(spec, environment)
        except (OSError, ValueError) as error:
            self._ended(_COMMAND_NOT_FOUND, f"cannot run {spec.arguments[0]!r}: {error}")
        else:
            self._report("Running", ContainerState(running=Running(datetime.now(UTC))))
        self.output = self._process.stdout if self._process else None

    @property
    def message(self) -> str:
        ended = self.pod.main and self.pod.main.last_exit
        return read_ending(ended.message).message if ended else ""

    @property
    def next_signal_time(self) -> float:
        return min(self._signal_times.values(), default=math.inf)

    def stop(self, after: float = 0, longest_grace: float = math.inf) -> None:
        """Schedules SIGTERM `after` seconds, then SIGKILL. A later call can only hasten them."""
        if self._process:
            term = time.monotonic() + after
            kill = term + min(self.grace_seconds, longest_grace)
            times = self._signal_times
            if signal.SIGTERM in times or not times:
                times[signal.SIGTERM] = min(term, times.get(signal.SIGTERM, term))
            times[signal.SIGKILL] = min(kill, times.get(signal.SIGKILL, kill))

    def update(self) -> None:
        """Send the signals that are due, and notice an exit."""
        if not self._process:
            return
        for number, due in list(self._signal_times.items()):
            if due <= time.monotonic():
                del self._signal_times[number]
                self._signal(number)
                self._signal(signal.SIGCONT)  # A stopped process would sit out its grace period.
        if (status := self._process.poll()) is not None:
            self.kill()
            message = self._message_path.read_bytes()[: termination.MESSAGE_BYTES]
            self._ended(status if status >= 0 else 128 - status, message.decode(errors="replace"))

    def kill(self) -> None:
        if self._process:
            self._signal(signal.SIGKILL)
            self._process.wait()
            self._process = None
            self._signal_times.clear()

    def _signal(self, number: int) -> None:
        assert self._process
        # macOS refuses to signal a group in which only zombies are left.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, number)

    def _ended(self, status: int, message: str) -> None:
        reason, phase = ("Error", "Failed") if status else ("Completed", "Succeeded")
        ended = Terminated(status, reason, message, datetime.now(UTC))
        self._report(phase, ContainerState(terminated=ended))

    def _report(self, phase: str, state: ContainerState) -> None:
        container = ContainerStatus(names.CONTAINER, state=state)
        self.pod.status = PodStatus(phase, container_statuses=(container,), pod_ip=self._address)


def _popen(spec: ProcessSpec, environment: dict[str, str]) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        spec.arguments,
        env=environment,
        cwd=spec.folder,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        # As with a container, one signal then reaches all that the program has started.
        start_new_session=True,
        preexec_fn=die_with_parent,
    )
