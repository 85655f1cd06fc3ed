"""What the commands that run as a rank have in common."""

import contextlib
import sys
from collections.abc import Iterator

from xgbctl.errors import XgbctlError
from xgbctl.runtime.failure import describe
from xgbctl.runtime.membership import join
from xgbctl.runtime.world import World


@contextlib.contextmanager
def as_rank(timeout: float | None = None) -> Iterator[World]:
    # XGBoost and Arrow import these if they can, which triples the start-up. No command uses them.
    for unused in ("sklearn", "pandas"):
        sys.modules.setdefault(unused, None)  # type: ignore[arg-type]
    with join(timeout) as world:
        from xgboost.core import XGBoostError

        try:
            yield world
        except XGBoostError as error:
            raise XgbctlError(describe(error)) from error
