import asyncio
from contextlib import asynccontextmanager


async def eventually(probe, timeout=20):
    pause = 0.01
    async with asyncio.timeout(timeout):
        while not (result := probe()):
            await asyncio.sleep(pause)
            pause = min(pause * 1.1, 0.1)
    return result


@asynccontextmanager
async def in_background(coroutine):
    task = asyncio.create_task(coroutine)
    try:
        yield task
    finally:
        task.cancel()
        await asyncio.wait([task])
