"""`/metrics`, `/healthz` and `/readyz`."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass

from aiohttp import web
from prometheus_client import REGISTRY, disable_created_metrics
from prometheus_client.exposition import choose_encoder

from xgbctl.errors import XgbctlError
from xgbctl.operator.flags import Address


@dataclass
class Readiness:
    """Why the operator is not ready, or None.

    A standby with full caches counts as ready, or a Deployment's rollout would never finish.
    """

    obstacle: str | None = "starting"


@asynccontextmanager
async def serving(addresses: Iterable[Address | None], readiness: Readiness) -> AsyncIterator[None]:
    async def metrics(request: web.Request) -> web.Response:
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        return web.Response(body=encode(REGISTRY), headers={"Content-Type": content_type})

    async def healthz(_: web.Request) -> web.Response:
        return web.Response(text="ok")  # If any task had died, the process would have exited.

    async def readyz(_: web.Request) -> web.Response:
        return web.Response(
            text=readiness.obstacle or "ok", status=503 if readiness.obstacle else 200
        )

    disable_created_metrics()  # type: ignore[no-untyped-call]
    app = web.Application()
    app.add_routes(
        web.get(f"/{handler.__name__}", handler) for handler in (metrics, healthz, readyz)
    )
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        for host, port in set(filter(None, addresses)):
            try:
                await web.TCPSite(runner, host, port).start()
            except OSError as error:
                raise XgbctlError(
                    f"cannot listen on port {port} ({error.strerror}); choose another with "
                    "--metrics-bind-address or --health-probe-bind-address"
                ) from error
        yield
    finally:
        await runner.cleanup()
