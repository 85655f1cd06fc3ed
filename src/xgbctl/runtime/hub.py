"""Rank 0's server on MASTER_PORT: it gathers the ranks, then passes their frames on.

Guaranteed: until all ranks are present they may come and go, and a connection that does not speak
the protocol disturbs nobody. Afterwards every rank hears of the same first failure. Frames from one
rank to another keep their order. Not guaranteed: that a rank is who it says it is.
"""

import contextlib
import ipaddress
import socket
import threading
from collections import Counter

import msgspec

from xgbctl.errors import XgbctlError
from xgbctl.runtime.failure import Failure, left_early, lost
from xgbctl.runtime.placement import Placement
from xgbctl.runtime.wire import EVERYONE, Frame, Hello, Kind, Link, Welcome

_HELLO_SECONDS = 10
_HELLO_BYTES = 1024


class Hub:
    def __init__(self, placement: Placement) -> None:
        self._size = placement.size
        self._listener = _listen(placement)
        self._lock = threading.Lock()
        self._links: dict[int, Link] = {}
        self._machines: dict[int, str] = {}
        self._formed = False
        self._ended = False
        self._leaving: list[int] = []
        self._done: set[int] = set()
        threading.Thread(target=self._accept, name="xgbctl-hub", daemon=True).start()

    def connect(self) -> Link:
        """Rank 0's own link, so that it never has to resolve its own name."""
        near, far = socket.socketpair()
        self._start_serving(far)
        return Link(near)

    def absent(self) -> list[int]:
        return [rank for rank in range(self._size) if rank not in self._links]

    def close(self) -> None:
        # The lock lets an announcement that is under way reach everyone first.
        with self._lock:
            self._ended = True
            self._stop_listening()
            for link in self._links.values():
                link.close()

    def _accept(self) -> None:
        while not (self._formed or self._ended):
            with contextlib.suppress(OSError):
                self._start_serving(self._listener.accept()[0])

    def _start_serving(self, connection: socket.socket) -> None:
        threading.Thread(target=self._serve, args=[Link(connection)], daemon=True).start()

    def _serve(self, link: Link) -> None:
        with contextlib.closing(link), contextlib.suppress(OSError, msgspec.DecodeError):
            link.socket.settimeout(_HELLO_SECONDS)
            hello = msgspec.json.decode(link.receive(_HELLO_BYTES).payload, type=Hello)
            link.socket.settimeout(None)
            if self._admit(hello, link):
                try:
                    while True:
                        self._handle(hello.rank, link.receive())
                finally:
                    self._drop(hello.rank, link)

    def _admit(self, hello: Hello, link: Link) -> bool:
        if hello.size != self._size or not 0 <= hello.rank < self._size:
            _refuse(link, f"WORLD_SIZE is {hello.size} here, but {self._size} on rank 0")
            return False
        with self._lock:
            if self._formed or self._ended:
                return False
            if earlier := self._links.get(hello.rank):
                _refuse(earlier, f"another process has joined as rank {hello.rank}")
            self._links[hello.rank] = link
            self._machines[hello.rank] = hello.machine
            if len(self._links) == self._size:
                self._form()
        return True

    def _form(self) -> None:
        self._formed = True
        self._stop_listening()
        # Where a worker reached us is an address that works, whatever MASTER_ADDR resolves to.
        reached = (self._links[rank].socket.getsockname()[0] for rank in range(1, self._size))
        address = min((host.removeprefix("::ffff:") for host in reached), key=_is_loopback)
        crowds = Counter(self._machines.values())
        for rank, link in self._links.items():
            welcome = Welcome(address, crowds[self._machines[rank]])
            link.offer(Kind.WELCOME, msgspec.json.encode(welcome))

    def _handle(self, sender: int, frame: Frame) -> None:
        with self._lock:
            if frame.kind == Kind.FAILURE:
                failure = msgspec.json.decode(frame.payload, type=Failure)
                # A rank that leaves closes XGBoost's sockets, which to the others is a loss.
                others = [rank for rank in self._leaving if rank != sender]
                self._fail(left_early(others[0]) if failure.lost and others else failure)
            elif frame.kind == Kind.DONE:
                self._done.add(sender)
                if len(self._done) == self._size:
                    self._end(Kind.DONE, b"")
            elif not self._ended:
                if frame.kind == Kind.LEAVING:
                    self._leaving.append(sender)
                for rank in self._links if frame.peer == EVERYONE else [frame.peer]:
                    if rank != sender:
                        self._links[rank].offer(frame.kind, frame.payload, sender)

    def _drop(self, rank: int, link: Link) -> None:
        with self._lock:
            if self._links.get(rank) is not link:
                return
            if self._formed:
                self._fail(lost(rank))
            else:
                del self._links[rank]

    def _fail(self, failure: Failure) -> None:
        self._end(Kind.FAILURE, msgspec.json.encode(failure))

    def _end(self, kind: Kind, payload: bytes) -> None:
        if not self._ended:
            self._ended = True
            for link in self._links.values():
                link.offer(kind, payload)

    def _stop_listening(self) -> None:
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()


def _listen(placement: Placement) -> socket.socket:
    host, port = placement.master_host, placement.master_port
    if _is_loopback(host):
        # A group on one machine is not offered to the network.
        family, everywhere = socket.AF_INET6 if ":" in host else socket.AF_INET, False
    else:
        host, everywhere = "", socket.has_dualstack_ipv6()
        family = socket.AF_INET6 if everywhere else socket.AF_INET
    try:
        # This sets SO_REUSEADDR, which lets a restarted container have its port back at once.
        return socket.create_server(
            (host, port), family=family, backlog=socket.SOMAXCONN, dualstack_ipv6=everywhere
        )
    except OSError as error:
        raise XgbctlError(f"rank 0 cannot listen on MASTER_PORT {port}: {error}") from error


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _refuse(link: Link, reason: str) -> None:
    link.offer(Kind.FAILURE, msgspec.json.encode(Failure(reason)))
    link.close()
