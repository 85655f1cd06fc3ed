"""Where a rank listens, and how a worker finds rank 0."""

import errno
import ipaddress
import itertools
import os
import socket
import time
import weakref
from collections.abc import Iterator

from xgbctl.runtime.placement import Placement

_FIRST_PAUSE_SECONDS = 0.02
# Each try has a fresh socket: connection tracking can pin a pending one to a dead master.
_TRY_SECONDS = 0.25
_TRY_BY_NAME_SECONDS = 1.0
# The name is for a Service that was made anew. Asking too early gets "no such name" cached.
_TRIES_PER_LOOKUP = 40
# On one machine, a child of the rank that we replace may still be dying, and hold the port.
_BIND_SECONDS = 2

_own: weakref.WeakSet[socket.socket] = weakref.WeakSet()


def keep_from_children(own: socket.socket) -> socket.socket:
    """A forked child's copy would keep a dead rank's port taken, and its links open."""
    _own.add(own)
    return own


def _close_inherited() -> None:
    for inherited in list(_own):
        inherited.close()


os.register_at_fork(after_in_child=_close_inherited)


def listen(master_host: str, port: int) -> socket.socket:
    host = master_host
    if is_loopback(host):
        # A group on one machine is not offered to the network.
        family, everywhere = socket.AF_INET6 if ":" in host else socket.AF_INET, False
    else:
        host, everywhere = "", socket.has_dualstack_ipv6()
        family = socket.AF_INET6 if everywhere else socket.AF_INET
    deadline = time.monotonic() + _BIND_SECONDS
    while True:
        try:
            # This sets SO_REUSEADDR, which lets a restarted container have its port back at once.
            listener = socket.create_server(
                (host, port), family=family, backlog=socket.SOMAXCONN, dualstack_ipv6=everywhere
            )
        except OSError as error:
            if error.errno != errno.EADDRINUSE or time.monotonic() > deadline:
                raise
            time.sleep(_FIRST_PAUSE_SECONDS)
        else:
            return keep_from_children(listener)


def dial(placement: Placement) -> Iterator[socket.socket | str]:
    """For each try, at a steady pace and without end: a connection, or why there is none."""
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


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
