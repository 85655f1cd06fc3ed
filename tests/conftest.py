import signal

import pytest
from hypothesis import settings

from testbed.control_plane import ControlPlane

# The same examples on every run, and no deadline, so that a busy machine fails nothing.
# `pytest --hypothesis-profile=thorough` looks for new ones.
settings.register_profile("quick", max_examples=50, derandomize=True, deadline=None)
settings.register_profile("thorough", max_examples=5000, derandomize=False, deadline=None)
settings.load_profile("quick")

# A run in the background or under nohup ignores these, and so would the programs that tests stop.
for number, handler in (
    (signal.SIGINT, signal.default_int_handler),
    (signal.SIGHUP, signal.SIG_DFL),
):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, handler)


@pytest.fixture(scope="session")
def control_plane():
    """One API server for the whole run. It has no nodes: tests play the kubelet."""
    with ControlPlane(controllers=["garbagecollector", "resourcequota", "serviceaccount"]) as plane:
        yield plane
