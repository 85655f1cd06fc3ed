"""The users and the kubelets of one namespace, for any contender.

It shares the cores with what it measures, so it decodes little, and watches only what it waits for.
"""

import asyncio
import contextlib
import itertools
import time

from tests.support import jobs
from tests.support.waiting import in_background
from xgbctl.controller.cache import Cache
from xgbctl.controller.informer import Informer
from xgbctl.job.api_struct import ApiStruct, Identity
from xgbctl.job.children import ChildCondition
from xgbctl.kube.resources import PODS, SERVICES, Selection

_IN_FLIGHT = 16
_PATIENCE_SECONDS = 900
_RUNNING = jobs.running() | {"conditions": [{"type": "Ready", "status": "True"}]}
_SUCCEEDED = jobs.exited(0) | {"conditions": [{"type": "Ready", "status": "False"}]}
_numbers = itertools.count()


class _Object(ApiStruct):
    metadata: Identity


class _Status(ApiStruct):
    conditions: tuple[ChildCondition, ...] = ()
    # A count in a Job, and text in an XGBoostJob of ours.
    ready: int | str = 0


class _Job(_Object):
    status: _Status | None = None

    def holds(self, *types):
        conditions = self.status.conditions if self.status else ()
        return any(one.type in types and one.status == "True" for one in conditions)


class Driver:
    def __init__(self, client, contender, namespace):
        self.client, self.contender, self.namespace = client, contender, namespace

    async def create(self, count, pods):
        """Submits that many jobs. Returns the seconds until their pods exist, and the pods."""
        names = [f"job{next(_numbers)}" for _ in range(count)]
        objects = [one for name in names for one in self.contender.objects(name, pods)]
        async with self._waiting_for(count * pods, PODS, _Object) as made:
            began = time.monotonic()
            await each(objects, lambda one: self.client.post(self._path(one[0]), one[1]))
        return made.time - began, list(made.names)

    async def start(self, count, pods):
        def is_running(job):
            return job.holds("Running") or (job.status and job.status.ready == len(pods) // count)

        return await self._report(count, pods, _RUNNING, is_running)

    async def finish(self, count, pods):
        return await self._report(
            count, pods, _SUCCEEDED, lambda j: j.holds("Succeeded", "Complete")
        )

    async def until_services(self, count):
        async with self._waiting_for(count, SERVICES, _Object, old_ones_too=True):
            pass

    async def _report(self, count, pods, status, says_so):
        def report(pod):
            return self.client.merge_patch(f"{self._path(PODS, pod)}/status", {"status": status})

        async with contextlib.AsyncExitStack() as stack:
            if resource := self.contender.resource:
                await stack.enter_async_context(self._waiting_for(count, resource, _Job, says_so))
            began = time.monotonic()
            await each(pods, report)
        return time.monotonic() - began

    @contextlib.asynccontextmanager
    async def _waiting_for(self, count, resource, type_, holds=bool, old_ones_too=False):
        """The block ends once `holds` has come true of that many objects."""
        tally = _Tally(count)

        def on_change(old, new):
            is_news = old_ones_too or informer.synced.is_set()
            if is_news and new and holds(new) and not (old and holds(old)):
                tally.add(new.metadata.name)

        selection = Selection(resource, self.namespace)
        informer = Informer(self.client, selection, type_, Cache(), on_change)
        async with asyncio.timeout(_PATIENCE_SECONDS), in_background(informer.run()):
            await informer.synced.wait()
            await asyncio.sleep(0.05)  # The watch opens meanwhile.
            yield tally
            await tally.complete.wait()

    def _path(self, resource, name=""):
        return resource.path(self.namespace, name)


class _Tally:
    def __init__(self, count):
        self.names, self.time, self.complete = {}, None, asyncio.Event()
        self._count = count
        if not count:
            self.complete.set()

    def add(self, name):
        self.names[name] = None
        if len(self.names) == self._count:
            self.time = time.monotonic()
            self.complete.set()


async def each(items, send):
    remaining = iter(items)

    async def lane():
        for item in remaining:
            await send(item)

    await asyncio.gather(*(lane() for _ in range(_IN_FLIGHT)))
