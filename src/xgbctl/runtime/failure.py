"""Why a group ended early, in words that every rank can repeat."""

import contextlib
import os
import re
import sys
from pathlib import Path

import msgspec

from xgbctl.errors import XgbctlError
from xgbctl.protocol import termination


class Failure(msgspec.Struct, frozen=True):
    message: str
    # A lost rank is worth a retry. An error in code or data would only happen again.
    lost: bool = False

    @property
    def exit_status(self) -> int:
        return termination.PEER_LOST if self.lost else 1


class GroupFailedError(XgbctlError):
    """The group has failed. The message is the first cause, on whichever rank it arose."""


def lost(rank: int) -> Failure:
    return Failure(f"lost rank {rank}: its process ended or its machine stopped answering", True)


def left_early(rank: int) -> Failure:
    return Failure(
        f"rank {rank} left the group while others still needed it: "
        "all ranks must make the same collective calls"
    )


def failure_from(error: BaseException, rank: int) -> Failure:
    status = error.code if isinstance(error, SystemExit) else None
    if isinstance(error, KeyboardInterrupt) or (isinstance(status, int) and status >= 128):
        return Failure(f"rank {rank} was stopped", lost=True)
    return Failure(describe(error) + (f" (on rank {rank})" if rank else ""))


def describe(error: BaseException) -> str:
    if isinstance(error, XgbctlError):
        return str(error)
    # XGBoost puts a time and a source line before its message, and a native stack after it.
    text = re.sub(r"\[[\d:]{8}\] \S+:\d+: ", "", str(error).partition("Stack trace:")[0])
    return f"{type(error).__name__}: {' '.join(text.split())}"


def say(message: str) -> None:
    sys.stderr.write(f"xgbctl: {message}\n")
    sys.stderr.flush()


def leave_termination_message(message: str) -> None:
    path = Path(os.environ.get(termination.LOCAL_MESSAGE_PATH, termination.MESSAGE_PATH))
    # "r+" creates nothing: outside a pod there is no such file, and no reader.
    with contextlib.suppress(OSError), path.open("r+b") as file:
        file.write(message.encode(errors="replace")[: termination.MESSAGE_BYTES])
        file.truncate()
