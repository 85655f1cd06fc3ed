"""Takes many jobs through their lives on a real API server, as their user and their kubelets."""

import asyncio
import contextlib
from collections import defaultdict

from tests.support import jobs
from tests.support.waiting import in_background
from xgbctl.controller.cache import Cache, Key
from xgbctl.controller.informer import Informer
from xgbctl.job import conditions
from xgbctl.job.children import Pod
from xgbctl.job.ranks import ranks
from xgbctl.job.spec import XGBoostJob
from xgbctl.kube.client import Client
from xgbctl.kube.credentials import find_credentials
from xgbctl.kube.errors import AlreadyExistsError, ApiError, UnreachableError
from xgbctl.kube.resources import PODS, Selection
from xgbctl.operator.scope import JOBS


class Load:
    def __init__(self, client, namespace):
        self._client, self._namespace = client, namespace
        self._pods, self._jobs = Cache(), Cache()
        self._news = {}
        self._last_seen = {}
        # By pod name, every UID that has had it.
        self.pod_uids = defaultdict(set)
        self.informers = [
            Informer(client, Selection(PODS, namespace), Pod, self._pods, self._on_pod),
            Informer(client, Selection(JOBS, namespace), XGBoostJob, self._jobs, self._on_job),
        ]

    async def submit(self, manifest):
        with contextlib.suppress(AlreadyExistsError):
            await self._insist(self._client.post, JOBS.path(self._namespace), manifest)

    async def until_pods(self, name, workers, attempt=1):
        keys = [Key(self._namespace, rank.name) for rank in ranks(name, workers)]
        await self._until(
            name, lambda: all((p := self._pods.get(k)) and p.attempt == attempt for k in keys)
        )
        return [key.name for key in keys]

    async def start(self, name, workers, attempt=1):
        for pod in await self.until_pods(name, workers, attempt):
            await self.report(pod, jobs.running())
        await self._until(
            name,
            lambda: (s := self._status(name)) and s.attempt.number == attempt and s.attempt.running,
        )

    async def report(self, pod, status):
        path = f"{PODS.path(self._namespace, pod)}/status"
        # After a write that landed unacknowledged, the pod may have gone or been replaced.
        uid = self._pods.get(Key(self._namespace, pod)).metadata.uid
        with contextlib.suppress(ApiError):
            await self._insist(
                self._client.merge_patch, path, {"metadata": {"uid": uid}, "status": status}
            )

    async def until_finished(self, name):
        await self._until(name, lambda: conditions.outcome(self._last_seen[name].status))
        return self._last_seen.pop(name).status

    def _status(self, name):
        job = self._last_seen.get(name)
        return job.status if job and job.status.attempt else None

    async def _until(self, name, probe):
        news = self._news[name] = asyncio.Event()
        while not probe():
            await news.wait()
            news.clear()
        del self._news[name]

    async def _insist(self, send, *arguments):
        while True:
            try:
                return await send(*arguments)
            except (UnreachableError, ApiError) as error:
                # A server that is still starting may refuse even an administrator.
                if getattr(error, "code", 500) in (404, 409, 422):
                    raise
            await asyncio.sleep(0.5)

    def _on_pod(self, _, pod):
        if pod:
            self.pod_uids[pod.name].add(pod.metadata.uid)
            self._wake(pod.metadata.labels.job)

    def _on_job(self, _, job):
        if job:
            self._last_seen[job.metadata.name] = job
            self._wake(job.metadata.name)

    def _wake(self, name):
        if name in self._news:
            self._news[name].set()


@contextlib.asynccontextmanager
async def load_on(plane, namespace):
    async with (
        Client(find_credentials(str(plane.kubeconfig))) as client,
        contextlib.AsyncExitStack() as stack,
    ):
        load = Load(client, namespace)
        for informer in load.informers:
            await stack.enter_async_context(in_background(informer.run()))
            await informer.synced.wait()
        yield load
