"""The kinds of work. Each takes a contender, runs it on a fresh API server, and returns figures."""

import asyncio
import contextlib
import re
import statistics
import time
from dataclasses import dataclass
from pathlib import Path

import msgspec
import psutil

from bench.operator.contenders import Floor
from bench.operator.driver import Driver, each
from testbed.control_plane import ControlPlane
from tests.support import jobs
from tests.support.waiting import eventually
from xgbctl.kube.client import Client
from xgbctl.kube.credentials import find_credentials
from xgbctl.kube.resources import EVENTS, SERVICES
from xgbctl.operator.scope import JOBS

PODS_A_JOB = 4
# Without these, the API server would spend its time on the test bed's needs.
_NO_AUDIT = "--audit-log-path="
_NO_ACCOUNTS = "--disable-admission-plugins=ServiceAccount"


@dataclass
class _Stage:
    plane: ControlPlane
    client: Client
    contender: object
    process: psutil.Process | None = None

    async def driver(self, namespace, contender=None):
        await self.client.post("/api/v1/namespaces", {"metadata": {"name": namespace}})
        return Driver(self.client, contender or self.contender, namespace)

    @contextlib.asynccontextmanager
    async def running(self):
        """Once a first job has shown that it is at work."""
        with self.contender.running(self.plane) as server:
            self.process = server and psutil.Process(server.pid)
            try:
                await asyncio.wait_for((await self.driver("warm-up")).create(1, PODS_A_JOB), 60)
            except TimeoutError:
                raise SystemExit(
                    f"{self.contender.name} made no pod:\n{server.log.read_text()}"
                ) from None
            await self.until_idle()
            yield

    async def until_idle(self):
        """So that late writes, such as Events, are counted too."""
        while True:
            before = self.cpu()
            await asyncio.sleep(0.5)
            if self.cpu() - before < 0.005:
                return

    def cpu(self):
        """In seconds, from a clock finer than the ticks that `psutil` reads."""
        return time.clock_gettime(~self.process.pid << 3 | 2) if self.process else 0

    def peak_memory(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) / 1024

    def writes(self):
        """The renewals of a Lease are no job's."""
        user = "system:serviceaccount:{}:{}".format(*self.contender.account)
        events = self.plane.audited_writes(user)
        return sum(event["objectRef"]["resource"] != "leases" for event in events)


@contextlib.asynccontextmanager
async def _stage(contender, audited=False):
    with ControlPlane(apiserver_flags=[_NO_ACCOUNTS, *[_NO_AUDIT] * (not audited)]) as plane:
        contender.install(plane)
        async with Client(find_credentials(str(plane.kubeconfig)), max_in_flight=64) as client:
            yield _Stage(plane, client, contender)


async def _live(driver, count, pods):
    created, names = await driver.create(count, pods)
    return created + await driver.start(count, names) + await driver.finish(count, names)


async def lives(contender, count, pods=PODS_A_JOB):
    async with _stage(contender) as stage, stage.running():
        driver, before = await stage.driver("work"), stage.cpu()
        figures = {"until Succeeded, s": await _live(driver, count, pods)}
        if stage.process:
            await stage.until_idle()
            figures |= {"CPU, s": stage.cpu() - before, "peak memory, MiB": stage.peak_memory()}
            made = await _count(stage.client, SERVICES.path("work"))
            assert made == count * contender.services(pods), f"{made} Services"
            figures["Events stored"] = await _count(stage.client, EVENTS.path("work"))
        return figures


async def single_jobs(contender, pods, repeats, pause=0.1):
    async with _stage(contender) as stage, stage.running():
        driver, seconds = await stage.driver("work"), []
        for repeat in range(1, repeats + 1):
            seconds.append((await driver.create(1, pods))[0])
            await driver.until_services(repeat * contender.services(pods))
            await asyncio.sleep(pause)
        return {"until its pods exist, ms": 1000 * statistics.median(seconds)}


async def beside_strangers(contender, pods):
    async with _stage(contender) as stage:
        await (await stage.driver("strangers", Floor())).create(1, pods)
        async with stage.running():
            return {"peak memory, MiB": stage.peak_memory()}


async def writes(contender, pods):
    async with _stage(contender, audited=True) as stage, stage.running():
        before = stage.writes()
        await _live(await stage.driver("work"), 1, pods)
        await asyncio.sleep(2)
        await stage.until_idle()
        return {"API writes": stage.writes() - before}


async def beside_a_burst(contender, count):
    async with _stage(contender) as stage, stage.running():
        ours, rival = await stage.driver("ours"), await stage.driver("rival")
        burst, seconds = asyncio.create_task(rival.create(count, PODS_A_JOB)), []
        while not (await asyncio.wait([burst], timeout=1))[0]:
            seconds.append((await ours.create(1, PODS_A_JOB))[0])
        await burst
        return {
            "median until its pods exist, s": statistics.median(seconds),
            "worst, s": max(seconds),
        }


async def after_a_restart(contender, count):
    """The finished jobs are copies of one that the contender finished, in the same namespace."""
    async with _stage(contender) as stage:
        driver, client = await stage.driver("work"), stage.client
        async with stage.running():
            await _live(driver, 1, PODS_A_JOB)
        (model,) = msgspec.json.decode(await client.get(JOBS.path("work")))["items"]

        async def store(number):
            job = jobs.job(f"finished{number}", PODS_A_JOB - 1)
            stored = msgspec.json.decode(await client.post(JOBS.path("work"), job))
            path = f"{JOBS.path('work', job['metadata']['name'])}/status"
            await client.put(path, stored | {"status": model["status"]})

        await each(range(count), store)
        # As a clean shutdown leaves it.
        stage.plane.kubectl("delete", "leases", "--all", f"--namespace={contender.account[0]}")
        with contender.running(stage.plane) as server:
            launched = time.monotonic()
            await eventually(lambda: contender.at_work in server.log.read_text(), 300)
            at_work = time.monotonic() - launched
            seconds, _ = await driver.create(1, PODS_A_JOB)
        return {"from launch until at work, s": at_work, "then until its pods exist, s": seconds}


async def at_rest(contender, count, seconds=30):
    async with _stage(contender, audited=True) as stage, stage.running():
        # Its pods never start, which it would report after a minute.
        stage.plane.kubectl("delete", "xgboostjobs", "--all", "--namespace=warm-up")
        driver = await stage.driver("work")
        await driver.start(count, (await driver.create(count, PODS_A_JOB))[1])
        await asyncio.sleep(2)
        await stage.until_idle()
        cpu, written = stage.cpu(), stage.writes()
        await asyncio.sleep(seconds)
        share = 100 * (stage.cpu() - cpu) / seconds
        return {"API writes": stage.writes() - written, "CPU, % of a core": share}


async def _count(client, path):
    page = msgspec.json.decode(await client.get(path, {"limit": "1"}))
    return len(page["items"]) + page["metadata"].get("remainingItemCount", 0)
