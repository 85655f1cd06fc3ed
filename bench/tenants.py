"""How long a job of 4 pods takes until its pods exist, while another namespace does its worst."""

import asyncio
import contextlib
import itertools
import time

from bench.results import spread
from bench.setting import fresh_plane
from tests.support import jobs
from tests.support.load import load_on
from tests.support.operator import Operator
from tests.support.waiting import in_background

PROBES = 20
_numbers = itertools.count()


async def nothing(load):
    pass


async def megabyte_templates(load):
    while True:
        await load.submit(jobs.job(f"fat{next(_numbers)}", None, container={"args": ["x" * 2**20]}))
        await asyncio.sleep(1)


async def crash_loops(load):
    async def crash(name):
        await load.submit(jobs.job(name, 3, "ExitCode"))
        for attempt in itertools.count(1):
            master, *_ = await load.until_pods(name, 3, attempt)
            await load.report(master, jobs.exited(139))

    await asyncio.gather(*(crash(f"loop{number}") for number in range(20)))


async def largest_jobs(load):
    for number in range(20):
        await load.submit(jobs.job(f"wide{number}", workers=1024))


async def probe(load):
    name, began = f"probe{next(_numbers)}", time.monotonic()
    await load.submit(jobs.job(name, workers=3))
    await load.until_pods(name, workers=3)
    elapsed = time.monotonic() - began
    await asyncio.sleep(0.25)
    return elapsed


async def main():
    for abuse in (nothing, megabyte_templates, crash_loops, largest_jobs):
        with fresh_plane() as plane, Operator(plane).until_leading():
            plane.kubectl("create", "namespace", "rival")
            async with contextlib.AsyncExitStack() as stack:
                ours = await stack.enter_async_context(load_on(plane, "default"))
                rival = await stack.enter_async_context(load_on(plane, "rival"))
                await probe(ours)
                await stack.enter_async_context(in_background(abuse(rival)))
                await asyncio.sleep(1)
                print(f"{abuse.__name__}: {spread([await probe(ours) for _ in range(PROBES)])}")


if __name__ == "__main__":
    asyncio.run(main())
