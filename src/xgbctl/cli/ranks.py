"""What the commands that run as ranks have in common."""

import argparse
import contextlib
import dataclasses
import functools
import gc
import importlib
import os
import sys
from collections.abc import Iterator
from typing import TypeVar

from xgbctl.arguments import positive
from xgbctl.errors import XgbctlError
from xgbctl.protocol.reports import Ending
from xgbctl.runtime.failure import describe, leave_ending
from xgbctl.runtime.member import Member
from xgbctl.runtime.membership import join
from xgbctl.runtime.placement import read_placement
from xgbctl.runtime.stopping import obey_sigterm
from xgbctl.training.options import PredictOptions, TrainOptions

Options = TypeVar("Options", TrainOptions, PredictOptions)

MOST_WORKERS = 256
_MODULES = {TrainOptions: "xgbctl.training.trainer", PredictOptions: "xgbctl.training.predictor"}


class _WithoutOptionalLibraries:
    """XGBoost, Arrow and NumPy import these if they can, which triples the start-up."""

    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name in ("sklearn", "pandas", "pytest"):
            raise ModuleNotFoundError(name=name)


def refusal(message: str) -> XgbctlError:
    """An error in the flags. Every rank finds it by itself, before the group forms."""
    leave_ending(Ending(message, permanent=True))
    return XgbctlError(message)


def add_shared_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier output")
    parser.add_argument(
        "--allow-ephemeral-output",
        action="store_true",
        help="in a pod, accept an output that ends with the pod",
    )
    parser.add_argument(
        "--workers",
        type=positive,
        default=1,
        metavar="N",
        help="run N ranks on this machine (in a job, each pod is a rank)",
    )


def run_on_ranks(kind: type[Options], arguments: argparse.Namespace) -> int:
    fields = dataclasses.fields(kind)
    options = kind(**{field.name: getattr(arguments, field.name) for field in fields})
    if arguments.workers == 1:
        _work(options)
        return 0
    if read_placement().size > 1:
        raise refusal("this process is already a rank of a job: leave out --workers")
    if arguments.workers > MOST_WORKERS:
        raise refusal(f"--workers can be at most {MOST_WORKERS}")

    from xgbctl.local.launcher import run_ranks

    obey_sigterm()
    _import_leanly(_MODULES[kind])
    function = functools.partial(_work_quietly, options)
    outcome = run_ranks(arguments.command, function, arguments.workers, kind is TrainOptions)
    if outcome.cause:
        raise XgbctlError(outcome.termination_message or outcome.cause)
    return outcome.exit_status


@contextlib.contextmanager
def as_rank(module: str = "xgboost", can_rejoin: bool = False) -> Iterator[Member]:
    # The group forms while the imports go on.
    with join(can_rejoin) as member:
        member.beat.in_user_code = False
        _import_leanly(module)
        from xgboost.core import XGBoostError

        try:
            yield member
        except XGBoostError as error:
            raise XgbctlError(describe(error)) from error


def _import_leanly(module: str) -> None:
    sys.meta_path.insert(0, _WithoutOptionalLibraries())
    # NumPy would start a thread for each of the node's CPUs, for algebra that we never do.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Arrow's own allocator holds on to a third more than the table, which XGBoost cannot reuse.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # Modules are no garbage, and a collector that looks at them unshares them from a fork.
    gc.disable()
    importlib.import_module(module)
    gc.freeze()
    gc.enable()


def _work(options: TrainOptions | PredictOptions) -> None:
    with as_rank(_MODULES[type(options)], isinstance(options, TrainOptions)) as member:
        if isinstance(options, TrainOptions):
            from xgbctl.training.trainer import train_on_table

            train_on_table(member, options)
        else:
            from xgbctl.training.predictor import predict_on_table

            predict_on_table(member.meet(), options)


def _work_quietly(options: TrainOptions | PredictOptions) -> None:
    try:
        _work(options)
    except XgbctlError:
        # The launcher prints the termination message, once for all ranks.
        sys.exit(1)
