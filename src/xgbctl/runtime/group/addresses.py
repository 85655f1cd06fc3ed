"""How a worker finds rank 0."""

import itertools
import socket
import time
from collections.abc import Iterator

from xgbctl.runtime.process.placement import Placement

_FIRST_PAUSE_SECONDS = 0.02
# Each try has a fresh socket: connection tracking can pin a pending one to a dead master.
_TRY_SECONDS = 0.25
_TRY_BY_NAME_SECONDS = 1.0
# The master's name is tried only now and then, in case its Service was made anew with another
# address. A lookup that comes too early leaves "no such name" in the cluster's DNS cache.
_TRIES_PER_LOOKUP = 40


def dial(placement: Placement) -> Iterator[socket.socket | str]:
    """Tries without end, and yields for each try a connection or the reason why there is none."""
    for number in itertools.count(1):
        by_name = not placement.master_ip or number % _TRIES_PER_LOOKUP == 0
        host = placement.master_host if by_name else placement.master_ip
        due = time.monotonic() + min(number * _FIRST_PAUSE_SECONDS, _TRY_SECONDS)
        try:
            seconds = _TRY_BY_NAME_SECONDS if by_name else _TRY_SECONDS
            connection = socket.create_connection((host, placement.master_port), seconds)
        except OSError as error:
            yield f"cannot reach rank 0 at {host}:{placement.master_port} ({error})"
        else:
            connection.settimeout(None)
            yield connection
        time.sleep(max(0, due - time.monotonic()))
