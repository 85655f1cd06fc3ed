"""A rank's progress, served over HTTP: as a report for the operator, and as Prometheus metrics."""

import contextlib
import socket
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from xgbctl.protocol import reports
from xgbctl.protocol.reports import Missing, Progress, Report
from xgbctl.runtime.addresses import listen
from xgbctl.runtime.failure import say
from xgbctl.runtime.placement import Placement

METRICS_PATH = "/metrics"
_REQUEST_SECONDS = 5
_REQUEST_BYTES = 8192
_ACCEPT_PAUSE_SECONDS = 0.05


class Status:
    def __init__(self, placement: Placement, missing: Callable[[], list[Missing]]) -> None:
        self.progress = Progress()
        self.recoveries = 0
        self._placement = placement
        self._missing = missing
        self._lock = threading.RLock()
        self._listener: socket.socket | None = None

    def update(self, **fields: Any) -> None:
        """Values are cut to what the operator accepts, which would otherwise drop the whole."""
        for name, value in fields.items():
            if isinstance(value, str):
                most = reports.MAX_NAME if name == "metric" else reports.MAX_TEXT
                fields[name] = value.encode(errors="replace")[:most].decode(errors="ignore")
            elif isinstance(value, int):
                fields[name] = min(value, reports.MAX_COUNT)
        with self._lock:
            self.progress = msgspec.structs.replace(self.progress, **fields)

    def serve(self) -> None:
        if port := self._placement.progress_port:
            try:
                self._listener = listen(self._placement.master_host, port)
            except OSError as error:
                say(f"going on without serving progress on port {port}: {error}")
            else:
                threading.Thread(target=self._accept, name="xgbctl-status", daemon=True).start()

    def close(self) -> None:
        listener, self._listener = self._listener, None
        if listener:
            with listener, contextlib.suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)

    def collect(self) -> Iterator[Any]:
        """As a Prometheus collector."""
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

        now = self.progress
        for name, meaning, value in (
            ("round", "Rounds done.", now.round),
            ("rounds", "Rounds asked for.", now.rounds),
            ("seconds_left", "Estimated time to the last round.", now.seconds_left),
            ("checkpoint_round", "Round of the latest stored checkpoint.", now.checkpoint_round),
            ("checkpoint_failing", "1 if the last one was not stored.", bool(now.checkpoint_error)),
            ("missing_ranks", "Ranks that the group is waiting for.", len(self._missing())),
        ):
            if value is not None:
                yield GaugeMetricFamily(f"xgbctl_training_{name}", meaning, value)
        if now.value is not None:
            score = GaugeMetricFamily("xgbctl_training_score", "Latest score.", labels=["metric"])
            score.add_metric([now.metric], now.value)
            yield score
        meaning = "Attempts that this process has seen break."
        yield CounterMetricFamily("xgbctl_training_recoveries", meaning, self.recoveries)

    def _accept(self) -> None:
        while listener := self._listener:
            try:
                connection, _ = listener.accept()
                threading.Thread(target=self._answer, args=[connection], daemon=True).start()
            except (OSError, RuntimeError):
                time.sleep(_ACCEPT_PAUSE_SECONDS)

    def _answer(self, connection: socket.socket) -> None:
        # Importing http.server would add to every replacement's start, for two fixed pages.
        with connection, contextlib.suppress(OSError):
            deadline, request = time.monotonic() + _REQUEST_SECONDS, b""
            while b"\r\n\r\n" not in request:
                connection.settimeout(max(deadline - time.monotonic(), 0))
                if not (more := connection.recv(_REQUEST_BYTES - len(request))):
                    return
                request += more
            status, kind, body = self._page(request.decode("latin-1"))
            head = f"HTTP/1.0 {status}\r\nContent-Type: {kind}\r\nContent-Length: {len(body)}"
            connection.sendall(f"{head}\r\n\r\n".encode() + body)
            # A forked attempt may hold a copy, which would keep the connection open.
            connection.shutdown(socket.SHUT_RDWR)

    def _page(self, request: str) -> tuple[str, str, bytes]:
        if request.startswith(f"GET {reports.PATH} "):
            missing = tuple(self._missing()[: reports.MAX_MISSING])
            report = Report(self._placement.job_uid, self.progress, missing)
            return "200 OK", "application/json", msgspec.json.encode(report)
        if request.startswith(f"GET {METRICS_PATH} ") and self._placement.rank == 0:
            from prometheus_client import generate_latest

            return "200 OK", "text/plain; version=0.0.4; charset=utf-8", generate_latest(self)
        return "404 Not Found", "text/plain", b""
