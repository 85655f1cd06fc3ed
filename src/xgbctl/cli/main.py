"""Runs the command, and turns its errors into one line and an exit status."""

import gc
import os
import signal
import sys
from collections.abc import Sequence

from xgbctl.cli import parsing
from xgbctl.cli.terminal import complain
from xgbctl.errors import XgbctlError

# Imports and long lists make many objects and no garbage. By default, Python looks for garbage
# after every 700 objects.
_ALLOCATIONS_PER_COLLECTION = 50_000


def main(argv: Sequence[str] | None = None, **options: object) -> int:
    """`options` go to the command's `run`. A program takes its `timeouts` that way."""
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    words = list(sys.argv[1:] if argv is None else argv)
    if words == ["--version"]:
        from importlib.metadata import version

        print(f"xgbctl {version('xgbctl')}")
        return 0
    if "_ARGCOMPLETE" in os.environ:
        parsing.complete()
    arguments = parsing.parse(words)
    try:
        status: int = arguments.run(arguments, **options)
        sys.stdout.flush()
    except XgbctlError as error:
        complain(f"{parsing.program_name()} {arguments.command}: {error}")
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        # The reader has had enough, as `head` does. Python would try the pipe again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    return status
