"""How far this rank has come. The program writes it, and the progress server reads it."""

import threading
from typing import Any

import msgspec

from xgbctl.protocol import reports
from xgbctl.protocol.reports import Progress


class ProgressBoard:
    def __init__(self) -> None:
        self.now = Progress()
        self.recoveries = 0
        self._lock = threading.RLock()

    def update(self, **fields: Any) -> None:
        """Values are cut to the operator's limits, since it ignores a report that exceeds any."""
        for name, value in fields.items():
            if isinstance(value, str):
                most = reports.MAX_NAME if name == "metric" else reports.MAX_TEXT
                fields[name] = value.encode(errors="replace")[:most].decode(errors="ignore")
            elif isinstance(value, int):
                fields[name] = min(value, reports.MAX_COUNT)
        with self._lock:
            self.now = msgspec.structs.replace(self.now, **fields)

    def note_recovery(self) -> None:
        self.recoveries += 1
        self.update(phase="Waiting", seconds_left=None)
