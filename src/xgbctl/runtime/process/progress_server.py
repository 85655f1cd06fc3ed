"""A rank's progress over HTTP: as a report for the operator, and as Prometheus metrics."""

import contextlib
import socket
from collections.abc import Callable, Iterator
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any

import msgspec

from xgbctl.protocol import reports
from xgbctl.protocol.reports import Missing, Report
from xgbctl.runtime.process.placement import Placement
from xgbctl.runtime.process.progress import ProgressBoard

METRICS_PATH = "/metrics"


class ProgressServer:
    def __init__(
        self, placement: Placement, progress: ProgressBoard, missing: Callable[[], list[Missing]]
    ) -> None:
        self._placement = placement
        self._progress = progress
        self._missing = missing

    def answer(self, connection: socket.socket) -> None:
        with connection, contextlib.suppress(OSError):
            _Request(connection, self)

    def page(self, path: str) -> tuple[str, bytes] | None:
        """Its content type and its body."""
        if path == reports.PATH:
            missing = tuple(self._missing()[: reports.MAX_MISSING])
            report = Report(self._placement.job_uid, self._progress.now, missing)
            return "application/json", msgspec.json.encode(report)
        if path == METRICS_PATH and self._placement.rank == 0:
            from prometheus_client import generate_latest

            return "text/plain; version=0.0.4; charset=utf-8", generate_latest(self)
        return None

    def collect(self) -> Iterator[Any]:
        """This makes the server a Prometheus collector."""
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

        now = self._progress.now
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
        yield CounterMetricFamily("xgbctl_training_recoveries", meaning, self._progress.recoveries)


class _Request(BaseHTTPRequestHandler):
    # In seconds. A connection that stays silent gives its thread back.
    timeout = 5

    def __init__(self, connection: socket.socket, pages: ProgressServer) -> None:
        self._pages = pages
        super().__init__(connection, connection.getpeername(), None)  # type: ignore[arg-type]

    def do_GET(self) -> None:
        page = self._pages.page(self.path)
        content_type, body = page or ("text/plain", b"")
        self.send_response_only(HTTPStatus.OK if page else HTTPStatus.NOT_FOUND)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
        # A forked training attempt may hold a copy of the socket, which would keep it open.
        self.connection.shutdown(socket.SHUT_RDWR)

    def log_message(self, format: str, *args: Any) -> None:
        """A scrape every few seconds does not belong in the training's log."""
