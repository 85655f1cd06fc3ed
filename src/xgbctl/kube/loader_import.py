"""kubernetes_asyncio's kubeconfig loader, without the thousand API models that come with it.

The library's `__init__` files import every model, which takes over a second and 67 MiB. The loader
needs none of them, so it is imported under bare packages whose `__init__` never runs. These leave
`sys.modules` afterwards, and a program that imports the library later gets all of it.
"""

import importlib
import importlib.util
import sys
from types import ModuleType
from typing import TYPE_CHECKING

__all__ = ["Configuration", "KubeConfigLoader", "KubeConfigMerger"]

_LIBRARY = "kubernetes_asyncio"
_LOADER = f"{_LIBRARY}.config.kube_config"


def _import_loader() -> ModuleType:
    if _LIBRARY in sys.modules:
        return importlib.import_module(_LOADER)
    try:
        _, client, _ = map(_bare_package, (_LIBRARY, f"{_LIBRARY}.client", f"{_LIBRARY}.config"))
        settings = importlib.import_module(f"{_LIBRARY}.client.configuration")
        # The loader uses ApiClient only in functions that we never call.
        vars(client).update(Configuration=settings.Configuration, ApiClient=None)
        return importlib.import_module(_LOADER)
    finally:
        for name in [name for name in sys.modules if name.partition(".")[0] == _LIBRARY]:
            del sys.modules[name]


def _bare_package(name: str) -> ModuleType:
    spec = importlib.util.find_spec(name)
    if spec is None:
        raise ModuleNotFoundError(f"No module named {name!r}", name=name)
    package = sys.modules[name] = importlib.util.module_from_spec(spec)
    return package


if TYPE_CHECKING:
    from kubernetes_asyncio.client import Configuration
    from kubernetes_asyncio.config.kube_config import KubeConfigLoader, KubeConfigMerger
else:
    _loader = _import_loader()
    Configuration = _loader.Configuration
    KubeConfigLoader = _loader.KubeConfigLoader
    KubeConfigMerger = _loader.KubeConfigMerger
