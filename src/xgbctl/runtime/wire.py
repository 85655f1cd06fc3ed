"""The frames between a rank and the hub. Payloads are JSON or plain bytes, never pickles."""

import contextlib
import socket
import struct
import threading
from enum import IntEnum
from typing import NamedTuple

import msgspec

EVERYONE = -1

# The last byte is the protocol's version.
_MAGIC = b"xgbctl\x01"
_HEADER = struct.Struct("!7sBiQ")

# A node that vanishes closes nothing. These notice it after 10 + 6 * 5 seconds of silence.
_KEEPALIVE = {"TCP_KEEPIDLE": 10, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 6}


class Kind(IntEnum):
    HELLO = 1  # to the hub: a Hello
    WELCOME = 2  # from the hub, once all ranks have said hello: a Welcome
    DATA = 3  # between ranks
    LEAVING = 4  # the sender will take part in nothing more
    DONE = 5  # to the hub: ready to close. From the hub: all ranks are
    FAILURE = 6  # to the hub: a rank's own Failure. From the hub: the first that it heard of


class Frame(NamedTuple):
    kind: int
    peer: int  # the addressee on the way to the hub, the sender on the way from it
    payload: bytes


class Hello(msgspec.Struct):
    rank: int
    size: int
    machine: str


class Welcome(msgspec.Struct):
    master_address: str
    ranks_on_machine: int


class Link:
    """A connection. Any thread may send, and one may receive. Every fault is an OSError."""

    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self._sending = threading.Lock()
        if connection.family in (socket.AF_INET, socket.AF_INET6):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            for option, value in _KEEPALIVE.items():
                if hasattr(socket, option):
                    connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), value)

    def send(self, kind: int, payload: bytes = b"", peer: int = 0) -> None:
        with self._sending:
            self.socket.sendall(_HEADER.pack(_MAGIC, kind, peer, len(payload)) + payload)

    def offer(self, kind: int, payload: bytes = b"", peer: int = 0) -> None:
        """Send, and leave it to the receiving thread to notice a broken link."""
        with contextlib.suppress(OSError):
            self.send(kind, payload, peer)

    def receive(self, limit: int | None = None) -> Frame:
        magic, kind, peer, length = _HEADER.unpack(self._read(_HEADER.size))
        if magic != _MAGIC or (limit is not None and length > limit):
            raise ConnectionError("the other end is not this version of xgbctl")
        return Frame(kind, peer, self._read(length))

    def close(self) -> None:
        # Only a shutdown wakes a thread that is blocked on the socket.
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)
        self.socket.close()

    def _read(self, count: int) -> bytes:
        parts = []
        while count:
            parts.append(self.socket.recv(count, socket.MSG_WAITALL))
            if not parts[-1]:
                raise ConnectionError("the connection was closed")
            count -= len(parts[-1])
        return b"".join(parts)
