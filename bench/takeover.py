"""From a signal to the leader until the standby has made a new job's pods."""

import asyncio
import signal
import time

from bench.results import spread
from bench.setting import fresh_plane
from tests.support import jobs
from tests.support.load import load_on
from tests.support.operator import Operator

RUNS = 5


async def once(plane, load, number, name):
    with Operator(plane).until_leading() as leader, Operator(plane) as standby:
        standby.until_logged("waiting for the lease")
        await asyncio.sleep(2.5)  # Until the standby has seen a renewal.
        began = time.monotonic()
        leader.process.send_signal(number)
        await asyncio.to_thread(leader.process.wait)
        await load.submit(jobs.job(name))
        await load.until_pods(name, workers=2)
        return time.monotonic() - began


async def main():
    with fresh_plane() as plane:
        async with load_on(plane, "default") as load:
            for number in (signal.SIGTERM, signal.SIGKILL):
                times = [
                    await once(plane, load, number, f"job{number}-{run}") for run in range(RUNS)
                ]
                print(f"{number.name}: {spread(times)}")


if __name__ == "__main__":
    asyncio.run(main())
