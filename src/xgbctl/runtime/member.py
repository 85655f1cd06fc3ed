"""The parts that one rank is made of, put together. Each part changes only its own fields."""

import time

from xgbctl.errors import XgbctlError
from xgbctl.log import say
from xgbctl.protocol.reports import Missing
from xgbctl.runtime.group.activity import Activity
from xgbctl.runtime.group.channel import Channel
from xgbctl.runtime.group.connection import Connection
from xgbctl.runtime.group.replay import LastingWorld
from xgbctl.runtime.group.standing import Standing
from xgbctl.runtime.group.world import World
from xgbctl.runtime.process import cpus
from xgbctl.runtime.process.listener import Listener
from xgbctl.runtime.process.placement import Placement
from xgbctl.runtime.process.progress import ProgressBoard
from xgbctl.runtime.process.stopping import Shutdown
from xgbctl.runtime.timeouts import Timeouts

_REMINDER_SECONDS = 15


class NeverMetError(XgbctlError):
    """The group did not form in time. There is nobody to tell, and a retry may well succeed."""


class Member:
    """Making one starts the search for the other ranks, and `meet` waits for them."""

    def __init__(self, placement: Placement, recovers: bool, timeouts: Timeouts) -> None:
        self.placement = placement
        self.progress = ProgressBoard()
        self.activity = Activity(placement.incarnation)
        self.shutdown = Shutdown()
        self.is_closed = False
        self._world: World | None = None
        # A rank that is alone has neither of these.
        self.standing: Standing | None = None
        self._connection: Connection | None = None
        if placement.size > 1:
            self.standing = Standing(placement.rank, placement.size, recovers, timeouts)
            self._connection = Connection(placement, self.standing, self.activity, self.shutdown)
        self.channel = self.standing.channel if self.standing else Channel(0, 1, None, timeouts)
        self._kind_of_world = LastingWorld if self.recovers else World
        self._progress_port = self._serve_progress()

    @property
    def recovers(self) -> bool:
        """Whether the group goes on after the loss of a rank."""
        return bool(self.standing and self.standing.recovers)

    def meet(self, timeout: float | None = None) -> World:
        """Wait until all ranks have been present once."""
        if not self._world:
            self._await_group(float("inf") if timeout is None else timeout)
            threads = cpus.thread_count(self.standing.ranks_on_machine if self.standing else 1)
            self._world = self._kind_of_world(self.channel, threads)
        return self._world

    def missing(self) -> list[Missing]:
        return self._connection.missing() if self._connection else []

    def finish(self) -> None:
        """Returns once the work of all ranks is done, and raises if any has failed."""
        if self._connection:
            self._connection.finish()
        else:
            self.channel.check()

    def close(self) -> None:
        self.is_closed = True
        self.channel.close()
        if self._connection:
            self._connection.close()
        if self._progress_port:
            self._progress_port.close()

    def _await_group(self, limit: float) -> None:
        if not self._connection:
            return
        channel, start = self.channel, time.monotonic()
        while not channel.wait(
            lambda: channel.master_address,
            min(_REMINDER_SECONDS, start + limit - time.monotonic()),
        ):
            waited, obstacle = time.monotonic() - start, self._connection.waiting_for()
            if waited >= limit:
                raise NeverMetError(f"the group did not form in {limit:g} s: {obstacle}")
            say(f"still waiting after {waited:.0f} s: {obstacle}")
        if not channel.master_address:
            channel.check_needed()  # We were turned away, or came too late.

    def _serve_progress(self) -> Listener | None:
        if not (port := self.placement.progress_port):
            return None
        try:
            listener = Listener(self.placement.master_host, port)
        except OSError as error:
            say(f"going on without serving progress on port {port}: {error}")
            return None
        # Imported here, since only a runtime job needs http.server and it is slow to import.
        from xgbctl.runtime.process.progress_server import ProgressServer

        listener.serve(ProgressServer(self.placement, self.progress, self.missing).answer)
        return listener
