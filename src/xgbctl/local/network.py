"""What a cluster's network does for pods: ports of their own, and a way to ask for progress."""

import contextlib
import http.client
import socket
import sys
from collections.abc import Hashable, Iterable

from xgbctl.local.process_spec import LOOPBACK
from xgbctl.protocol import reports
from xgbctl.protocol.reports import Report

_ANSWER_SECONDS = 2


class Ports:
    """A free port for each key."""

    def __init__(self) -> None:
        self._ports: dict[Hashable, int] = {}
        self._held = contextlib.ExitStack()

    def __getitem__(self, key: Hashable) -> int:
        if key not in self._ports:
            holder = self._held.enter_context(socket.socket())
            holder.bind((LOOPBACK, 0))
            self._ports[key] = holder.getsockname()[1]
            # On Linux, holding the port keeps it from other programs, and a rank can still listen.
            holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            if sys.platform != "linux":
                holder.close()
        return self._ports[key]

    def close(self) -> None:
        self._held.close()


def ask(addresses: Iterable[str], job_uid: str) -> Report | None:
    """Asks each address in turn, and returns the first report."""
    for address in addresses:
        connection = http.client.HTTPConnection(address, timeout=_ANSWER_SECONDS)
        with (
            contextlib.closing(connection),
            contextlib.suppress(OSError, http.client.HTTPException),
        ):
            connection.request("GET", reports.PATH)
            body = connection.getresponse().read(reports.MAX_REPORT_BYTES)
            if report := reports.read_report(body, job_uid):
                return report
    return None
