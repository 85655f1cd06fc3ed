import asyncio
import socket
import ssl
from contextlib import asynccontextmanager

import psutil
import pytest
from aiohttp import web

from tests.support.proxy import Proxy
from tests.support.waiting import eventually
from xgbctl.kube import errors
from xgbctl.kube.access import Access
from xgbctl.kube.client import Client
from xgbctl.kube.credentials import Credentials, find_credentials
from xgbctl.kube.token_bucket import TokenBucket

MAP = {"metadata": {"name": "map"}}


@asynccontextmanager
async def misbehaving(handler, **options):
    """A server for the answers that a healthy API server cannot be made to give."""
    app = web.Application()
    app.router.add_route("*", "/{path:.*}", handler)
    runner = web.AppRunner(app)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()

    async def load():
        server = f"http://127.0.0.1:{runner.addresses[0][1]}"
        return Access(server, "default", ssl.create_default_context(), lifetime=60)

    async with Client(Credentials(load), **options) as client:
        yield client
    await runner.cleanup()


async def test_refusals_come_as_the_kinds_that_callers_act_on(client, api):
    path = api.path("configmaps", "map")
    with pytest.raises(errors.NotFoundError):
        await client.get(path)
    await client.post(api.path("configmaps"), MAP)
    with pytest.raises(errors.AlreadyExistsError):
        await client.post(api.path("configmaps"), MAP)
    with pytest.raises(errors.ConflictError):
        await client.put(path, {"metadata": {"name": "map", "resourceVersion": "1"}})
    with pytest.raises(errors.ApiError, match="RFC 1123"):
        await client.post(api.path("configmaps"), {"metadata": {"name": "NO"}})


async def test_a_delete_spares_another_object_of_the_same_name(client, api):
    uid = api.create("configmaps", MAP)["metadata"]["uid"]
    with pytest.raises(errors.ConflictError):
        await client.delete(api.path("configmaps", "map"), "an-older-uid")
    await client.delete(api.path("configmaps", "map"), uid)
    assert api.get("configmaps", "map") is None


async def test_a_custom_object_takes_a_merge_patch(client, api):
    job = api.submit(suspend=True)
    await client.merge_patch(
        api.path("xgboostjobs", job.name), {"metadata": {"labels": {"a": "b"}}}
    )
    assert job.read()["metadata"]["labels"] == {"a": "b"}


async def test_a_hung_server_meets_the_deadline(plane):
    with Proxy(plane) as proxy:
        proxy.mode = "hang"
        config = plane.write_kubeconfig(plane.admin_token, server=proxy.url)
        async with Client(find_credentials(str(config)), timeout=0.2) as client:
            with pytest.raises(errors.UnreachableError, match="no answer in time"):
                await client.get("/version")


async def test_the_write_guard_stops_writes_and_not_reads(plane, api):
    def refuse():
        raise RuntimeError("not the leader")

    async with Client(find_credentials(str(plane.kubeconfig)), before_write=refuse) as client:
        with pytest.raises(RuntimeError):
            await client.post(api.path("configmaps"), MAP)
        assert b'"items":[]' in await client.get(api.path("configmaps"))


@pytest.mark.parametrize(
    ("status", "headers", "sent"),
    [
        (429, {"Retry-After": "0"}, 10),
        (503, {"Retry-After": "0"}, 10),
        (500, {}, 1),
        (401, {}, 2),
        (307, {"Location": "/elsewhere"}, 1),
    ],
)
async def test_a_write_is_repeated_only_where_that_is_safe(status, headers, sent):
    seen = []

    async def handler(request):
        seen.append(request.path)
        return web.Response(status=status, headers=headers, text="<html>no</html>")

    async with misbehaving(handler) as client:
        with pytest.raises(errors.ApiError) as raised:
            await client.post("/pods", {})
    assert (raised.value.code, seen) == (status, ["/pods"] * sent)


async def test_after_a_broken_connection_a_read_is_repeated_and_a_create_is_not():
    seen = []

    async def handler(request):
        seen.append(request.method)
        if seen.count(request.method) == 1:
            request.transport.abort()
        return web.Response(text="fine")

    async with misbehaving(handler) as client:
        with pytest.raises(errors.UnreachableError):
            await client.post("/", {})
        assert await client.get("/") == b"fine"
    assert seen == ["POST", "GET", "GET"]


async def test_requests_in_flight_are_capped():
    active, peak, release = 0, 0, asyncio.Event()

    async def handler(request):
        nonlocal active, peak
        if request.path == "/held":
            active += 1
            peak = max(peak, active)
            await release.wait()
            active -= 1
        return web.Response(text="fine")

    async with misbehaving(handler, max_in_flight=3) as client:
        held = asyncio.gather(*(client.get("/held") for _ in range(9)))
        await eventually(lambda: active >= 3)
        # The cap does not apply to a stream. Once it is answered, a fourth has had its chance.
        assert [chunk async for chunk in client.stream("/", {}, silence=60)] == [b"fine"]
        release.set()
        await held
    assert peak == 3


def test_a_rate_limit_allows_its_burst_and_then_spaces_requests():
    bucket = TokenBucket(per_second=10, burst=2)
    assert [bucket.reserve(now=0) for _ in range(4)] == [0, 0, 0.1, 0.2]
    assert [bucket.reserve(now=100) for _ in range(3)] == [0, 0, 0.1]


async def test_connections_have_tcp_keepalive():
    async def handler(request):
        peer = request.transport.get_extra_info("peername")
        [clients_end] = (c for c in psutil.Process().net_connections() if c.laddr == peer)
        with socket.fromfd(clients_end.fd, socket.AF_INET, socket.SOCK_STREAM) as connection:
            is_on = connection.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
        return web.Response(text="on" if is_on else "off")

    async with misbehaving(handler) as client:
        assert await client.get("/") == b"on"
