"""Notices for the user, on standard error. Standard output is kept for results and scores."""

import sys


def say(message: str) -> None:
    # One write, so that lines from ranks that share a terminal do not mix.
    sys.stderr.write(f"xgbctl: {message}\n")
    sys.stderr.flush()
