"""What the operator's benchmarks share."""

import contextlib

from testbed.control_plane import ControlPlane
from tests.support.operator import install, until_crd_is_served


@contextlib.contextmanager
def fresh_plane(*flags):
    with ControlPlane(controllers=["serviceaccount", "podgc"], apiserver_flags=flags) as plane:
        install(plane)
        until_crd_is_served(plane)
        yield plane
