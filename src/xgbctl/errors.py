"""The error that a user is meant to read, and any other error as one line of text."""

import re


class XgbctlError(Exception):
    """Something the user can put right. The message names the cause and, if known, the remedy.

    Commands print it without a traceback.
    """


def describe(error: BaseException) -> str:
    if isinstance(error, XgbctlError):
        return _encodable(str(error))
    # XGBoost puts a time and a source line before its message, and a native stack after it.
    text = re.sub(r"\[[\d:]{8}\] \S+:\d+: ", "", str(error).partition("Stack trace:")[0])
    return _encodable(f"{type(error).__name__}: {' '.join(text.split())}")


def _encodable(text: str) -> str:
    """A file's name may hold bytes that are not UTF-8."""
    return text.encode(errors="replace").decode()
