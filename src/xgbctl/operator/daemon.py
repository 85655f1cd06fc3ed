"""Puts the operator together, and runs it until a signal or a fault ends it."""

import asyncio
import signal
from contextlib import AsyncExitStack
from importlib.metadata import version

import structlog
import uvloop

from xgbctl.controller.cache import Key
from xgbctl.controller.controller import Controller
from xgbctl.controller.election import Election, Timing
from xgbctl.controller.events import Recorder
from xgbctl.controller.metrics import count_request
from xgbctl.controller.tasks import race
from xgbctl.errors import XgbctlError
from xgbctl.job import names
from xgbctl.job.gang import GangScheduler
from xgbctl.kube.client import Client
from xgbctl.kube.credentials import Credentials, find_credentials
from xgbctl.kube.token_bucket import TokenBucket
from xgbctl.operator import logs, preflight
from xgbctl.operator.crd_guard import CrdGuard
from xgbctl.operator.endpoints import Readiness, serving
from xgbctl.operator.flags import Settings
from xgbctl.operator.reconciler import Reconciler
from xgbctl.operator.scope import Scope
from xgbctl.operator.world import World

log = structlog.get_logger()


def main(settings: Settings) -> int:
    logs.configure(settings.log_level)
    try:
        uvloop.run(race(_until_signalled(), _run(settings)))
    except XgbctlError as error:
        log.error(str(error))
        return 1
    return 0


async def _until_signalled() -> None:
    signalled = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, signalled.set)
    await signalled.wait()
    log.info("shutting down")


async def _run(settings: Settings) -> None:
    credentials = find_credentials(settings.kubeconfig, settings.context)
    access = await credentials.current()
    scope = Scope(
        settings.namespace,
        GangScheduler(settings.gang_scheduler_name) if settings.gang_scheduler_name else None,
        Key(access.namespace, settings.leader_election_id) if settings.leader_elect else None,
    )
    readiness = Readiness()
    addresses = (settings.metrics_bind_address, settings.health_probe_bind_address)
    async with AsyncExitStack() as stack:
        await stack.enter_async_context(serving(addresses, readiness))
        operator = Operator(settings, scope, credentials, readiness, stack)
        await preflight.check(operator.reads, scope)
        log.info("started", version=version("xgbctl"), server=access.server)
        await operator.run()


class Operator:
    def __init__(
        self,
        settings: Settings,
        scope: Scope,
        credentials: Credentials,
        readiness: Readiness,
        stack: AsyncExitStack,
    ) -> None:
        def client(**options: object) -> Client:
            made = Client(credentials, on_response=count_request, **options)  # type: ignore[arg-type]
            stack.push_async_exit(made)
            return made

        self._scope = scope
        self._workers = settings.controller_threads
        self._readiness = readiness
        # Four pools, so that no burst of writes delays a watch, an Event or the Lease.
        self.reads = client()
        self._election = None
        if scope.lease:
            timing = Timing(settings.leader_elect_lease_duration)
            self._election = Election(client(timeout=timing.request), scope.lease, timing)
        qps = settings.kube_api_qps
        limit = TokenBucket(qps, settings.kube_api_burst) if qps > 0 else None
        self._writes = client(
            max_in_flight=settings.max_requests_in_flight,
            rate_limit=limit,
            before_write=self._ensure_leading,
        )
        events = client(rate_limit=limit, before_write=self._ensure_leading)
        self._recorder = Recorder(events, names.CONTROLLER)
        self._crd = CrdGuard(self.reads, readiness)

    async def run(self) -> None:
        while True:
            await self._crd.until_fit()
            await race(self._crd.until_unfit(), self._serve())

    async def _serve(self) -> None:
        """With new caches each time: those filled under another CRD hold pruned jobs."""
        controller = Controller(names.CONTROLLER, self._workers)
        world = World(self.reads, self._scope, controller.enqueue)
        reconciler = Reconciler(
            world, self._writes, self._recorder, self._scope, self._crd.raise_alarm
        )

        async def work() -> None:
            async with self._recorder.running(), world.pollers.running():
                await controller.run(reconciler.reconcile, world.backlog())

        async def work_once_synced() -> None:
            self._readiness.obstacle = "the caches are filling"
            for informer in world.informers:
                await informer.synced.wait()
            self._readiness.obstacle = None
            log.info("ready")
            await (self._election.lead(work) if self._election else work())

        await race(work_once_synced(), *(informer.run() for informer in world.informers))

    def _ensure_leading(self) -> None:
        if self._election:
            self._election.ensure_leading()
