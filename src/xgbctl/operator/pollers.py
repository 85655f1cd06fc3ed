"""Polls for what the operator does not watch: ranks' reports, and the health of a few nodes.

A poller only stores its answer and enqueues the job. Pods are not trusted: an answer is limited in
size and time, a redirect is never followed, and a slow pod delays no other job.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Hashable
from functools import partial

import aiohttp
import msgspec
import structlog
from yarl import URL

from xgbctl.controller.cache import Key
from xgbctl.job.api_struct import ApiStruct
from xgbctl.job.children import ChildCondition
from xgbctl.job.progress import INTERVAL_SECONDS
from xgbctl.kube.client import Client
from xgbctl.kube.errors import ApiError, KubeError, NotFoundError
from xgbctl.kube.resources import NODES
from xgbctl.protocol import reports
from xgbctl.protocol.reports import Report

log = structlog.get_logger()

_ANSWER_SECONDS = 2
_NODE_INTERVAL_SECONDS = 2
_FORBIDDEN_PAUSE_SECONDS = 300


class _NodeStatus(ApiStruct):
    conditions: tuple[ChildCondition, ...] = ()


class _Node(ApiStruct):
    status: _NodeStatus


class Pollers:
    def __init__(self, client: Client, enqueue: Callable[[Key], None]) -> None:
        self._client = client
        self._enqueue = enqueue
        self.reports: dict[Key, Report] = {}
        self.lost_nodes: set[str] = set()
        self._asking: dict[Key, tuple[Hashable, asyncio.Task[None]]] = {}
        self._checking: dict[str, tuple[set[Key], asyncio.Task[None]]] = {}
        self._nodes_of: dict[Key, set[str]] = {}
        self._nodes_forbidden_until = 0.0

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        connector = aiohttp.TCPConnector(limit=0, force_close=True)
        session = aiohttp.ClientSession(
            connector=connector, auto_decompress=False, cookie_jar=aiohttp.DummyCookieJar()
        )
        async with session as self._session, asyncio.TaskGroup() as self._tasks:
            try:
                yield
            finally:
                for key in {*self._asking, *self._nodes_of}:
                    self.follow(key)

    def follow(
        self, key: Key, uid: str = "", addresses: tuple[str, ...] = (), nodes: Collection[str] = ()
    ) -> None:
        """Sets the pod addresses and the nodes to poll for a job. With none, its polling stops."""
        if key in self._asking and self._asking[key][0] != (uid, addresses):
            self._asking.pop(key)[1].cancel()
            self.reports.pop(key, None)
        if addresses and key not in self._asking:
            task = self._repeat(partial(self._ask, key, uid, addresses), INTERVAL_SECONDS)
            self._asking[key] = (uid, addresses), task

        for node in self._nodes_of.pop(key, set()).difference(nodes):
            interested, task = self._checking[node]
            interested.discard(key)
            if not interested:
                task.cancel()
                del self._checking[node]
                self.lost_nodes.discard(node)
        for node in nodes:
            if node not in self._checking:
                task = self._repeat(partial(self._check, node), _NODE_INTERVAL_SECONDS)
                self._checking[node] = set(), task
            self._checking[node][0].add(key)
            self._nodes_of.setdefault(key, set()).add(node)

    def _repeat(self, poll: Callable[[], Awaitable[None]], seconds: float) -> asyncio.Task[None]:
        async def loop() -> None:
            while True:
                await poll()
                await asyncio.sleep(seconds)

        return self._tasks.create_task(loop())

    async def _ask(self, key: Key, uid: str, addresses: tuple[str, ...]) -> None:
        before = self.reports.get(key)
        for address in addresses:
            if report := reports.read_report(await fetch(self._session, address), uid):
                self.reports[key] = report
                break
        else:
            self.reports.pop(key, None)
        if self.reports.get(key) != before:
            self._enqueue(key)

    async def _check(self, node: str) -> None:
        lost = await self._is_lost(node)
        if lost != (node in self.lost_nodes):
            self.lost_nodes ^= {node}
            for key in self._checking[node][0]:
                self._enqueue(key)

    async def _is_lost(self, name: str) -> bool:
        """True only if the API server says that the node is gone or not ready.

        If the operator may not read Nodes, no node counts as lost, and its pods stay until
        Kubernetes removes them.
        """
        now = asyncio.get_running_loop().time()
        if now < self._nodes_forbidden_until:
            return False
        try:
            node = msgspec.json.decode(await self._client.get(NODES.path(name=name)), type=_Node)
        except NotFoundError:
            return True
        except KubeError as error:
            if isinstance(error, ApiError) and error.code == 403:
                self._nodes_forbidden_until = now + _FORBIDDEN_PAUSE_SECONDS
            log.warning("cannot read a node", node=name, error=str(error))
            return False
        return any(c.type == "Ready" and c.status != "True" for c in node.status.conditions)


async def fetch(
    session: aiohttp.ClientSession, address: str, timeout: float = _ANSWER_SECONDS
) -> bytes:
    """The pod's answer, or b"" if that is an error, incomplete, too large or too slow."""
    body = b""
    with contextlib.suppress(aiohttp.ClientError, OSError, ValueError):
        url = URL.build(scheme="http", host=address, port=reports.PORT, path=reports.PATH)
        async with (
            asyncio.timeout(timeout),
            session.get(url, allow_redirects=False) as reply,
        ):
            while reply.status == 200 and len(body) <= reports.MAX_REPORT_BYTES:
                if not (chunk := await reply.content.read(reports.MAX_REPORT_BYTES)):
                    return body
                body += chunk
    return b""
