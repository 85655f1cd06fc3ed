import asyncio
from contextlib import asynccontextmanager


async def eventually(probe, timeout=20):
    async with asyncio.timeout(timeout):
        while not (result := probe()):
            await asyncio.sleep(0.01)
    return result


@asynccontextmanager
async def in_background(coroutine):
    task = asyncio.create_task(coroutine)
    try:
        yield task
    finally:
        task.cancel()
        await asyncio.wait([task])
