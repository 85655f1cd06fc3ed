"""Many jobs through one operator: its memory, tasks and metric series as they go by."""

import argparse
import asyncio
import time

import psutil

from bench.setting import fresh_plane
from tests.support import jobs
from tests.support.load import load_on
from tests.support.operator import Operator
from tests.support.waiting import eventually

IN_FLIGHT = 50
SAMPLES = 10


async def live(load, number):
    """Every tenth job is restarted once, and every tenth fails."""
    name = f"job{number}"
    await load.submit(
        jobs.job(
            name,
            1,
            "OnFailure",
            cleanPodPolicy="All",
            ttlSecondsAfterFinished=0,
            backoffLimit=number % 10,
        )
    )
    await load.start(name, workers=1)
    if number % 10 < 2:
        await load.report(f"{name}-worker-0", jobs.exited(137))
    if number % 10 == 1:
        await load.start(name, workers=1, attempt=2)
    if number % 10:
        await load.report(f"{name}-master-0", jobs.exited(0))
    await load.until_finished(name)


async def batch(load, numbers):
    async def lane():
        for number in numbers:
            await live(load, number)

    await asyncio.gather(*(lane() for _ in range(IN_FLIGHT)))


async def main(total, flags):
    with fresh_plane() as plane, Operator(plane, *flags).until_leading() as operator:
        print("    jobs  seconds  memory MiB  tasks  series")
        began, size = time.monotonic(), total // SAMPLES
        async with load_on(plane, "default") as load:
            for done in range(size, total + 1, size):
                await batch(load, iter(range(done - size, done)))
                await eventually(lambda: operator.metric("xgbctl_jobs") == 0)
                await asyncio.sleep(1)
                # Less the pages of files, which the kernel takes and gives back as it likes.
                usage = psutil.Process(operator.process.pid).memory_info()
                memory = (usage.rss - usage.shared) / 2**20
                tasks, series = operator.metric("xgbctl_asyncio_tasks"), len(operator.samples())
                elapsed = time.monotonic() - began
                print(f"{done:8} {elapsed:8.0f} {memory:11.1f} {tasks:6.0f} {series:7}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m bench.soak", description=__doc__)
    parser.add_argument("--jobs", type=int, default=20_000)
    options, operator_flags = parser.parse_known_args()
    asyncio.run(main(options.jobs, operator_flags))
