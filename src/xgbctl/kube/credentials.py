"""Finds credentials where kubectl and controller-runtime look for them, and keeps them fresh."""

import asyncio
import os
from collections.abc import Awaitable, Callable

from xgbctl.kube.access import Access
from xgbctl.kube.in_cluster import is_in_cluster, load_service_account


class Credentials:
    def __init__(self, load: Callable[[], Awaitable[Access]]) -> None:
        self._load = load
        self._access: Access | None = None
        self._expiry = 0.0
        self._loading = asyncio.Lock()

    async def current(self) -> Access:
        loop = asyncio.get_running_loop()
        async with self._loading:
            if self._access is None or loop.time() >= self._expiry:
                self._access = await self._load()
                self._expiry = loop.time() + self._access.lifetime
            return self._access

    def reject(self, access: Access) -> None:
        """Drops credentials that the server refused. Many refusals cause only one reload."""
        if self._access is access:
            self._access = None


def find_credentials(kubeconfig: str | None = None, context: str | None = None) -> Credentials:
    """In order: the given file, `KUBECONFIG`, the pod's service account, `~/.kube/config`."""
    paths = kubeconfig or os.environ.get("KUBECONFIG")
    if not paths and not context and is_in_cluster():
        return Credentials(load_service_account)
    from xgbctl.kube.kubeconfig import Kubeconfig

    return Credentials(Kubeconfig(paths or "~/.kube/config", context).load)
