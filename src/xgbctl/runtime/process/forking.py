"""What it takes to fork a rank safely."""

import ctypes
import os
import signal
import socket
import sys
import weakref
from pathlib import Path

_PR_SET_PDEATHSIG = 1

# For the whole process, because a user's code may fork as well as ours.
_closed_in_children: weakref.WeakSet[socket.socket] = weakref.WeakSet()


def can_fork() -> bool:
    """macOS's libraries do not survive a fork, and nor does CUDA once it has been used."""
    return sys.platform == "linux" and "/dev/nvidia" not in Path("/proc/self/maps").read_text()


def die_with_parent() -> None:
    """So that not even SIGKILL to the parent leaves this process running. Only Linux can."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def keep_from_children(own: socket.socket) -> socket.socket:
    """A forked child's copy would keep a dead rank's port taken, and its links open."""
    _closed_in_children.add(own)
    return own


def _close_inherited() -> None:
    for inherited in list(_closed_in_children):
        inherited.close()


os.register_at_fork(after_in_child=_close_inherited)
