"""Distributed XGBoost on Kubernetes."""

import importlib
import os
from typing import TYPE_CHECKING

from xgbctl.errors import XgbctlError
from xgbctl.protocol import variables

if TYPE_CHECKING:
    from xgbctl.runtime.group.world import World
    from xgbctl.runtime.script import collective
    from xgbctl.training.dataset.shard import Shard
    from xgbctl.training.script import train

__all__ = ["Shard", "World", "XgbctlError", "collective", "train"]

# Imported on first use, because the operator shares this package and runs without XGBoost.
_HOMES = {
    "World": "xgbctl.runtime.group.world",
    "collective": "xgbctl.runtime.script",
    "Shard": "xgbctl.training.dataset.shard",
    "train": "xgbctl.training.script",
}

# A script's own imports may take seconds, in which its pod could not be stopped.
if os.getpid() == 1 and variables.RANK in os.environ:
    importlib.import_module("xgbctl.runtime.process.stopping").obey_sigterm()


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'xgbctl' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
