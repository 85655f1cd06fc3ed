"""XGBoost's own collective, formed among the ranks of a `World`."""

import atexit
import contextlib
import ctypes
import io
import subprocess
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import xgboost
from xgboost.core import XGBoostError
from xgboost.libpath import find_lib_path

from xgbctl.errors import XgbctlError
from xgbctl.runtime.failure import Failure, GroupFailedError, describe, failure_from
from xgbctl.runtime.membership import is_success, join
from xgbctl.runtime.replay import LastingWorld
from xgbctl.runtime.world import World

# How long a socket error waits for its cause, which arrives from the hub within milliseconds.
_PATIENCE_SECONDS = 3

# A broken collective may outlive `finalize`. XGBoost then complains of it at exit, by calling into
# a Python that is no more, and crashes. So it gets a harmless C function to complain to.
atexit.register(xgboost.core._LIB.XGBRegisterLogCallback, ctypes.CDLL(None).strlen)


@contextlib.contextmanager
def collective(timeout: float | None = None) -> Iterator[World]:
    """Form the group that MASTER_ADDR, MASTER_PORT, RANK and WORLD_SIZE describe.

    Inside the block, and on this thread only, XGBoost trains one model on all ranks' data. With
    none of the variables set, the group is this process alone. `timeout` bounds, in seconds, the
    wait for the other ranks.
    """
    with join() as member:
        world = member.meet(timeout)
        # After `xgbctl.train`, the world is one that lasts until the process ends.
        with communicator(world, then_leave=not isinstance(world, LastingWorld)):
            yield world


@contextlib.contextmanager
def communicator(world: World, then_leave: bool = False) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        stack.enter_context(xgboost.config_context(nthread=world.threads))
        if world.size == 1 or xgboost.collective.is_distributed():
            yield
            return
        # The tracker stays for as long as the group, since each rank must take its leave of it.
        port = world.decide(lambda: world.resources.enter_context(_tracker(world)))
        stack.callback(_finalize)
        # The cause must be on its way before our closing sockets make the other ranks raise.
        try:
            _initialize(world, port)
            yield
        except BaseException as error:
            if _is_socket_error(error):
                symptom = Failure(f"rank {world.rank} lost a peer: {describe(error)}", lost=True)
                raise GroupFailedError(world.fail(symptom, _PATIENCE_SECONDS).message) from None
            if not is_success(error):
                world.fail(failure_from(error, world.rank))
            raise
        finally:
            if then_leave:
                world.announce_leaving()


def adopt_thread(config: dict[str, Any]) -> None:
    """XGBoost sets up only the thread that imports it. On another, its warnings would be lost."""
    library = xgboost.core._LIB
    library.XGBRegisterLogCallback(library.callback)
    xgboost.set_config(**config)


def _initialize(world: World, port: int) -> None:
    # The context adds the path of NCCL, which GPUs need, to the arguments.
    context = xgboost.collective.CommunicatorContext(
        dmlc_tracker_uri=world.master_address,
        dmlc_tracker_port=port,
        # The tracker sorts these as text.
        dmlc_task_id=f"{world.rank:05}",
        # The tracker is known to be up. More tries would only slow down leaving a broken group.
        dmlc_retry=1,
    )
    # XGBoost prints "Task 00000 got rank 0" at any verbosity.
    with contextlib.redirect_stdout(io.StringIO()):
        xgboost.collective.init(**context.args)
    seen = (xgboost.collective.get_rank(), xgboost.collective.get_world_size())
    if seen != (world.rank, world.size):
        raise XgbctlError(f"XGBoost made rank {world.rank} rank {seen[0]} of {seen[1]}")


def _finalize() -> None:
    # This fails if a peer or the tracker has gone, by which time the outcome is settled either way.
    with warnings.catch_warnings(action="ignore"), contextlib.suppress(XGBoostError):
        xgboost.collective.finalize()


def _is_socket_error(error: BaseException) -> bool:
    return isinstance(error, XGBoostError) and "src/collective/" in str(error)


@contextlib.contextmanager
def _tracker(world: World) -> Iterator[int]:
    program = Path(__file__).with_name("tracker.py")
    arguments = [find_lib_path()[0], world.master_address, str(world.size)]
    with subprocess.Popen(
        [sys.executable, "-I", "-S", program, *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as process:
        assert process.stdout
        port = process.stdout.readline()
        if not port:
            raise XgbctlError(f"XGBoost's tracker could not start on {world.master_address}")
        yield int(port)
