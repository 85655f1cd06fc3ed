"""What the commands that run as ranks have in common. As a program, it is one of `--workers`."""

import argparse
import contextlib
import dataclasses
import json
import os
import sys
from collections.abc import Iterator
from typing import Any, TypeVar

from xgbctl.arguments import positive
from xgbctl.errors import XgbctlError
from xgbctl.protocol.reports import Ending
from xgbctl.runtime.failure import describe, leave_ending
from xgbctl.runtime.member import Member
from xgbctl.runtime.membership import join
from xgbctl.runtime.placement import read_placement
from xgbctl.training.options import PredictOptions, TrainOptions

Options = TypeVar("Options", TrainOptions, PredictOptions)

MOST_WORKERS = 256


class _WithoutOptionalLibraries:
    """XGBoost and Arrow import these if they can, which triples the start-up. We use neither."""

    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name in ("sklearn", "pandas"):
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
    values = {field.name: getattr(arguments, field.name) for field in dataclasses.fields(kind)}
    if arguments.workers == 1:
        _work(kind(**values))
        return 0
    if read_placement().size > 1:
        raise refusal("this process is already a rank of a job: leave out --workers")
    if arguments.workers > MOST_WORKERS:
        raise refusal(f"--workers can be at most {MOST_WORKERS}")

    from xgbctl.local.launcher import run_ranks

    # -P, or a file such as csv.py in the user's folder would be imported in place of the real one.
    command = [sys.executable, "-P", "-m", __name__, kind.__name__, json.dumps(values)]
    outcome = run_ranks(arguments.command, command, arguments.workers, kind is TrainOptions)
    if outcome.cause:
        raise XgbctlError(outcome.termination_message or outcome.cause)
    return outcome.exit_status


@contextlib.contextmanager
def as_rank(can_rejoin: bool = False) -> Iterator[Member]:
    sys.meta_path.insert(0, _WithoutOptionalLibraries())
    # NumPy would start a thread for each of the node's CPUs, for algebra that we never do.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    with join(can_rejoin) as member:
        member.beat.in_user_code = False
        from xgboost.core import XGBoostError

        try:
            yield member
        except XGBoostError as error:
            raise XgbctlError(describe(error)) from error


def _work(options: TrainOptions | PredictOptions) -> None:
    with as_rank(can_rejoin=isinstance(options, TrainOptions)) as member:
        if isinstance(options, TrainOptions):
            from xgbctl.training.trainer import train_on_table

            train_on_table(member, options)
        else:
            from xgbctl.training.predictor import predict_on_table

            predict_on_table(member.meet(), options)


def _main(kind: str, values: dict[str, Any]) -> None:
    try:
        _work((TrainOptions if kind == TrainOptions.__name__ else PredictOptions)(**values))
    except XgbctlError:
        # The launcher prints the termination message, once for all ranks.
        sys.exit(1)


if __name__ == "__main__":
    _main(sys.argv[1], json.loads(sys.argv[2]))
