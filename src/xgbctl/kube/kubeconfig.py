"""A kubeconfig, read by kubernetes_asyncio."""

import asyncio
import logging
import math
import os
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from yaml import MarkedYAMLError

from xgbctl.kube.access import FILE_REREAD_SECONDS, Access, proxy_for, tls_context
from xgbctl.kube.errors import CredentialsError
from xgbctl.kube.loader_import import Configuration, KubeConfigLoader, KubeConfigMerger

# The library logs each error that it also raises, which would report it twice.
logging.getLogger("kubernetes_asyncio").setLevel(logging.CRITICAL)


class Kubeconfig:
    """`paths` is a list like that in `KUBECONFIG`."""

    def __init__(self, paths: str, context: str | None, plugin_timeout: float = 60) -> None:
        self._paths = paths
        self._context = context
        self._plugin_timeout = plugin_timeout

    async def load(self) -> Access:
        if not self._exists():
            raise CredentialsError(
                f"there is no kubeconfig at {self._paths}; set KUBECONFIG or pass --kubeconfig"
            )
        try:
            async with asyncio.timeout(self._plugin_timeout):
                return await self._load()
        except CredentialsError:
            raise
        except Exception as error:  # The loader lets through whatever a bad file provokes.
            why = _describe(error, self._plugin_timeout)
            raise CredentialsError(f"cannot use {self._paths}: {why}") from error

    def _exists(self) -> bool:
        return any(Path(path).expanduser().is_file() for path in self._paths.split(os.pathsep))

    async def _load(self) -> Access:
        merger = KubeConfigMerger(self._paths)
        # The first file's current context wins, as in kubectl; the library would take the last
        # file's. We then keep it, so that `kubectl config use-context` cannot move a running
        # process to another cluster.
        choices = (file.get("current-context") for file in merger.config_files.values())
        self._context = self._context or next(filter(None, choices), None)
        if self._context is None:
            raise CredentialsError(f"{self._paths} has no current context; pass --context")
        # A new loader each time: an old one would not run an exec plugin again.
        loader = KubeConfigLoader(
            merger.config,
            self._context,
            config_base_path=None,
            config_persister=lambda _: merger.save_changes(),
        )
        context: Any = loader.current_context
        user = _user(merger, context["context"].get("user"))
        if "as" in user:
            raise CredentialsError(f"context {self._context} impersonates a user; choose another")
        config = Configuration()
        await loader.load_and_set(config)
        server = str(config.host)
        return Access(
            server=server,
            namespace=context["context"].get("namespace") or "default",
            tls=tls_context(
                config.ssl_ca_cert, config.cert_file, config.key_file, verify=config.verify_ssl
            ),
            lifetime=_plugin_lifetime(loader) if "exec" in user else FILE_REREAD_SECONDS,
            authorization=config.api_key.get("BearerToken", "").strip() or None,
            server_hostname=config.tls_server_name,
            proxy=proxy_for(server, config.proxy),
        )


def _user(merger: KubeConfigMerger, name: str | None) -> dict[str, Any]:
    users = (user for file in merger.config_files.values() for user in file.get("users") or ())
    return next((user["user"] for user in users if user["name"] == name), {})


def _plugin_lifetime(loader: KubeConfigLoader) -> float:
    """With no expiry given, a plugin's answer is used until the server refuses it."""
    expiry = getattr(loader, "exec_plugin_expiry", None)
    return (
        math.inf if expiry is None else max(1, 0.9 * (expiry - datetime.now(UTC)).total_seconds())
    )


def _describe(error: Exception, plugin_timeout: float) -> str:
    if isinstance(error, TimeoutError):
        return f"its credential plugin gave no answer in {plugin_timeout} s"
    if isinstance(error, MarkedYAMLError) and error.problem_mark:
        return f"line {error.problem_mark.line + 1} is not valid YAML"
    return " ".join(str(error).split()) or type(error).__name__
