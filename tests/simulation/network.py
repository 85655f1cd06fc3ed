"""The operator's own client, with a faulty network and the model store behind it."""

import asyncio
import bisect
from dataclasses import dataclass

import msgspec

from tests.simulation.store import at_version
from xgbctl.kube.client import Client
from xgbctl.kube.errors import ApiError, ConflictError, ExpiredError, UnreachableError


@dataclass
class Weather:
    """The chance of each fault, per request or per event. Each seed draws its own."""

    fails: float = 0
    times_out: float = 0
    conflicts: float = 0
    crashes: float = 0
    lags: float = 0
    repeats: float = 0
    breaks: float = 0


class SimulatedClient(Client):
    def __init__(self, run, process):
        self._run, self._process = run, process
        self._store, self._random = run.store, run.random
        self._news = asyncio.Event()

    def notify(self, *_):
        self._news.set()

    def _happens(self, fault):
        return self._random.random() < getattr(self._run.weather, fault)

    async def _request(self, method, path, query=None, body=None):
        _, _, tail = path.partition("/v1/")
        plural, name, *_ = [*tail.removeprefix("namespaces/team/").split("/"), ""]
        if plural == "events":
            return b"{}"
        await asyncio.sleep(self._random.uniform(0, 0.05))
        if self._happens("fails"):
            raise self._random.choice([ApiError(500, "internal error"), UnreachableError("reset")])
        if method == "GET":
            reply = self._store.get(plural, name) if name else self._list(plural, query)
        else:
            reply = await self._write(
                method, plural, name, msgspec.json.decode(msgspec.json.encode(body))
            )
        encoded = msgspec.json.encode(reply)
        await asyncio.sleep(self._random.uniform(0, 0.05))
        return encoded

    async def _write(self, method, plural, name, body):
        await self._maybe_crash()
        if self._process.dead:
            await asyncio.Event().wait()
        if method == "POST" and self._happens("conflicts"):
            raise ConflictError(409, "the quota has been modified")
        self._run.sabotage(method, body)
        with self._run.judge.watching(self._process, method, plural, name, body):
            if method == "POST":
                reply = self._store.create(plural, body)
            else:
                apply = {"PUT": self._store.put_status, "PATCH": self._store.patch}
                reply = apply.get(method, self._store.delete)(plural, name, body)
        await self._maybe_crash()
        if self._happens("times_out"):
            await asyncio.sleep(self._random.uniform(0, 5))
            raise UnreachableError("no answer in time")
        if method == "POST":
            self._run.judge.acknowledged(self._process, reply)
        return reply

    async def _maybe_crash(self):
        if self._happens("crashes"):
            self._process.kill()
            await asyncio.Event().wait()

    def _list(self, plural, query):
        items = [item for item in self._store.objects[plural].values() if _selected(item, query)]
        return {"metadata": {"resourceVersion": str(self._store.version)}, "items": items}

    async def stream(self, path, query, silence):
        plural = path.rpartition("/")[2]
        history = self._store.history[plural]
        position = bisect.bisect(history, int(query["resourceVersion"]), key=lambda c: c.version)
        if position < len(history) and self._happens("breaks"):
            raise ExpiredError(410, "too old")  # The events since are lost.
        while True:
            while position == len(history):
                self._news.clear()
                await self._news.wait()
            lag = self._random.choice([1, 5, 20, silence]) if self._happens("lags") else 0.02
            await asyncio.sleep(self._random.uniform(0, lag))
            await self._process.until_awake(plural)
            if self._happens("breaks"):
                return
            for change in history[position:]:
                position += 1
                if line := _event(change, query):
                    yield line * (2 if self._happens("repeats") else 1)


def _selected(item, query):
    terms = (term.split("=") for term in query.get("labelSelector", "").split(",") if term)
    return item is not None and dict(terms).items() <= item["metadata"].get("labels", {}).items()


def _event(change, query):
    if _selected(change.new, query):
        event = {"type": "MODIFIED", "object": change.new}
    elif _selected(change.old, query):
        event = {"type": "DELETED", "object": at_version(change.old, change.version)}
    else:
        return None
    return msgspec.json.encode(event) + b"\n"
